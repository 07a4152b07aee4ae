import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import keras_a3c
from keras_a3c.envs import closing
from keras_a3c.envs.batches.interface import BatchSpec
from keras_a3c.envs.batches.kinds import open_batch
from keras_a3c.envs.factory import EnvFactory
from tests.lab import Lab
from tests.processes import alive, wait_until
from tests.tasks import Recall
from tests.user_envs import SlowToClose


@pytest.mark.slow
def test_eight_environments_that_each_take_two_seconds_are_all_closed(capsys):
    with open_batch(BatchSpec(EnvFactory("Slow", SlowToClose, {"seconds": 2}), 8)) as batch:
        pass
    assert [env.simulator.returncode for env in batch.envs] == [-9] * 8
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("seconds", "cause"),
    [pytest.param(3600, "took over 1 s", marks=pytest.mark.slow), ("?", "raised TypeError")],
)
def test_a_close_that_fails_is_named_and_loses_no_score_and_leaves_no_process(
    seconds, cause, capsys, monkeypatch
):
    monkeypatch.setattr(closing, "SECONDS_TO_CLOSE_ENVS", 1)
    run = Lab("tests.tasks:Recall", lstm_units=0).save("run")
    before = set(psutil.Process().children())
    with psutil.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        result = keras_a3c.evaluate(
            run, episodes=3, env_fn=SlowToClose, env_kwargs={"seconds": seconds}
        )

        def new_children():
            return set(psutil.Process().children()) - before

        wait_until(lambda: [p.pid for p in new_children() if alive(p)] == [bystander.pid], 5)
    for zombie in new_children():
        zombie.wait()
    assert len(result.scores) == 3 and f"close() of SlowToClose {cause}" in capsys.readouterr().err


def test_on_any_thread_an_environment_is_closed_there_and_other_threads_keep_their_processes():
    class NotingItsThread(Recall):
        def close(self):
            self.closed_on = threading.current_thread()
            raise RuntimeError

    with ThreadPoolExecutor(1) as pool:
        batch = pool.submit(
            lambda: open_batch(BatchSpec(EnvFactory("Mine", NotingItsThread, {})))
        ).result()
        with psutil.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
            pool.submit(batch.close).result()
            with pytest.raises(psutil.TimeoutExpired):
                bystander.wait(0.3)
        assert batch.envs[0].closed_on is pool.submit(threading.current_thread).result()
