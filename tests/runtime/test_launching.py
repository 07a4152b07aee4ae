"""Each way to start a worker, with real processes."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

from keras_a3c.runtime.failures import WorkerFailure
from keras_a3c.runtime.interface import JobSpec, Weights
from keras_a3c.runtime.local import forking
from keras_a3c.runtime.local.runtime import LocalRuntime
from tests.processes import ENVIRONMENT, TINY, Training, alive, wait_until


class Probe:
    """A job that describes its process. If the weights' `step` is not 0, it exits with that."""

    def __init__(self, heartbeat, cleanup):
        pass

    def run(self, weights):
        import tensorflow as tf

        if weights.step:
            os._exit(weights.step)
        return {
            "process": (os.getpid(), os.getppid()),
            "module": sys.modules["__main__"].__spec__.name.rpartition(".")[2],
            "sum": float(tf.reduce_sum(weights.vector)),
            "niceness": os.nice(0),
            "draw": np.random.random(),
            "variable": os.environ.get("SET_BY_A_MODULE"),
        }


class Deaf:
    """A job that swallows the first interruption, and is slow to clean up after the second."""

    def __init__(self, heartbeat, cleanup):
        cleanup.callback(Path("closed").touch)

    def run(self, weights):
        with contextlib.suppress(BaseException):
            Path("running").touch()
            time.sleep(600)
        try:
            time.sleep(600)
        finally:
            time.sleep(0.3)
            Path("unwound").touch()


@contextlib.contextmanager
def local_runtime():
    with (
        contextlib.closing(forking.best_launcher(fork_this_process=False)) as launcher,
        contextlib.closing(LocalRuntime(launcher)) as runtime,
    ):
        runtime.publish(Weights(0, 0, np.ones(3, np.float32)))
        yield runtime


def start_probe(runtime, niceness=0):
    return runtime.start(JobSpec(f"{__name__}:Probe", {}, niceness), 1)


def run_once(worker):
    worker.request()
    return wait_until(worker.receive)[0]


@pytest.mark.slow
def test_workers_share_a_server_outlive_it_and_report_how_they_ended():
    before = psutil.Process().children(recursive=True)
    with local_runtime() as runtime:
        first, second = start_probe(runtime), start_probe(runtime)
        one, other = run_once(first), run_once(second)
        assert (one["module"], one["sum"]) == ("fork_server", 3)
        assert one["process"][1] == other["process"][1] != os.getpid()
        assert one["draw"] != other["draw"]

        server = psutil.Process(one["process"][1])
        server.kill()
        wait_until(lambda: not alive(server))
        assert run_once(first)["sum"] == 3
        os.kill(other["process"][0], signal.SIGKILL)
        with pytest.raises(WorkerFailure, match="killed by SIGKILL"):
            run_once(second)

        runtime.publish(Weights(0, 7, np.ones(3, np.float32)))
        with pytest.raises(WorkerFailure, match="exited with status 7"):
            run_once(start_probe(runtime))
        survivor = psutil.Process(one["process"][0])
    assert not alive(survivor) and psutil.Process().children(recursive=True) == before


@pytest.mark.slow
def test_a_worker_that_misses_one_signal_still_closes_its_environments():
    with local_runtime() as runtime:
        runtime.start(JobSpec(f"{__name__}:Deaf", {}), 1).request()
        wait_until(Path("running").exists)
    assert Path("unwound").exists() and Path("closed").exists()


def test_on_macos_each_worker_is_a_new_interpreter(monkeypatch):
    monkeypatch.setattr(forking, "sys", type("macos", (), {"platform": "darwin"}))
    with local_runtime() as runtime:
        found = run_once(start_probe(runtime, niceness=1))
    assert (found["module"], found["process"][1], found["sum"]) == ("worker", os.getpid(), 3)
    assert found["niceness"] == min(os.nice(0) + 1, 19)


@pytest.mark.slow
def test_a_server_that_has_other_threads_starts_workers_as_new_interpreters(monkeypatch):
    Path("sitecustomize.py").write_text(
        "import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()"
    )
    monkeypatch.syspath_prepend(os.getcwd())
    with local_runtime() as runtime:
        assert run_once(start_probe(runtime))["module"] == "worker"


def test_a_trainer_that_has_other_threads_is_never_forked(monkeypatch):
    monkeypatch.setattr(os, "fork", pytest.fail)
    with contextlib.ExitStack() as cleanup:
        waiting = threading.Event()
        cleanup.callback(waiting.set)
        threading.Thread(target=waiting.wait).start()
        before = set(psutil.Process().children())
        cleanup.enter_context(contextlib.closing(forking.best_launcher(fork_this_process=True)))
        assert len(set(psutil.Process().children()) - before) == 1


def test_a_server_that_is_still_importing_dies_with_its_trainer():
    Path("keras.py").write_text("import time; open('importing', 'w'); time.sleep(600)")
    program = "from keras_a3c.runtime.local.forking import *\n"
    program += "launcher = best_launcher(fork_this_process=False); input()"
    with subprocess.Popen(
        [sys.executable, "-c", program], env=ENVIRONMENT, stdin=subprocess.PIPE
    ) as trainer:
        wait_until(Path("importing").exists)
        [server] = psutil.Process(trainer.pid).children()
        trainer.kill()
    wait_until(lambda: not alive(server), 10)


@pytest.mark.slow
@pytest.mark.parametrize(("env_id", "forked"), [("CartPole-v1", True), ("tests.tasks:Aim", False)])
def test_the_server_is_a_fork_of_the_trainer_unless_that_has_run_user_code(env_id, forked):
    with Training("run", env_id, *TINY, "--num_timesteps=1e9") as training:
        training.wait_for_progress()
        [server], [runner] = training.servers(), training.workers()
        assert ("--run_dir=run" in server.cmdline()) == forked
        held = [file.path for process in (server, runner) for file in process.open_files()]
        assert not [path for path in held if Path(path).parent.name == "run"]
    wait_until(lambda: not (alive(server) or alive(runner)), 10)


@pytest.mark.slow
def test_workers_get_a_variable_that_was_set_after_their_server_had_started(monkeypatch):
    with local_runtime() as runtime:
        monkeypatch.setenv("SET_BY_A_MODULE", "1")
        assert run_once(start_probe(runtime))["variable"] == "1"
