"""Reads a CSV log's columns as the steps of an environment."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from keras_a3c.algorithms.steps import Steps
from keras_a3c.datasets import columns
from keras_a3c.datasets.columns import AGENT, DONE, EPISODE, REWARD, STEP, TERMINATED, TRUNCATED
from keras_a3c.datasets.set_columns import SetColumns
from keras_a3c.datasets.table import Table
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.given_numbers import MisfitError, as_leaf
from keras_a3c.envs.spaces.leaves import Leaf
from keras_a3c.envs.spaces.preprocessing import Preprocessor
from keras_a3c.errors import ConfigError, nearest

_ENDINGS = (TERMINATED, TRUNCATED, DONE)
_OPTIONAL = (EPISODE, AGENT, STEP, REWARD, *_ENDINGS)
_NAMING = (
    'Name a log\'s own columns with --imitate_columns, as in {"observation": ["on_hand", "due"], '
    '"action": ["order"]}.'
)
_OTHER_SCALE = "A log's actions have to be in the units that the environment's step takes."


def read_csv_log(
    path: Path,
    preprocessor: Preprocessor,
    renamed: Mapping[str, Any],
    info_names: Collection[str],
    clock: str | None = None,
) -> Steps:
    """Returns the columns `[N, ...]` that `log.read_log` describes, and `done` if the log has it.

    `skipped` says how many steps of its episode are missing just before a row.

    Args:
        renamed: the value of `--imitate_columns`.
        clock: the one of `info_names` that no step may lack.
    """
    spaces, sets = preprocessor.env_spaces, SetColumns(preprocessor.spaces.sequences)
    leaves = [*spaces.observations, *sets.lengths, *spaces.actions]
    names = _column_names(spaces, renamed, sets.names(renamed))
    table = Table(path, [name for each in names.values() for name in each])
    names |= sets.logged(table, renamed)
    found = {key: _find(table, key, each) for key, each in names.items()}
    for key, indices in found.items():
        # A log with no mask allows every action.
        is_optional = key in (*_OPTIONAL, *(leaf.name for leaf in spaces.masks))
        if None in indices and not (is_optional and set(indices) == {None} and key not in renamed):
            raise ConfigError(f"{table.lacks(names[key][indices.index(None)])} {_NAMING}")
    for name in info_names:
        index = table.find(columns.INFO_PREFIX + name)
        found[f"info/{name}"] = [table.find(name) if index is None else index]
    _refuse_further_numbers(table, spaces, found, renamed)
    indices_of: dict[str, Any] = {key: each for key, each in found.items() if None not in each}
    labels = [indices_of.pop(key)[0] for key in (EPISODE, AGENT) if key in indices_of]
    numeric = [index for each in indices_of.values() for index in each]
    borders = np.cumsum([len(each) for each in indices_of.values()])[:-1]

    # A number of `info` that a step lacks counts as 0.
    costs = [
        each[0]
        for key, each in indices_of.items()
        if key.startswith("info/") and key != f"info/{clock}"
    ]
    fillers = dict.fromkeys(costs, 0.0) | sets.fillers(indices_of)
    scalars = _scalar_leaves(indices_of.keys() - {leaf.name for leaf in (*leaves, *sets.features)})

    pieces = []
    for rows, numbers, groups in table.chunks(numeric, labels, fillers=fillers):

        def place(name: str, step: int, column: int, rows: np.ndarray = rows) -> str:
            return table.place(rows[step], indices_of[name][column])

        parts = dict(zip(indices_of, np.split(numbers, borders, axis=1), strict=True))
        arrays = {}
        for leaf in [*leaves, *scalars]:
            values = parts.get(leaf.name, np.ones((len(rows), leaf.size)))
            try:
                arrays[leaf.name] = as_leaf(leaf, values, keeps_bounds=leaf in spaces.actions)
            except MisfitError as error:
                advice = f" {_OTHER_SCALE}" if leaf in spaces.actions else ""
                where = place(leaf.name, error.row, error.column)
                raise ConfigError(f"{where} has {error}.{advice}") from None
        arrays |= sets.read(arrays, parts, place)
        for row in rows[spaces.forbidden_rows(arrays, arrays)]:
            raise ConfigError(f"{path}, row {row:,} has an action which {spaces.why_forbidden}.")
        piece = Steps(
            observations=preprocessor.apply(arrays),
            actions={leaf.name: arrays[leaf.name] for leaf in spaces.actions},
            group=groups,
            row=rows.astype(np.int32),
        )
        pieces.append(piece.flat() | {leaf.name: arrays[leaf.name] for leaf in scalars})
    if not pieces:
        raise ConfigError(f"{path} has no rows below its header.")
    for column in filter(table.is_empty, costs):
        raise ConfigError(f"{path} has no number in all of its column {table.names[column]!r}.")
    flat = {name: np.concatenate([each.pop(name) for each in pieces]) for name in list(pieces[0])}
    return _in_episodes(path, Steps.from_flat(flat), has_episodes=None not in found[EPISODE])


def _column_names(
    spaces: EnvSpaces, renamed: Mapping[str, Any], of_sets: dict[str, list[str]]
) -> dict[str, list[str]]:
    """Returns the log's names for the numbers of each leaf, and for each optional column."""
    for leaf in spaces.inputs:
        if leaf.size > columns.MAX_NUMBERS and not renamed.keys() & {leaf.name, "observation"}:
            raise ConfigError(
                f"{leaf.name} has {leaf.size:,} numbers, which is too many for a CSV log. Give "
                "--imitate a Minari data set, or the policy itself."
            )
    names = {
        leaf.name: columns.columns_of(leaf) for leaf in [*spaces.observations, *spaces.actions]
    }
    names |= {name: [name] for name in _OPTIONAL} | of_sets
    wholes = {"observation": spaces.inputs, "action": spaces.actions}
    for key, given in renamed.items():
        if key not in names | wholes:
            known = {**wholes, **names}
            hint = nearest(key, known) or f" The keys are {', '.join(known):.300}."
            raise ConfigError(f"--imitate_columns has the unknown key {key!r}.{hint}")
        own = list(map(str, given if isinstance(given, list | tuple) else [given]))
        keys = [leaf.name for leaf in wholes[key]] if key not in names else [key]
        if len(own) != (needed := sum(len(names[each]) for each in keys)):
            raise ConfigError(
                f"--imitate_columns has {len(own)} names for {key!r}, which needs {needed}."
            )
        for each in keys:
            names[each], own = own[: len(names[each])], own[len(names[each]) :]
    return names


