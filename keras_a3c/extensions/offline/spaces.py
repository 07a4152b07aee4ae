"""Finds the spaces of a log that comes with no environment, and says how it reads them."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from keras_a3c.datasets.columns import in_natural_order, loosely
from keras_a3c.datasets.minari_log import data_folder, stated_spaces
from keras_a3c.datasets.table import Table
from keras_a3c.envs.spaces.declared import declared_space
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.leaves import MASK_KEY
from keras_a3c.errors import ConfigError

_MAX_CHOICES = 32  # a column of whole numbers with a wider range is an amount, and not a choice
_ROLES = ("observation", "action")


class LogSpaces(NamedTuple):
    """How a log is read.

    Attributes:
        columns: the names of a CSV file's columns, in the form of `--imitate_columns`.
    """

    spaces: EnvSpaces
    columns: dict[str, Any]


def find_spaces(
    path: Path, renamed: Mapping[str, Any], stated: dict[str, Any], action_mask: bool
) -> LogSpaces:
    """Takes the values of `--imitate_columns`, `--action_space` and `--action_mask`."""
    if folder := data_folder(path):
        observation, action = stated_spaces(folder)
        action = _stated(stated, spaces.flatdim(action)) if stated else action
        return LogSpaces(EnvSpaces(observation, action, action_mask), {})
    given = {key: _as_names(renamed[key]) for key in (*_ROLES, MASK_KEY) if key in renamed}
    expected = [name for names in given.values() for name in names]
    table = Table(path, [*expected, *_ROLES, "observation_0", "action_0", "reward"])
    columns = {role: given.get(role) or _named_after(table, role) for role in _ROLES}
    for role in (role for role, names in columns.items() if not names):
        raise ConfigError(
            f"{table.lacks(f'{role}_0')} With no environment, name the log's columns, as in "
            """--imitate_columns='{"observation": ["level", "flow"], "action": ["valve"]}'."""
        )
    for name in (name for name in expected if table.find(name) is None):
        raise ConfigError(table.lacks(name))
    for name in set(columns["observation"]) & set(columns["action"]):
        raise ConfigError(f"The column {name!r} cannot be both an observation and an action.")
    count = len(columns["action"])
    if mask := given.get(MASK_KEY) or _named_after(table, MASK_KEY):
        columns[MASK_KEY] = mask
    if stated:
        action = _stated(stated, count)
    elif mask and count == 1:
        action = spaces.Discrete(len(mask))
    else:
        action = _space_of_actions(table, columns["action"])
    observation = spaces.Box(-np.inf, np.inf, (len(columns["observation"]),))
    return LogSpaces(EnvSpaces(observation, action, bool(mask)), {**renamed, **columns})


def _as_names(given: Any) -> list[str]:
    return list(map(str, given if isinstance(given, list | tuple) else [given]))


def _named_after(table: Table, role: str) -> list[str]:
    """Returns the columns that `--record` would have written for a role."""
    others = "(?!_mask)" if role == "action" else ""
    pattern = re.compile(rf"{role}{others}(_.+)?")
    names = [name for name in table.names if pattern.fullmatch(loosely(name))]
    return sorted(names, key=in_natural_order)


def _stated(stated: dict[str, Any], count: int) -> spaces.Space:
    """Returns the space that `--action_space` declares, for an action of `count` numbers."""
    try:
        return declared_space(({"shape": [count]} if stated.get("type") == "Box" else {}) | stated)
    except ValueError as error:
        raise ConfigError(f"--action_space cannot be used: {error}.") from None


def _space_of_actions(table: Table, names: list[str]) -> spaces.Space:
    """Returns a space that has the logged actions, and nothing beyond their range."""
    indices: Any = list(map(table.find, names))
    low, high = np.full(len(names), np.inf), np.full(len(names), -np.inf)
    is_whole = np.ones(len(names), bool)
    for rows, numbers, _ in table.chunks(indices):
        for row, column in np.argwhere(~(np.abs(numbers) < 1e15)):
            where = table.place(rows[row], indices[column])
            raise ConfigError(f"{where} has {numbers[row, column]:g}, which no action can be.")
        low, high = np.minimum(low, numbers.min(axis=0)), np.maximum(high, numbers.max(axis=0))
        is_whole &= (numbers == np.round(numbers)).all(axis=0)
    if np.isinf(low).any():
        raise ConfigError(f"{table.path} has no rows below its header.")
    if (low == high).all():
        raise ConfigError(
            f"Every row of {table.path} has the same action, so it shows nothing of any other."
        )
    counts, starts = (high - low + 1).astype(int), low.astype(int)
    is_choice = is_whole & (counts <= _MAX_CHOICES)
    if not is_choice.any():
        return spaces.Box(low.astype(np.float32), high.astype(np.float32))
    if is_choice.all() and len(names) > 1:
        return spaces.MultiDiscrete(counts, start=starts)
    parts = [
        spaces.Discrete(counts[i], start=starts[i])
        if is_choice[i]
        else spaces.Box(low[i : i + 1].astype(np.float32), high[i : i + 1].astype(np.float32))
        for i in range(len(names))
    ]
    return spaces.Tuple(parts) if len(parts) > 1 else parts[0]
