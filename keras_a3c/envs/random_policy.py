"""Chooses actions at random."""

import numpy as np
from gymnasium import spaces

from keras_a3c.envs.spaces import Arrays, EnvSpaces


class RandomPolicy:
    """Uniform over what the mask allows, and over the range that a new policy starts with."""

    def __init__(self, env_spaces: EnvSpaces) -> None:
        self._spaces = env_spaces
        self._ranges = [
            leaf.centre_and_radius() if isinstance(leaf.space, spaces.Box) else leaf.choices()
            for leaf in env_spaces.actions
        ]

    def __call__(self, observations: Arrays, rows: int, random: np.random.Generator) -> Arrays:
        actions = {}
        for leaf, (first, second) in zip(self._spaces.actions, self._ranges, strict=True):
            if isinstance(leaf.space, spaces.Box):
                action = random.uniform(first - second, first + second, (rows, leaf.size))
                action = action if leaf.dtype.kind == "f" else action.round()
                action = np.clip(action, leaf.space.low.ravel(), leaf.space.high.ravel())
            else:
                action = random.integers(first, size=(rows, leaf.size)) + second
            actions[leaf.name] = action.astype(leaf.dtype).reshape(rows, *leaf.shape)
        if self._spaces.masks:
            mask = np.concatenate([observations[leaf.name] for leaf in self._spaces.masks], axis=1)
            actions |= self._spaces.highest_choices(
                np.where(mask > 0, random.random(mask.shape), -1)
            )
        return actions
