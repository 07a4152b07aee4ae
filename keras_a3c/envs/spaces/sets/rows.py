"""Sets: entries of an observation that are rows in no order, as a `Sequence` or as a table.

A batch holds a `Sequence` as an array `[B, N, ...]` for each feature of a row, padded with zeros,
and as the lengths `[B]`. A table is a Box of two axes, all of whose rows are always there.
"""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium import spaces

from keras_a3c.envs.spaces.leaves import (
    ARRAY_SPACES,
    MASK_KEY,
    Arrays,
    ArraySpec,
    Leaf,
    Path,
    map_structure,
    subscripted,
    tensor_name,
)
from keras_a3c.envs.spaces.validation import InvalidValueError, unboxed
from keras_a3c.errors import ConfigError
from keras_a3c.settings.option import AUTO

DEFAULT_SET_SIZE = 128
MAX_GROWN_SET_SIZE = 4096  # a run that chooses `max_set_size` itself lets it grow up to this
Rows = tuple[np.ndarray, ...]  # one observation of a set: an array `[n, ...]` for each feature


class SetOptions(NamedTuple):
    """The settings that say which entries are sets, and which of them the action picks from."""

    sets: tuple[str, ...] = ()
    pick_from: str | None = None
    max_set_size: int | None = None

    @classmethod
    def of(cls, config: Any) -> Self:
        size = None if config.max_set_size is AUTO else config.max_set_size
        return cls(config.sets, config.pick_from, size)


