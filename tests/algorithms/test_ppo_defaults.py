"""What PPO does by default to keep exploring, and to keep rewards on a useful scale."""

import numpy as np
import pytest
import tensorflow as tf

from keras_a3c import Config
from keras_a3c.algorithms.hooks import Restraint
from keras_a3c.algorithms.on_policy.entropy_floor import EntropyFloor
from keras_a3c.errors import ConfigError
from keras_a3c.training.planning.plan import make_plan
from tests.lab import Lab
from tests.tasks import Counter

SMALL = {"lstm_units": 0, "hidden_units": (4,), "optimizer": "adam", "num_local_steps": 4}


class Bandit(Counter):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, 0.2 * action, *rest


def test_huge_early_rewards_leave_the_scale():
    envs = [Counter(reward=1000.0) for _ in range(2)]
    lab = Lab("tests.tasks:Counter", envs, **SMALL)
    lab.learner.warm_up([lab.rollout.play().moments])
    for update in range(200):
        for env in envs if update == 3 else ():
            env.reward = 1.0
        lab.learn(lab.rollout.play())
    assert 0.5 < np.sqrt(lab.network.return_statistics.variance.numpy()) < 3


def test_the_entropy_floor_is_dual_ascent_between_0_and_a_limit():
    floor, expected = EntropyFloor(), 0.0
    for entropy in [0.1, 0.0, 1.9, 2.0, 0.3, np.nan, 0.2]:
        floor.follow(0.25, tf.constant(entropy), tf.constant(2.0))
        expected = expected if np.isnan(entropy) else max(0, expected + 0.02 * (0.25 - entropy / 2))
        assert float(floor.coef) == pytest.approx(expected, abs=1e-7)
    floor.restrain(Restraint(holds_policy=True))
    floor.follow(0.25, tf.constant(0.0), tf.constant(2.0))
    assert float(floor.coef) == pytest.approx(expected, abs=1e-7) and expected > 0
    floor.restrain(Restraint())
    for _ in range(100):
        floor.follow(0.25, tf.constant(0.0), tf.constant(2.0))
    assert float(floor.coef) == 0.25


@pytest.mark.parametrize(("floor", "low", "high"), [(0.6, 0.45, 0.75), (0, 0, 0.1)])
def test_the_entropy_settles_near_its_floor_although_one_choice_is_always_better(floor, low, high):
    settings = {"entropy_coef": 0, "entropy_schedule": "constant", "learning_rate": 0.02, **SMALL}
    settings |= {"normalize_advantages": False, "normalize_rewards": False}
    lab = Lab(f"{__name__}:Bandit", min_entropy=floor, gamma=0, **settings)
    lab.learner.warm_up([lab.rollout.play().moments])
    entropies = [lab.learn(lab.rollout.play())[0]["entropy"] for _ in range(700)]
    assert low <= np.mean(entropies[-100:]) / np.log(2) <= high
    assert ("entropy_floor" in lab.learner.arrays()[1]) == bool(floor)


def test_a_floor_on_the_entropy_of_a_box_is_refused():
    with pytest.raises(ConfigError, match="no Box"):
        make_plan(Config(env_id="Pendulum-v1", min_entropy=0.1), None, None)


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
