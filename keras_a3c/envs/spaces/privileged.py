"""Finds the entries of an observation that `--privileged` keeps from the policy."""

from collections.abc import Collection

from gymnasium import spaces

from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.leaves import TEAM_STATE, Leaf, tensor_name
from keras_a3c.errors import ConfigError, nearest

MAX_STATE_SIZE = 10_000  # numbers, which the critic reads as one vector


def privileged_entries(env_spaces: EnvSpaces, keys: Collection[str]) -> set[str]:
    """Returns the names of the entries under those keys of a Dict, or of any role's own Dict."""
    return {name for name, key in _keys_by_entry(env_spaces).items() if key in _spelt(keys)}


def policy_spaces(env_spaces: EnvSpaces, keys: Collection[str]) -> EnvSpaces:
    """Returns the spaces that an export takes."""
    return env_spaces.without(privileged_entries(env_spaces, keys))


def state_vector(state_space: object) -> spaces.Space | None:
    """Returns a team's `state_space` as that of a vector, if it is small enough."""
    if not (isinstance(state_space, spaces.Space) and state_space.is_np_flattenable):
        return None
    is_small = 0 < spaces.flatdim(state_space) <= MAX_STATE_SIZE
    return spaces.flatten_space(state_space) if is_small else None


def team_state(env_spaces: EnvSpaces) -> Leaf | None:
    space = env_spaces.team.state_space if env_spaces.team else None
    return None if space is None else Leaf(TEAM_STATE, (), space)


def check_privileged(env_spaces: EnvSpaces, keys: Collection[str]) -> None:
    """Raises `ConfigError` unless the policy can do without these entries."""
    known = sorted(set(_keys_by_entry(env_spaces).values()))
    known += [TEAM_STATE] * (team_state(env_spaces) is not None)
    for key in (key for key in keys if not _spelt([key]) & set(known)):
        hint = nearest(key, known) or f" It has {', '.join(known):.300}."
        if key == TEAM_STATE:
            hint = f" That needs a team with a state_space of at most {MAX_STATE_SIZE:,} numbers."
        elif not known:
            hint = " Make it a Dict, with the sensors and what only the critic sees as entries."
        raise ConfigError(f"--privileged={key}: the observation has no such entry.{hint}")
    groups = env_spaces.team.own.values() if env_spaces.team else ()
    if keys and not all(policy_spaces(each, keys).read_entries for each in groups or [env_spaces]):
        raise ConfigError(f"--privileged={','.join(keys)} leaves the policy nothing to observe.")
    if (picked := env_spaces.picking.rows) and picked.name in privileged_entries(env_spaces, keys):
        raise ConfigError(f"The action picks from {picked.name}, so that cannot be --privileged.")


def _keys_by_entry(env_spaces: EnvSpaces) -> dict[str, str]:
    depth = int(bool(env_spaces.owners))
    entries = (entry for entry in env_spaces.read_entries if len(entry.path) > depth)
    return {entry.name: tensor_name(entry.path[depth]) for entry in entries}


def _spelt(keys: Collection[str]) -> set[str]:
    """A key may be written as in the export, with the prefix `observation_`."""
    return {tensor_name(x) for key in keys for x in (key, key.removeprefix("observation_"))}
