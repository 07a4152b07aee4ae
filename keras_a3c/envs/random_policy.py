"""The policy that chooses its actions at random."""

from typing import Any

import numpy as np
from gymnasium import spaces

from keras_a3c.envs.policies import AGENT
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.joint import blank_array
from keras_a3c.envs.spaces.leaves import Arrays


class RandomPolicy:
    """A `BatchPolicy` that is uniform over the actions that the mask allows.

    A Box action is uniform over the range that an untrained network's actions start in.
    """

    def __init__(self, env_spaces: EnvSpaces) -> None:
        self._spaces = env_spaces
        self._ranges = [
            leaf.centre_and_radius() if isinstance(leaf.space, spaces.Box) else leaf.choices()
            for leaf in env_spaces.actions
        ]

    def __call__(
        self, observations: Arrays, states: list[Any], generators: list[np.random.Generator]
    ) -> tuple[Arrays, list[Any]]:
        def uniform(size: int) -> np.ndarray:
            return np.array([generator.random(size) for generator in generators])

        actions = {}
        for leaf, action_range in zip(self._spaces.actions, self._ranges, strict=True):
            if isinstance(leaf.space, spaces.Box):
                centre, radius = action_range
                action = centre + radius * (2 * uniform(leaf.size) - 1)
                action = action if leaf.dtype.kind == "f" else action.round()
                action = np.clip(action, leaf.space.low.ravel(), leaf.space.high.ravel())
            else:
                counts, lowest = action_range
                action = lowest + (counts * uniform(leaf.size)).astype(int)
            actions[leaf.name] = action.astype(leaf.dtype).reshape(len(states), *leaf.shape)
        if self._spaces.restricts_choices:
            # The legal choice with the highest random key is a uniform draw.
            mask = self._spaces.allowed(observations)
            actions |= self._spaces.highest_choices(np.where(mask, uniform(mask.shape[1]), -1))
        if (team := self._spaces.team) and team.groups:  # other roles' parts stay blank
            groups = np.take(team.groups, observations[AGENT])
            for leaf in self._spaces.actions:
                actions[leaf.name][groups != self._spaces.owners[leaf.name]] = blank_array(leaf)
        return actions, states
