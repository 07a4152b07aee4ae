"""The one interface through which any policy plays a batch of environments."""

from collections.abc import Callable
from typing import Any

import numpy as np

from keras_a3c.envs.batch import EnvBatch
from keras_a3c.envs.leaves import REWARD, Arrays

# A policy is a function `policy(observations, states, generators) -> (actions, states)`. It is
# given only the `B` rows of the batch that act in this step.
#   observations: arrays `[B, ...]` by name. Among them are the previous step's reward, and
#     under `INFO` the environment's `info` dictionaries.
#   states: for each row, the state that the policy last returned, or None in a new episode.
#   generators: for each row, the generator to draw from. It is seeded from the episode's seed.
#   actions: arrays `[B, ...]` by name.
BatchPolicy = Callable[[Arrays, list[Any], list[np.random.Generator]], tuple[Arrays, list[Any]]]
INFO = "info"


class BatchActor:
    """Asks a policy for a batch's actions, and keeps the policy's state for each row.

    A row that waits in mid-episode keeps its state.

    Args:
        seed_of: maps an episode's number to the seed of the policy's generator. By default that is
            the seed that the episode's `reset` was given.
    """

    def __init__(
        self, policy: BatchPolicy, envs: EnvBatch, seed_of: Callable[[int], int] | None = None
    ) -> None:
        self._policy, self._envs, self._seed_of = policy, envs, seed_of or envs.seed_of
        self._states: dict[int, Any] = {}  # by row
        self._generators: dict[int, np.random.Generator] = {}

    def __call__(self, rewards: np.ndarray) -> Arrays:
        """Takes the previous step's rewards, and returns an action for every row."""
        envs = self._envs
        rows = np.flatnonzero(envs.playing).tolist()
        for row in np.flatnonzero(envs.playing & envs.first).tolist():
            seed, agent = self._seed_of(envs.episode_numbers[row]), row % envs.description.agents
            self._states[row] = None
            self._generators[row] = np.random.default_rng([seed, 1 + agent])
        infos = np.fromiter(envs.infos, object)
        observations = envs.observations | {REWARD.name: rewards * ~envs.first, INFO: infos}
        actions, states = self._policy(
            {name: array[envs.playing] for name, array in observations.items()},
            [self._states[row] for row in rows],
            [self._generators[row] for row in rows],
        )
        self._states.update(zip(rows, states, strict=True))
        # A row that is not playing gets another row's action, and ignores it.
        indices = np.cumsum(envs.playing) - 1
        return {name: array[indices] for name, array in actions.items()}
