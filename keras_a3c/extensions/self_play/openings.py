"""Varies the games between two greedy policies, which would otherwise repeat one game."""

from typing import Any

import numpy as np

from keras_a3c.envs.policies import BatchPolicy
from keras_a3c.envs.random_policy import RandomPolicy
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.leaves import Arrays


def with_random_opening(policy: BatchPolicy, env_spaces: EnvSpaces) -> BatchPolicy:
    """Returns a policy whose first move is random, and each later one half as often as the last."""
    at_random = RandomPolicy(env_spaces)

    def play(
        observations: Arrays, states: list[Any], generators: list[np.random.Generator]
    ) -> tuple[Arrays, list[Any]]:
        chances, inner_states = zip(*(state or (1.0, None) for state in states), strict=True)
        actions, next_states = policy(observations, list(inner_states), generators)
        rows = np.flatnonzero(np.less([each.random() for each in generators], chances))
        if rows.size:
            seen = {name: array[rows] for name, array in observations.items()}
            drawn, _ = at_random(seen, [None] * rows.size, [generators[row] for row in rows])
            actions = {name: array.copy() for name, array in actions.items()}
            for name, array in actions.items():
                array[rows] = drawn[name]
        return actions, [
            (chance / 2, state) for chance, state in zip(chances, next_states, strict=True)
        ]

    return play