def _find(table: Table, key: str, names: list[str]) -> list[int | None]:
    """A leaf with one number may also go by its own name, as `action` for `action_0`."""
    indices = list(map(table.find, names))
    return [table.find(key)] if indices == [None] and names[0].startswith(f"{key}_0") else indices


def _refuse_further_numbers(
    table: Table, spaces: EnvSpaces, found: Mapping[str, list[Any]], renamed: Collection[str]
) -> None:
    """A log with more numbers than the space has is of another version of the environment."""
    used = {index for indices in found.values() for index in indices}
    for leaf in (x for entry in (*spaces.entries, *spaces.actions) for x in entry.features):
        whole = "action" if leaf in spaces.actions else "observation"
        if leaf.name in renamed or whole in renamed:
            continue
        pattern = re.compile(rf"{re.escape(columns.loosely(leaf.name))}(_\d+)+")
        for index, name in enumerate(table.names):
            if index not in used and pattern.fullmatch(columns.loosely(name)):
                raise ConfigError(
                    f"{table.path} has the column {name!r}, but the environment's {leaf.name} has "
                    f"shape {leaf.shape}. If the log is of this environment, name the columns to "
                    "read with --imitate_columns."
                )


def _scalar_leaves(names: Collection[str]) -> list[Leaf]:
    bool_type: Any = np.bool_
    flag, number = Box(0, 1, (), bool_type), Box(-np.inf, np.inf, (), np.float64)
    return [Leaf(name, (), flag if name in _ENDINGS else number) for name in sorted(names)]


def _in_episodes(path: Path, log: Steps, *, has_episodes: bool) -> Steps:
    """Brings each episode's rows together and in order, and marks the first of each."""
    keys = [log.group]
    if has_episodes and STEP in log:
        keys.insert(0, log[STEP])
    if (np.diff(order := np.lexsort(keys)) < 0).any():
        log = log.map(lambda column: column[order])
    begins = np.diff(log.group) != 0
    if STEP in log and has_episodes:
        for index in np.flatnonzero(~begins & (np.diff(log[STEP]) == 0)):
            raise ConfigError(
                f"{path} has the same episode and step in rows {log.row[index]:,} and "
                f"{log.row[index + 1]:,}. Give each episode its own label, and a team the column "
                f"{AGENT!r}."
            )
    elif STEP in log:
        if np.mean(falls := np.diff(log[STEP]) < 0) > 0.5:
            raise ConfigError(f"The steps of {path} run backwards. Put the oldest row first.")
        begins |= falls
    for name in log.keys() & set(_ENDINGS):
        begins |= log[name][:-1]
    if REWARD in log:
        log["rewards"] = log[REWARD]
    skipped = _skipped_steps(np.diff(log[STEP]), begins) if STEP in log else np.zeros(len(begins))
    return log.without("group", "row", STEP, REWARD).with_columns(
        first=np.append(True, begins), skipped=np.append(0, skipped).astype(np.int32)
    )


def _skipped_steps(strides: np.ndarray, begins: np.ndarray) -> np.ndarray:
    """Steps may be counted in any unit, such as minutes, so a gap is judged by the usual stride."""
    if not len(forward := strides[~begins & (strides > 0)]):
        return np.zeros(len(strides))
    usual = np.quantile(forward, 0.5, method="lower")
    return np.asarray(np.clip(np.round(strides / usual) - 1, 0, 1e9) * ~begins)