@dataclasses.dataclass(frozen=True)
class RowSet:
    """One set of the observation.

    Attributes:
        features: the leaves of one row. Their paths begin at the row.
        sequence: the set's space, or None for a table.
        capacity: the most rows that it may have, and how many a batch is padded to. With None there
            is no limit, and a batch is padded to its longest.
        fills_action: whether it is picked from, by an action that has no other choices or parts.
    """

    name: str
    path: Path
    features: tuple[Leaf, ...]
    sequence: spaces.Sequence | None
    capacity: int | None
    fills_action: bool = False

    @classmethod
    def of_sequence(cls, path: Path, sequence: spaces.Sequence) -> Self:
        name, features = tensor_name("observation", *path), []

        def add(inner: Path, part: spaces.Space) -> None:
            where = f"{subscripted('row', inner)} of {subscripted('observation', path)}"
            if not isinstance(part, ARRAY_SPACES):
                raise ConfigError(
                    f"{where} is a {type(part).__name__} space. A row may be a Box, Discrete, "
                    "MultiDiscrete, MultiBinary, or a Dict or Tuple of those."
                )
            if MASK_KEY in inner:
                raise ConfigError(f"{where} has to be a top-level entry, to mask the action.")
            # The set's own length has the name that a row's entry "length" would get.
            words = ("row", *inner) if inner == ("length",) else inner
            features.append(Leaf(tensor_name(name, *words), inner, part))

        map_structure(add, sequence.feature_space)
        if not sum(leaf.size for leaf in features):
            raise ConfigError(f"The rows of {name} have nothing in them.")
        return cls(name, path, tuple(features), sequence, None)

    @classmethod
    def of_table(cls, table: Leaf) -> Self:
        low, high = table.space.low.min(axis=0), table.space.high.max(axis=0)
        row = Leaf(table.name, (), spaces.Box(low, high, dtype=table.dtype.type))
        return cls(table.name, table.path, (row,), None, table.shape[0])

    @property
    def is_sequence(self) -> bool:
        return self.sequence is not None

    @functools.cached_property
    def length(self) -> Leaf:
        """The array that says how many of a `Sequence`'s rows are not padding."""
        return Leaf(f"{self.name}_length", (), spaces.Box(0, 2**31 - 1, (), np.int32))

    @property
    def row_size(self) -> int:
        """How many numbers the model reads in a row, where discrete values are one-hot."""
        return sum(spaces.flatdim(leaf.space) for leaf in self.features)

    def chosen_values(self, batch: Arrays, chosen: np.ndarray) -> Arrays:
        """See `Leaf.chosen_values`. Every row that is no padding counts as a value."""
        count = batch[self.features[0].name].shape[chosen.ndim]
        lengths = batch[self.length.name][..., None] if self.is_sequence else count
        present = chosen[..., None] & (np.arange(count) < lengths)
        return {x.name: batch[x.name][present][(None,) * (chosen.ndim - 1)] for x in self.features}

    # The remaining methods are only for a `Sequence`.

    looks_like_board = False

    def specs(self, *, padded: bool) -> dict[str, ArraySpec]:
        """With `padded` it has as many rows as its capacity, and else any number."""
        rows = self.capacity if padded else None
        specs = {leaf.name: ArraySpec((rows, *leaf.shape), leaf.dtype) for leaf in self.features}
        return specs | self.length.specs(padded=padded)

    def column(self, batch: Arrays) -> list[Rows]:
        return [self.unpadded(batch, index) for index in range(len(batch[self.length.name]))]

    def value_at(self, batch: Arrays, index: int) -> Any:
        return self.as_observed(self.unpadded(batch, index))

    def of_fixed_shape(self, batch: Arrays) -> Arrays:
        """Sums over the rows, with weights that differ, so that their order counts."""
        arrays = self.length.of_fixed_shape(batch)
        for leaf in self.features:
            weighted = np.moveaxis(rows := batch[leaf.name], 1, -1) / (1 + np.arange(rows.shape[1]))
            arrays[leaf.name] = np.cumsum(weighted, -1)[..., -1]  # it rounds alike with any padding
        return arrays

    def copy_rows(self, value: Any) -> Rows:
        """Copies the set as an environment gives it, and refuses a wrong shape."""
        assert self.sequence is not None
        rows = []
        for leaf in self.features:
            try:
                is_stacked = self.sequence.stack or not leaf.path
                parts = leaf.pick(value) if is_stacked else [leaf.pick(row) for row in value]
                array = unboxed(np.array(parts))
            except (LookupError, TypeError, ValueError):
                array = np.array(None)
            if array.shape[:1] == (0,):
                array = np.zeros((0, *leaf.shape), leaf.dtype)
            if not array.ndim or array.shape[1:] != leaf.shape or array.dtype.kind not in "biuf":
                raise InvalidValueError(
                    f"{leaf.name} needs numbers of shape {leaf.shape} in each row of "
                    f"{self.sequence}, but the set is {value!r:.200}"
                )
            rows.append(array)
        if len(counts := {len(array) for array in rows}) > 1:
            raise InvalidValueError(f"the entries of {self.name} have {sorted(counts)} rows")
        return tuple(rows)

    def as_observed(self, rows: Rows) -> Any:
        """The inverse of `copy_rows`."""
        assert self.sequence is not None
        row_space = self.sequence.feature_space
        by_path = {leaf.path: array for leaf, array in zip(self.features, rows, strict=True)}
        if self.sequence.stack:
            return map_structure(lambda path, _: by_path[path], row_space)

        def row(index: int) -> Any:
            return map_structure(lambda path, _: by_path[path][index], row_space)

        return tuple(map(row, range(len(rows[0]))))

    def unpadded(self, batch: Mapping[str, np.ndarray], index: int) -> Rows:
        """Returns the rows of one observation of a batch."""
        length = batch[self.length.name][index]
        given = min(batch[leaf.name].shape[1] for leaf in self.features)
        if not 0 <= length <= given:
            raise InvalidValueError(f"{self.length.name} is {length}, with {given} rows given")
        return tuple(batch[leaf.name][index, :length] for leaf in self.features)

    def repadded(self, batch: Arrays) -> Arrays:
        """Returns the set's arrays of a batch, padded as `capacity` says."""
        lengths = batch[self.length.name]
        count = self.padded_size(lengths)
        padded = {leaf.name: with_rows(batch[leaf.name], count) for leaf in self.features}
        return padded | {self.length.name: lengths}

    @property
    def too_many(self) -> str:
        """Words that follow "which is" in an error, for a number of rows past the capacity."""
        if self.fills_action:
            return f"more than the action's {self.capacity:,} choices, which bound --max_set_size"
        return f"more than --max_set_size={self.capacity}"

    def padded_size(self, lengths: np.ndarray) -> int:
        """Raises `InvalidValueError` if a length is past the capacity."""
        longest = int(lengths.max(initial=1))
        if self.capacity and longest > self.capacity:
            error = InvalidValueError(f"{self.name} has {longest:,} rows, which is {self.too_many}")
            error.rows_needed = None if self.fills_action else longest
            raise error
        return self.capacity or longest


def with_rows(array: np.ndarray, count: int) -> np.ndarray:
    """Returns `[B, N, ...]` as `[B, count, ...]`, by adding padding or dropping it."""
    if array.shape[1] >= count:
        return array[:, :count]
    padding = np.zeros((len(array), count - array.shape[1], *array.shape[2:]), array.dtype)
    return np.concatenate([array, padding], axis=1)
