import numpy as np
import psutil
import pytest

from keras_a3c.model.acting import NetworkStep, PaddedStepper
from tests.lab import Lab


@pytest.mark.parametrize("env_id", ["Pendulum-v1", "PongDeterministic-v4"])
def test_evaluation_acts_as_tensorflow_does_with_each_new_set_of_weights(env_id):
    lab, random = Lab(env_id, envs_per_runner=4, num_local_steps=4), np.random.default_rng(0)
    padded, expected = PaddedStepper(lab.network, rows=4), lab.stepper()
    for rows in (1, 3, 4):
        lab.scramble(), padded.read_weights()
        observations = {name: x[:rows] for name, x in lab.rollout.envs.observations.items()}
        states = random.random((rows, padded.state_size), np.float32)
        noise = random.random((rows, padded.noise_size), np.float32)
        own, wanted = (step(observations, states, noise) for step in (padded, expected))
        np.testing.assert_allclose(own[0]["action"], wanted[0]["action"], atol=1e-4)
        np.testing.assert_allclose(own[1], wanted[1], atol=1e-4)


def test_loading_new_weights_leaks_no_memory():
    step, sizes = NetworkStep(Lab("HalfCheetah-v5").network, rows=4), []
    for _ in range(2):
        for _ in range(300):  # each load copies 0.25 MB
            step.read_weights()
        sizes.append(psutil.Process().memory_info().rss)
    assert sizes[1] - sizes[0] < 5e6
