"""Wraps a network, or a loaded export, as a `BatchPolicy`."""

from typing import Any

import numpy as np

from keras_a3c.envs.policies import BatchPolicy
from keras_a3c.envs.spaces.leaves import Arrays
from keras_a3c.serving.policy import Stepper


def network_policy(stepper: Stepper, *, greedy: bool) -> BatchPolicy:
    """Returns a policy that takes the network's most likely action if `greedy`, or samples."""
    initial_state = np.zeros(stepper.state_size, np.float32)

    def policy(
        observations: Arrays, states: list[Any], generators: list[np.random.Generator]
    ) -> tuple[Arrays, list[Any]]:
        stacked = np.array([initial_state if state is None else state for state in states])
        noise = np.array([stepper.noise(None if greedy else each) for each in generators])
        actions, next_states = stepper(observations, stacked, noise)
        return actions, list(next_states)

    return policy
