import time

import pytest

from keras_a3c import Config
from keras_a3c.runtime.collector import Collector
from keras_a3c.runtime.pool import Pool, Supervisor
from keras_a3c.training.planning.plan import make_plan
from tests.runtime.test_pool import FakeWorker


class InstantRuntime(FakeWorker):
    """A runtime of one worker, which pulls the weights as soon as it is asked, and sends them."""

    def __init__(self):
        self.version, self.pulled = 0, []

    def start(self, job, queue_length):
        return self

    def wait(self, timeout):
        pass

    def request(self):
        self.pulled.append(self.version)

    def receive(self):
        pulled, self.pulled = self.pulled, []
        return pulled


class SlowRuntime(InstantRuntime):
    """Has a clock, which moves on by `seconds` whenever a report is received."""

    def __init__(self, seconds):
        super().__init__()
        self.seconds, self.now = seconds, 0.0

    def receive(self):
        self.now += self.seconds * len(self.pulled)
        return super().receive()


@pytest.mark.parametrize(
    ("algorithm", "lockstep", "lag"), [("a3c", False, 0), ("ppo", False, 1), ("ppo", True, 0)]
)
def test_the_policy_lag_is_one_update_only_if_runners_play_during_updates(algorithm, lockstep, lag):
    runtime, lags = InstantRuntime(), []
    pool = Pool(runtime, Supervisor(None, 0, print), ["a"], lambda *job: job, queue_length=1)
    config = Config(env_id="CartPole-v1", algorithm=algorithm, num_runners=1)
    collector = Collector(pool, make_plan(config, None, None, None).workload, queue_length=1)
    for _ in range(5):
        [version] = collector.take(lockstep=lockstep)
        lags.append(runtime.version - version)
        runtime.version += 1
    assert lags == [0, *[lag] * 4]


@pytest.mark.parametrize(
    ("algorithm", "lockstep", "cores", "waits", "has_spare_time"),
    [
        ("ppo", False, 2, 1.0, True),
        ("ppo", False, 2, 0.1, False),
        ("ppo", False, 1, 1.0, False),  # the runner would gain the trainer's share of the core
        ("ppo", True, 2, 1.0, False),  # a synchronous run does not depend on the clock
        ("a3c", False, 2, 1.0, False),  # its runner waits for each update
    ],
)
def test_the_trainer_has_time_to_spare_only_if_its_updates_hold_nothing_up(
    algorithm, lockstep, cores, waits, has_spare_time, monkeypatch
):
    config = Config(env_id="CartPole-v1", algorithm=algorithm, num_runners=1)
    workload, runtime = make_plan(config, None, None, None).workload, SlowRuntime(waits)
    monkeypatch.setattr(time, "monotonic", lambda: runtime.now)
    monkeypatch.setattr("keras_a3c.runtime.collector.available_cores", lambda: cores)
    pool = Pool(runtime, Supervisor(None, 0, print), ["a"], lambda *job: job, queue_length=1)
    collector = Collector(pool, workload, queue_length=1)
    for _ in range(5):
        assert collector.take(lockstep=lockstep)
        runtime.now += 1  # an update
    assert collector.had_time_to_spare == has_spare_time
