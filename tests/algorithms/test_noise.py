"""The noise with which PPO searches for a reward."""

import numpy as np

from keras_a3c.algorithms.noise import NoiseWhileUnrewarded
from keras_a3c.algorithms.steps import Steps


def test_noise_persists_only_in_rows_to_which_nothing_has_happened():
    noise = NoiseWhileUnrewarded(np.array([True]))
    draw = noise((5, 1), np.random.default_rng(0))
    rewards, terminated = np.tile([0.0, -1, 1, 0, 0], (100, 1)), np.zeros((100, 5), bool)
    rewards[50, 3], terminated[50, 4] = -1, True

    def repeats():
        drawn = np.array([draw(False)[:, 0] for _ in range(100)])
        return (drawn[1:] == drawn[:-1]).any(axis=0).tolist()

    assert not any(repeats())
    for _ in range(3):
        noise.observe(Steps(rewards=rewards, terminated=terminated))
    # The two quiet rows take turns, so that one always tries sequences of different actions.
    assert repeats() == [True, False, False, False, False]
    for _ in range(10):
        noise.observe(Steps(rewards=rewards, terminated=terminated))
    assert repeats() == [False, True, False, False, False]
    noise.observe(Steps(rewards=rewards + 1, terminated=terminated))
    assert not any(repeats())
