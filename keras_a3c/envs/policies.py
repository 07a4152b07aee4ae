"""The one interface through which any policy plays a batch of environments."""

from collections.abc import Callable
from typing import Any

import numpy as np

from keras_a3c.envs.batch import EnvBatch
from keras_a3c.envs.spaces import REWARD, Arrays

# A policy is a function `policy(observations, states, generators) -> (actions, states)`, of the
# rows that are playing:
#   observations: arrays `[B, ...]` by name, which include the last step's reward.
#   states: for each row, what the policy last returned for it, or None if its episode is new.
#   generators: for each row, the source of any randomness. It is seeded by the row's episode.
#   actions: arrays `[B, ...]` by name.
BatchPolicy = Callable[[Arrays, list[Any], list[np.random.Generator]], tuple[Arrays, list[Any]]]


class BatchActor:
    """Asks a policy for a batch's actions, and keeps the policy's state for each row.

    A row that waits in mid-episode keeps its state.
    """

    def __init__(
        self, policy: BatchPolicy, envs: EnvBatch, seed_of: Callable[[int], int] | None = None
    ) -> None:
        """`seed_of` seeds the policy in a numbered episode, by default as its `reset` was."""
        self._policy, self._envs, self._seed_of = policy, envs, seed_of or envs.seed_of
        self._states: dict[int, Any] = {}  # by row
        self._generators: dict[int, np.random.Generator] = {}

    def __call__(self, rewards: np.ndarray) -> Arrays:
        """Takes the rewards of the step before, and returns an action for every row."""
        envs = self._envs
        rows = np.flatnonzero(envs.playing).tolist()
        for row in np.flatnonzero(envs.playing & envs.first).tolist():
            seed, agent = self._seed_of(envs.episode_numbers[row]), row % envs.description.agents
            self._states[row] = None
            self._generators[row] = np.random.default_rng([seed, 1 + agent])
        observations = envs.observations | {REWARD.name: rewards * ~envs.first}
        actions, states = self._policy(
            {name: array[envs.playing] for name, array in observations.items()},
            [self._states[row] for row in rows],
            [self._generators[row] for row in rows],
        )
        self._states.update(zip(rows, states, strict=True))
        # A row that is not playing gets a neighbour's action, and ignores it.
        places = np.cumsum(envs.playing) - 1
        return {name: array[places] for name, array in actions.items()}
