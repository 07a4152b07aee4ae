"""The part of `ObservationReader` that copies, checks and pads `Sequence` entries."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keras_a3c.envs.spaces.leaves import Arrays
from keras_a3c.envs.spaces.sets.rows import Rows, RowSet
from keras_a3c.envs.spaces.validation import InvalidValueError, LeafChecker, Warnings, part_of


class SequenceReader:
    """Its `columns` are the first `count` of the reader's. Each has a `Rows` for each copy.

    Attributes:
        copiers: each takes one `Sequence` out of an observation.
    """

    def __init__(self, sequences: Sequence[RowSet]) -> None:
        self._sequences, self.count = sequences, len(sequences)
        self._checkers = [list(map(LeafChecker, each.features)) for each in sequences]
        self.copiers = list(map(_copier, sequences))

    def columns(self, observations: Any, size: int) -> list[np.ndarray]:
        """A `VectorEnv` gives a `Sequence` as a tuple, which has each copy's own."""
        columns = []
        for each in self._sequences:
            values = part_of(observations, each.path)
            if not isinstance(values, tuple | list | np.ndarray) or len(values) != size:
                raise InvalidValueError(f"{each.name} has to be a tuple of {size} sets")
            columns.append(np.fromiter(map(each.copy_rows, values), object, size))
        return columns

    def lengths(self, columns: Sequence[Sequence[Rows]]) -> Arrays:
        return {
            each.length.name: np.array([len(rows[0]) for rows in column], np.int32)
            for each, column in zip(self._sequences, columns, strict=False)
        }

    def checked(self, columns: Sequence[Sequence[Rows]], warnings: Warnings) -> Arrays:
        """Returns the lengths, and each feature padded with zeros."""
        arrays = self.lengths(columns)
        for each, checkers, column in zip(self._sequences, self._checkers, columns, strict=False):
            lengths = arrays[each.length.name]
            present = np.arange(each.padded_size(lengths)) < lengths[:, None]
            for checker, parts in zip(checkers, zip(*column, strict=True), strict=True):
                leaf = checker.leaf
                arrays[leaf.name] = np.zeros((*present.shape, *leaf.shape), leaf.dtype)
                arrays[leaf.name][present] = checker.check(np.concatenate(parts), warnings)
        return arrays


def _copier(row_set: RowSet) -> Callable[[Any], Any]:
    return lambda observation: row_set.copy_rows(part_of(observation, row_set.path))
