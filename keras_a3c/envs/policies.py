"""The one interface through which any policy plays a batch of environments."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from keras_a3c.envs.batches.interface import EnvBatch
from keras_a3c.envs.spaces.leaves import REWARD, Arrays

# A policy is a function `policy(observations, states, generators) -> (actions, states)`. It is
# given only the `B` rows of the batch that act in this step.
#   observations: arrays `[B, ...]` by name. Among them are the reward since the row last acted,
#     under `INFO` the environment's `info` dictionaries, and under `AGENT` each row's agent index.
#   states: for each row, the state that the policy last returned, or None in a new episode.
#   generators: for each row, the generator to draw from. It is seeded from the episode's seed.
#   actions: arrays `[B, ...]` by name.
BatchPolicy = Callable[[Arrays, list[Any], list[np.random.Generator]], tuple[Arrays, list[Any]]]
INFO, AGENT = "info", "agent"


class Opposition(NamedTuple):
    """Who plays against a policy, which takes one of `Roles.sides` in each episode."""

    policy: BatchPolicy  # takes every other side
    # By episode, its number in a series. The opposed policy takes the sides in turn, of those that
    # have an agent when the episode begins.
    turns: Sequence[int]


class BatchActor:
    """Asks a policy for a batch's actions, and keeps the policy's state for each row.

    A row that waits in mid-episode keeps its state, and its rewards add up until it acts.

    Args:
        seed_of: maps an episode's number to the seed of the policy's generator. By default that is
            the seed that the episode's `reset` was given.

    Attributes:
        seats: by episode, the side that an opposition has left to the policy.
    """

    def __init__(
        self,
        policy: BatchPolicy,
        envs: EnvBatch,
        seed_of: Callable[[int], int] | None = None,
        opposition: Opposition | None = None,
    ) -> None:
        self._policy, self._envs, self._seed_of = policy, envs, seed_of or envs.seed_of
        self._opposition, self.seats = opposition, dict[int, int]()
        self._side_of_agent = envs.description.spaces.roles.sides
        self._states: dict[int, Any] = {}  # by row
        self._generators: dict[int, np.random.Generator] = {}
        self._unseen_rewards: Any = 0  # by row, from the second call on

    def __call__(self, rewards: np.ndarray) -> Arrays:
        """Takes the previous step's rewards, and returns an action for every row."""
        envs = self._envs
        for row in np.flatnonzero(envs.playing & envs.first).tolist():
            seed, agent = self._seed_of(envs.episode_numbers[row]), row % envs.description.agents
            self._states[row] = None
            self._generators[row] = np.random.default_rng([seed, 1 + agent])
        rewards = (rewards + self._unseen_rewards) * ~envs.first
        self._unseen_rewards = rewards * ~envs.playing
        infos = np.fromiter(envs.infos, object)
        observations = envs.observations | {REWARD.name: rewards, INFO: infos}
        observations[AGENT] = envs.agent_indices
        sides = [(policy, rows) for policy, rows in self._sides() if rows]
        answers = [self._ask(policy, rows, observations) for policy, rows in sides]
        asked = [row for _, rows in sides for row in rows]
        # A row that is not playing gets another row's action, and ignores it.
        indices = np.zeros(len(rewards), int)
        indices[asked] = range(len(asked))
        return {name: np.concatenate([x[name] for x in answers])[indices] for name in answers[0]}

    def _sides(self) -> list[tuple[BatchPolicy, list[int]]]:
        """Returns each policy, with the playing rows that it acts for."""
        envs, rows = self._envs, np.flatnonzero(self._envs.playing).tolist()
        if self._opposition is None:
            return [(self._policy, rows)]
        (opponent, turns), agents = self._opposition, envs.description.agents
        sides = self._side_of_agent
        for row in rows:
            if (number := int(envs.episode_numbers[row])) not in self.seats:
                seated = np.unique(
                    np.compress(envs.seated.reshape(-1, agents)[row // agents], sides)
                )
                self.seats[number] = int(seated[turns[number] % len(seated)])
        own = [row for row in rows if self.seats[envs.episode_numbers[row]] == sides[row % agents]]
        return [(self._policy, own), (opponent, [row for row in rows if row not in own])]

    def _ask(self, policy: BatchPolicy, rows: list[int], observations: Arrays) -> Arrays:
        actions, states = policy(
            {name: array[rows] for name, array in observations.items()},
            [self._states[row] for row in rows],
            [self._generators[row] for row in rows],
        )
        self._states.update(zip(rows, states, strict=True))
        return actions
