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


@pytest.mark.parametrize(
    ("algorithm", "lockstep", "lag"), [("a3c", False, 0), ("ppo", False, 1), ("ppo", True, 0)]
)
def test_the_policy_lag_is_one_update_only_if_runners_play_during_updates(algorithm, lockstep, lag):
    runtime, lags = InstantRuntime(), []
    pool = Pool(runtime, Supervisor(None, 0, print), ["a"], lambda *job: job, queue_length=2)
    config = Config(env_id="CartPole-v1", algorithm=algorithm, num_runners=1)
    collector = Collector(pool, make_plan(config, None, None, None).workload, queue_length=1)
    for _ in range(5):
        [version] = collector.take(lockstep=lockstep)
        lags.append(runtime.version - version)
        runtime.version += 1
    assert lags == [0, *[lag] * 4]


def test_a_runner_is_asked_for_its_next_trajectory_before_its_last_has_arrived():
    runtime = InstantRuntime()
    runtime.receive = list
    pool = Pool(runtime, Supervisor(None, 0, print), ["a"], lambda *job: job, queue_length=2)
    plan = make_plan(Config(env_id="CartPole-v1", num_runners=1), None, None, None)
    collector = Collector(pool, plan.workload, queue_length=1)
    assert [collector.take(lockstep=False) for _ in range(3)] == [[]] * 3
    assert runtime.pulled == [0, 0]
