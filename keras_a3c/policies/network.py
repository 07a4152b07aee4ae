"""Wraps a network, or a loaded export, as a `BatchPolicy`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from keras_a3c.envs.policies import AGENT, BatchPolicy
from keras_a3c.envs.spaces.leaves import ROLE, Arrays
from keras_a3c.serving.policy import Stepper, noise_from

if TYPE_CHECKING:
    from keras_a3c.model.acting import PaddedStepper


def network_policy(
    stepper: Stepper | PaddedStepper, roles: np.ndarray | None = None, *, greedy: bool
) -> BatchPolicy:
    """Returns a policy that takes the network's most likely action if `greedy`, or samples.

    Args:
        roles: each agent's role, if the network is told that.
    """
    initial_state = np.zeros(stepper.state_size, np.float32)

    def policy(
        observations: Arrays, states: list[Any], generators: list[np.random.Generator]
    ) -> tuple[Arrays, list[Any]]:
        stacked = np.array([initial_state if state is None else state for state in states])
        noise = noise_from(generators, stepper.noise_size, greedy=greedy)
        if roles is not None:
            observations = observations | {ROLE.name: roles[observations[AGENT]]}
        actions, next_states = stepper(observations, stacked, noise)
        return actions, list(next_states)

    return policy
