"""The magnet's average and its penalty, and the equilibrium that it leads to."""

import numpy as np
import pytest

from keras_a3c.algorithms.on_policy import unroll
from keras_a3c.algorithms.on_policy.magnet import Magnet
from keras_a3c.serving.graph import step_function
from tests.lab import Lab

PENNIES = {"opponent": "random", "lstm_units": 0, "hidden_units": (16,)}


def test_the_copy_is_an_average_over_the_steps_played_and_the_penalty_a_log_ratio(monkeypatch):
    monkeypatch.setattr("keras_a3c.algorithms.on_policy.magnet._HORIZON", 100)
    lab = Lab("tests.games:Nim", envs_per_runner=2, lstm_units=4, hidden_units=(4,))
    magnet, weights = Magnet(lab.network, lab.config), lab.network.named_trainable_weights()
    before = {name: weight.numpy() for name, weight in weights.items()}
    steps = lab.scramble().rollout.play().steps
    after = {name: weight.numpy() for name, weight in weights.items()}
    magnet.follow(steps)
    kept = np.exp(-steps.playing.sum() / 100)
    for name, weight in weights.items():
        weight.assign(kept * before[name] + (1 - kept) * after[name])
    expected = (steps.log_probs - unroll(lab.network, steps).log_probs) * steps.playing
    inputs = lab.network.encode(
        steps.observations, steps.first, steps.initial_state[0], steps.samples
    )
    assert np.abs(expected).max() > 0.01
    np.testing.assert_allclose(magnet.log_ratios(steps, inputs), expected, atol=1e-5)


def test_a_checkpoint_holds_the_copy():
    stored = Lab("tests.games:Pennies", **PENNIES).checkpoint().optimizer
    assert "magnet.policy_head.0" in stored


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_self_play_settles_at_the_mixed_equilibrium(seed, monkeypatch, own_cache):
    """Each side plays heads 2 times in 5, which leaves the other nothing to gain."""
    monkeypatch.setattr("keras_a3c.algorithms.on_policy.magnet._HORIZON", 10_000)
    settings = {"entropy_coef": 0.0, "magnet_coef": 1.0, "learning_rate": 0.01}
    lab = Lab(
        "tests.games:Pennies", num_timesteps=120_000, seed=seed, **PENNIES, **settings
    ).train()
    step = step_function(lab.network, lab.network.spaces)
    outputs = step({"observation": np.arange(2)}, np.zeros((2, 1), "f"), np.zeros((2, 2), "f"))
    np.testing.assert_allclose(outputs["probabilities"][:, 0], 0.4, atol=0.04)
