"""A `Sequence` in a CSV log: a column for its length, and columns for each of its rows.

The cells past a step's last row are empty.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from keras_a3c.datasets.columns import columns_of_rows
from keras_a3c.datasets.table import Table
from keras_a3c.envs.spaces.given_numbers import MisfitError, as_leaf
from keras_a3c.envs.spaces.leaves import Arrays, Leaf
from keras_a3c.envs.spaces.sets.rows import Rows, RowSet
from keras_a3c.errors import ConfigError

# Takes a leaf's name, a step of the chunk and one of the leaf's columns. Says where that cell is.
Place = Callable[[str, int, int], str]


def as_columns(row_set: RowSet, steps: Sequence[Rows]) -> Arrays:
    """Returns the columns of an episode's steps, with NaN for an empty cell."""
    lengths = np.array([len(rows[0]) for rows in steps])
    present = np.arange(max(1, lengths.max())) < lengths[:, None]
    table = {row_set.length.name: lengths}
    for leaf, parts in zip(row_set.features, zip(*steps, strict=True), strict=True):
        cells = np.full((*present.shape, leaf.size), np.nan, np.result_type(leaf.dtype, np.float32))
        cells[present] = np.concatenate(parts).reshape(-1, leaf.size)
        names = columns_of_rows(leaf, present.shape[1])
        table.update(zip(names, cells.reshape(len(steps), -1).T, strict=True))
    return table


class SetColumns:
    """Reads a log's columns for each `Sequence`, whose capacity has to be set.

    Attributes:
        lengths, features: their leaves, all together.
    """

    def __init__(self, sequences: Sequence[RowSet]) -> None:
        self._sequences, self.lengths = sequences, [each.length for each in sequences]
        self.features = [leaf for each in sequences for leaf in each.features]

    def names(self, renamed: Mapping[str, Any]) -> dict[str, list[str]]:
        """Returns the columns by leaf: for one row, or for as many as the user has `renamed`."""
        names = {leaf.name: [leaf.name] for leaf in self.lengths}
        for leaf in self.features:
            given = renamed.get(leaf.name)
            count = len(given) // leaf.size if isinstance(given, list | tuple) else 1
            names[leaf.name] = columns_of_rows(leaf, max(1, count))
        return names

    def logged(self, table: Table, renamed: Mapping[str, Any]) -> dict[str, list[str]]:
        """Returns the columns of the other features, for as many rows as the log has."""
        return {x.name: _logged_columns(table, x) for x in self.features if x.name not in renamed}

    def fillers(self, indices: Mapping[str, list[int]]) -> dict[int, float]:
        """The cells past a set's length are not read, so they may be empty."""
        return {index: np.nan for leaf in self.features for index in indices[leaf.name]}

    def read(self, arrays: Arrays, numbers: Arrays, place: Place) -> Arrays:
        """Returns the padded features of a chunk of steps, whose lengths are in `arrays`."""
        features: Arrays = {}
        for each in self._sequences:
            lengths = arrays[each.length.name]
            for step in np.flatnonzero(lengths > (each.capacity or np.inf)):
                where = place(each.length.name, int(step), 0)
                raise ConfigError(f"{where} has {lengths[step]}, which is {each.too_many}.")
            features |= _from_columns(each, lengths, numbers, place)
        return features


def _logged_columns(table: Table, feature: Leaf) -> list[str]:
    """Returns the names of a feature's columns, for as many rows as a log has, and at least one."""
    count = 1
    while (
        table.find("_".join(map(str, (feature.name, count, *[0] * len(feature.shape))))) is not None
    ):
        count += 1
    return columns_of_rows(feature, count)


def _from_columns(row_set: RowSet, lengths: np.ndarray, numbers: Arrays, place: Place) -> Arrays:
    """Returns the padded features of a chunk of steps, given each one's columns in `numbers`."""
    arrays = {}
    for leaf in row_set.features:
        cells = numbers[leaf.name].reshape(len(lengths), -1, leaf.size)
        for step in np.flatnonzero((lengths < 0) | (lengths > cells.shape[1])):
            raise ConfigError(
                f"{place(row_set.length.name, int(step), 0)} has {lengths[step]}, but the log has "
                f"columns for {cells.shape[1]} rows of {leaf.name}."
            )
        present = np.arange(cells.shape[1]) < lengths[:, None]
        arrays[leaf.name] = np.zeros((*present.shape, *leaf.shape), leaf.dtype)
        try:
            arrays[leaf.name][present] = as_leaf(leaf, cells[present], keeps_bounds=False)
        except MisfitError as error:
            step, row = np.argwhere(present)[error.row]
            fault = (
                "is empty or NaN" if np.isnan(cells[step, row, error.column]) else f"has {error}"
            )
            where = place(leaf.name, int(step), int(row * leaf.size + error.column))
            raise ConfigError(f"{where} {fault}.") from None
    return arrays
