"""Lets a stored policy play an environment that has its observation among further entries."""

from typing import Any

import numpy as np

from keras_a3c.envs.policies import BatchPolicy
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.leaves import Arrays, Path, follow, subscripted
from keras_a3c.envs.spaces.space_json import layout, same_actions
from keras_a3c.errors import ConfigError


def matching_arrays(own: EnvSpaces, found: EnvSpaces) -> dict[str, str] | None:
    """Maps each array that the policy takes to the environment's, or returns None if it cannot.

    Entries are matched by their keys. Failing that, its whole observation may be one entry.

    Raises:
        ConfigError: if several entries could be that one.
    """
    masks = [[x.path for x in each.masks if x is not each.given_mask] for each in (own, found)]
    if not same_actions(own, found) or masks[0] != masks[1]:
        return None
    if names := _under((), own, found):
        return names
    keys = dict.fromkeys(entry.path[:1] for entry in found.entries if entry.path)
    matches = {key: names for key in keys if (names := _under(key, own, found))}
    if len(matches) > 1:  # the bounds may tell them apart
        alike = [x for x in matches if follow(x, found.observation_space) == own.observation_space]
        if len(alike) != 1:
            listed = " or ".join(subscripted("observation", key) for key in matches)
            raise ConfigError(
                f"The policy's observation could be {listed}. Train it on a Dict with that key."
            )
        return matches[alike[0]]
    return next(iter(matches.values()), None)


def _under(prefix: Path, own: EnvSpaces, found: EnvSpaces) -> dict[str, str] | None:
    by_path, names = (
        {x.path: x for x in found.entries if x is not found.given_mask},
        dict[str, str](),
    )
    for entry in (entry for entry in own.entries if entry is not own.given_mask):
        other = by_path.get((*prefix, *entry.path))
        if other is None or layout(other) != layout(entry):
            return None
        names |= dict(zip(entry.specs(padded=False), other.specs(padded=False), strict=True))
    return names


def renaming(policy: BatchPolicy, names: dict[str, str]) -> BatchPolicy:
    """Takes what `matching_arrays` returned."""

    def play(
        observations: Arrays, states: list[Any], generators: list[np.random.Generator]
    ) -> tuple[Arrays, list[Any]]:
        renamed = {name: observations[source] for name, source in names.items()}
        return policy(observations | renamed, states, generators)

    return play
