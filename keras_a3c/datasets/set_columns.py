"""A `Sequence` in a CSV log: a column for its length, and columns for each of its rows.

The cells past a step's last row are empty.
"""

from collections.abc import Callable, Sequence

import numpy as np

from keras_a3c.datasets.columns import columns_of_rows
from keras_a3c.datasets.table import Table
from keras_a3c.envs.spaces.given_numbers import MisfitError, as_leaf
from keras_a3c.envs.spaces.leaves import Arrays, Leaf
from keras_a3c.envs.spaces.sets import Rows, RowSet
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


def logged_columns(table: Table, feature: Leaf) -> list[str]:
    """Returns the names of a feature's columns, for as many rows as a log has, and at least one."""
    count = 1
    while (
        table.find("_".join(map(str, (feature.name, count, *[0] * len(feature.shape))))) is not None
    ):
        count += 1
    return columns_of_rows(feature, count)


def from_columns(row_set: RowSet, lengths: np.ndarray, numbers: Arrays, place: Place) -> Arrays:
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
