"""Lets a policy that learned from a log's columns play an environment with spaces of its own.

The columns are taken to be the observation's numbers, and the action's, in the order of their names
in a recorded log.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from keras_a3c.datasets.columns import in_natural_order
from keras_a3c.envs.policies import BatchPolicy
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.leaves import Arrays, Leaf
from keras_a3c.storage.formats import PolicyInfo

_ROUNDING = 1e-4  # a logged action may be past a bound by this share of its range


def misfit(info: PolicyInfo, found: EnvSpaces) -> str | None:
    """Says why the policy cannot play an environment with the spaces `found`, if it cannot."""
    own = info.spaces
    for role, needed, given in [
        ("observation", own.inputs, found.inputs),
        ("action", own.actions, found.actions),
        ("action mask", own.masks, found.masks if own.masks else []),
    ]:
        if (count := _size(needed)) != _size(given) or found.sequences:
            return f"the log's {role} had {count:,} numbers"
        if len(given) > 1 and role in info.config.imitate_columns:
            return f"it is not known which of the {role}'s entries each of the log's columns is"
    (low, high), (least, most) = _bounds(found.actions), _bounds(own.actions)
    slack = _ROUNDING * (most - least)
    for index in np.flatnonzero((least < low - slack) | (most > high + slack)):
        return f"the policy's action goes from {least[index]:g} to {most[index]:g}"
    return None


def adapted(policy: BatchPolicy, own: EnvSpaces, found: EnvSpaces) -> BatchPolicy:
    """Takes a policy for the spaces `own`, in which `misfit` finds no fault."""
    low, high = _bounds(found.actions)

    def play(
        observations: Arrays, states: list[Any], generators: list[np.random.Generator]
    ) -> tuple[Arrays, list[Any]]:
        inputs = _divided(_joined(observations, found.inputs), own.inputs)
        if own.masks:
            inputs |= _divided(_joined(observations, found.masks), own.masks)
        actions, states = policy(observations | inputs, states, generators)
        return _divided(np.clip(_joined(actions, own.actions), low, high), found.actions), states

    return play


def _in_order(leaves: Sequence[Leaf]) -> list[Leaf]:
    return sorted(leaves, key=lambda leaf: in_natural_order(leaf.name))


def _size(leaves: Sequence[Leaf]) -> int:
    return sum(leaf.size for leaf in leaves)


def _joined(arrays: Arrays, leaves: Sequence[Leaf]) -> np.ndarray:
    return np.hstack([arrays[leaf.name].reshape(-1, leaf.size) for leaf in _in_order(leaves)])


def _divided(numbers: np.ndarray, leaves: Sequence[Leaf]) -> Arrays:
    arrays = {}
    for leaf in _in_order(leaves):
        part, numbers = numbers[:, : leaf.size], numbers[:, leaf.size :]
        part = part if leaf.dtype.kind == "f" else np.round(part.astype(np.float64))
        arrays[leaf.name] = part.astype(leaf.dtype).reshape(-1, *leaf.shape)
    return arrays


def _bounds(leaves: Sequence[Leaf]) -> tuple[np.ndarray, np.ndarray]:
    lows, highs = list[np.ndarray](), list[np.ndarray]()
    for leaf in _in_order(leaves):
        if isinstance(leaf.space, Box):
            low, high = leaf.space.low.ravel(), leaf.space.high.ravel()
        else:
            counts, low = leaf.choices()
            high = low + counts - 1
        lows, highs = [*lows, low], [*highs, high]
    return np.concatenate(lows, dtype=np.float64), np.concatenate(highs, dtype=np.float64)
