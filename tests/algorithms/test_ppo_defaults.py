"""What PPO does by default to keep exploring, and to keep rewards on a useful scale."""

import numpy as np
import pytest

from keras_a3c import Config
from keras_a3c.training.planning.plan import make_plan
from tests.lab import Lab
from tests.tasks import Counter

SMALL = {"lstm_units": 0, "hidden_units": (4,), "optimizer": "adam", "num_local_steps": 4}


@pytest.mark.parametrize(("recent", "low", "high"), [(True, 0.5, 3), (False, 100, 1000)])
def test_huge_early_rewards_leave_the_scale(recent, low, high):
    envs = [Counter(reward=1000.0) for _ in range(2)]
    lab = Lab("tests.tasks:Counter", envs, recent_reward_scale=recent, **SMALL)
    lab.learner.warm_up([lab.rollout.play().moments])
    for update in range(200):
        for env in envs if update == 3 else ():
            env.reward = 1.0
        lab.learn(lab.rollout.play())
    assert low < np.sqrt(lab.network.return_statistics.variance.numpy()) < high


@pytest.mark.parametrize(("centered", "expected"), [(True, 10), (False, 0)])
def test_centred_values_reach_a_large_mean_without_any_gradient(centered, expected):
    """A reward of 1 at every step is worth 1 / (1 - 0.9)."""
    settings = {"gamma": 0.9, "normalize_rewards": False, "learning_rate": 0, **SMALL}
    lab = Lab("tests.tasks:Endless", center_values=centered, **settings)
    lab.network.value_head.kernel.assign(0 * lab.network.value_head.kernel)
    for _ in range(40):
        lab.learn(played := lab.rollout.play())
    np.testing.assert_allclose(played.steps.state_values, expected, atol=0.1)


@pytest.mark.parametrize(("env_id", "log_barrier"), [("Taxi-v4", 2), ("FrozenLake-v1", 0.7)])
def test_a_large_table_gets_a_stronger_log_barrier(env_id, log_barrier):
    config = make_plan(Config(env_id=env_id, optimizer="adam"), None, None).config
    assert float(config.algorithm_settings["log_barrier"]) == log_barrier


@pytest.mark.parametrize("searches", [True, False])
def test_a_policy_that_searches_is_not_moved_by_a_constant_cost(searches):
    settings = {"search_when_unrewarded": searches, "entropy_coef": 0, **SMALL}
    lab = Lab("MountainCar-v0", **settings)
    before = lab.network.policy_head.kernel.numpy()
    lab.learn(lab.rollout.play())
    assert np.array_equal(lab.network.policy_head.kernel.numpy(), before) == searches


@pytest.mark.parametrize(("log_barrier", "low", "high"), [(1, 0.01, 0.5), (0, 0, 1e-6)])
def test_only_the_log_barrier_brings_a_dropped_choice_back(log_barrier, low, high):
    lab = Lab(
        "tests.tasks:Counter",
        env_kwargs={"reward": 0.0},
        log_barrier=log_barrier,
        learning_rate=0.05,
        value_loss_coef=0,
        normalize_advantages=False,
        **SMALL,
    )
    lab.network.value_head.kernel.assign(0 * lab.network.value_head.kernel)
    lab.network.policy_head.bias.assign([10.0, -10.0])
    lab.learner.warm_up([lab.rollout.play().moments])
    for _ in range(20):
        lab.learn(played := lab.rollout.play())
    assert low <= min(played.steps.samples.mean(), 0.5) <= high
