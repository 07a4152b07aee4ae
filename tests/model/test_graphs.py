"""A graph from the cache does what a newly traced one does, and is never out of date."""

import os
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import tensorflow as tf

import keras_a3c
from keras_a3c.serving.export import export_policy
from tests.lab import Lab
from tests.serving.session import Served

SMALL = {"hidden_units": (8,), "lstm_units": 4, "envs_per_runner": 2, "num_local_steps": 4}
# A value of each kind that the update takes as an input, or does not depend on.
OTHER = {"seed": 3, "learning_rate": 0.01, "gamma": 0.8, "num_timesteps": 48, "stop_at_score": 1}
OTHER_ON_POLICY = {"gae_lambda": 0.5, "entropy_coef": 0.3, "value_loss_coef": 2.0}


@pytest.fixture
def forbid_tracing(monkeypatch):
    def forbid():
        kind = type(tf.function(lambda: None))
        monkeypatch.setattr(kind, "get_concrete_function", lambda *_, **__: pytest.fail("traced"))

    return forbid


@pytest.mark.parametrize(
    "algorithm",
    ["ppo", *(pytest.param(x, marks=pytest.mark.slow) for x in ("a2c", "impala", "sac"))],
)
def test_a_run_with_another_seed_and_rate_traces_nothing_and_learns_as_it_would_have(
    algorithm, own_cache, monkeypatch, forbid_tracing
):
    def weights(**settings):
        return Lab("Pendulum-v1", algorithm=algorithm, **SMALL, **settings).train().learner.weights

    other = OTHER | (OTHER_ON_POLICY if algorithm != "sac" else {})
    other |= {"clip_range": 0.01} if algorithm == "ppo" else {}
    expected = weights(**other)
    monkeypatch.setenv("XDG_CACHE_HOME", os.path.abspath("another cache"))
    assert not np.array_equal(weights(num_timesteps=32), expected)
    forbid_tracing()
    np.testing.assert_array_equal(weights(**other), expected)


@pytest.mark.parametrize(
    "change", [{"num_epochs": 1}, {"optimizer": "adam"}, {"max_grad_norm": 0.01}, {"core": "gru"}]
)
def test_a_setting_that_shapes_the_update_changes_its_key(change):
    keys = [Lab("Pendulum-v1", **SMALL | x).learner._update._identity.key for x in ({}, change)]
    assert None not in keys and keys[0] != keys[1]


def test_other_bounds_change_the_key():
    def key(limit):
        lab = Lab(f"{__name__}:limited", env_kwargs={"limit": limit}, **SMALL)
        return lab.network.identity().key

    assert key(1.0) == key(1.0) != key(1.0000001)


def limited(limit):
    return gymnasium.wrappers.RescaleAction(gymnasium.make("Pendulum-v1"), -1, np.float32([limit]))


@pytest.mark.parametrize(
    "settings",
    [
        {"torso": "tests.user_envs:normalising_torso", "torso_kwargs": {"trainable": False}},
        {"core": "keras_a3c.model.cores.gru:GRU"},
        {"algorithm": "keras_a3c.algorithms.on_policy.a2c:A2C"},
        {"imitate": f"{__name__}:push_left"},
    ],
)
def test_an_update_with_other_code_in_it_is_always_traced(settings):
    assert Lab("CartPole-v1", **settings).learner._update._identity.key is None


def push_left(observation):
    return 0


def test_an_export_from_the_cache_has_its_own_weights_for_both_loaders(own_cache):
    first, second = (Lab("Pendulum-v1", seed=seed, **SMALL).scramble() for seed in (1, 2))
    observation, state = np.float32([[1, 0, 2]]), np.zeros((1, 8), np.float32)
    expected, _ = second.stepper()({"observation": observation}, state, np.float32([[0.5]]))
    traced = export_policy(first.network, first.checkpoint().info, Path("export"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tf.saved_model, "save", None)
        cached = export_policy(second.network, second.checkpoint().info, Path("export"))
    files = [sorted(x.relative_to(each) for x in each.rglob("*")) for each in (traced, cached)]
    assert files[0] == files[1]
    served = Served(cached)("greedy", observation=observation, state=state)["action"]
    np.testing.assert_allclose(served, expected["action"], atol=1e-6)
    np.testing.assert_allclose(keras_a3c.load(cached).act(observation[0])[0], served[0], atol=1e-6)
