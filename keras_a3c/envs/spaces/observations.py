"""Copies an environment's observations into the model's batched arrays, and checks them."""

import contextlib
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from keras_a3c.envs.spaces.leaves import MASK_KEY, Arrays, Leaf
from keras_a3c.envs.spaces.preprocessing import Preprocessor
from keras_a3c.envs.spaces.sets.reader import SequenceReader
from keras_a3c.envs.spaces.validation import (
    InvalidValueError,
    LeafChecker,
    Warnings,
    flat_mask,
    part_of,
    unboxed,
)

# One observation: the `Rows` of each Sequence, then an array or a `_Screen` for each model leaf.
Row = list[Any]


class _Screen(NamedTuple):
    """A screen that `stack` has yet to reduce to a small frame.

    Reducing is put off because it costs three times as much right after a simulator's step, when
    the CPU's caches are cold, as it does for many screens one after another.
    """

    pixels: np.ndarray


class ObservationReader:
    """Turns observations into the model's inputs, and refuses values that it would misread.

    `read` copies one observation into a row, and `stack` checks rows and makes a batch of them. For
    a `VectorEnv`, `columns` and `checked` do the same. All four may raise `InvalidValueError`.

    Attributes:
        warnings: about values that are outside a Box's bounds, but can be used.
    """

    def __init__(self, preprocessor: Preprocessor) -> None:
        self.spaces, self._reducer = preprocessor.spaces, preprocessor.reducer
        self.warnings: Warnings = {}
        self._checkers = [LeafChecker(leaf) for leaf in self.spaces.observations]
        self._sources = [preprocessor.sources[leaf.name] for leaf in self.spaces.observations]
        self._sequences = SequenceReader(self.spaces.sequences)
        self._restricts_choices = self.spaces.restricts_choices
        self._given_mask = self.spaces.given_mask
        observed = [leaf for leaf in self.spaces.observations if leaf is not self._given_mask]
        self._observed = [preprocessor.sources[leaf.name] for leaf in observed]
        self._copiers = [*self._sequences.copiers, *map(_copier, self._observed)]
        self._entries = [source for sources in self._observed for source in sources]

    def read(self, observation: Any, mask: Any = None) -> Row:
        """Copies one observation, because an environment may reuse its arrays, or share them.

        Args:
            mask: the separate action mask, under `--action_mask`. None allows every action.
        """
        try:
            if self._reducer is not None:
                row: Row = [self._copy_screen(observation)]
            else:
                row = [copy(observation) for copy in self._copiers]
        except InvalidValueError:
            raise
        except (LookupError, TypeError, ValueError) as error:
            for leaf in self._entries:  # raises an error that names the entry at fault
                LeafChecker(leaf).check([_entry(leaf, observation)], {})
            raise InvalidValueError(f"observation cannot be read: {error!r}") from None
        if self._given_mask:
            all_allowed = np.ones(self._given_mask.shape, bool)
            row.append(all_allowed if mask is None else flat_mask(mask, self.spaces.action_space))
        return row

    def final_mask(self, find: Callable[[], Any]) -> np.ndarray:
        """Returns the separate mask of an episode's last observation, which `find` looks up.

        No action follows, so an environment need not have one. The result then allows no action,
        which tells an algorithm that it cannot know the values of that observation's actions.
        """
        assert self._given_mask is not None
        with contextlib.suppress(Exception):
            mask = flat_mask(find(), self.spaces.action_space)
            return LeafChecker(self._given_mask).check([mask], {})[0]
        return np.zeros(self._given_mask.shape, bool)

    def stack(self, rows: Sequence[Row], *, final: bool = False) -> Arrays:
        """Checks rows, and returns them as new arrays `[B, ...]` by name.

        Args:
            final: whether these observations end episodes, so that masks may allow no action.
        """
        if self._reducer is not None:
            for row in rows:
                if isinstance(row[0], _Screen):
                    row[0] = self._reducer(row[0].pixels)
        return self.checked(list(zip(*rows, strict=True)), final=final)

    def checked(self, columns: Sequence[Any], *, final: bool = False) -> Arrays:
        """Does what `stack` does, given a column of `B` values for each item of a `Row`."""
        batch = self._sequences.checked(columns, self.warnings)
        columns = columns[self._sequences.count :]
        for checker, sources, values in zip(self._checkers, self._sources, columns, strict=True):
            if len(sources) == 1:
                batch[checker.leaf.name] = checker.check(values, self.warnings)
            else:
                batch[checker.leaf.name] = self._check_joined(checker, sources, values)
        if self._restricts_choices and not final:
            self._check_some_action_is_allowed(batch)
        return batch

    def allowed(self, columns: Sequence[Any]) -> np.ndarray:
        """Returns the flat masks `[B, n]` of columns that have not been checked."""
        names = (leaf.name for leaf in self.spaces.observations)
        arrays = dict(zip(names, columns[self._sequences.count :], strict=True))
        return self.spaces.allowed(arrays | self._sequences.lengths(columns))

    def columns(self, observations: Any, size: int) -> list[np.ndarray]:
        """Copies a batch of `size` observations into the columns, except a separate mask's."""
        columns = self._sequences.columns(observations, size)
        for sources in self._observed:
            parts = [_batched_entry(leaf, observations, size) for leaf in sources]
            if self._reducer is not None:
                parts = [
                    np.stack([self._reducer(self._copy_screen(each).pixels) for each in parts[0]])
                ]
            elif len(parts) > 1:
                parts = [np.concatenate([part.reshape(size, -1) for part in parts], axis=1)]
            columns += parts
        return columns

    def _check_some_action_is_allowed(self, batch: Arrays) -> None:
        if (possible := self.spaces.parts_with_a_choice(batch)).all():
            return
        row, part = np.argwhere(~possible)[0]
        where = f" for part {part} of the action" if possible.shape[1] > 1 else ""
        where = self.spaces.picking.explain_no_choice(batch, row, where)
        raise InvalidValueError(f"{MASK_KEY} is all zeros{where}, which allows no action")

    def _copy_screen(self, screen: Any) -> _Screen:
        leaf = self._sources[0][0]
        is_bytes = getattr(screen, "dtype", None) == np.uint8
        if not (is_bytes and screen.shape in (leaf.shape, leaf.shape[:2])):  # Atari may give grey
            [screen] = LeafChecker(leaf).check([screen], self.warnings)
        return _Screen(screen.copy())

    def _check_joined(self, checker: LeafChecker, sources: list[Leaf], values: Any) -> np.ndarray:
        """Checks entries that were joined into one vector, and names a fault by its own entry."""
        warnings: Warnings = {}
        try:
            array = checker.check(values, warnings)
        except InvalidValueError:
            _check_each_entry(sources, np.array(values))  # raises the same fault, better named
            raise
        if warnings:
            self.warnings.update(list(_check_each_entry(sources, array).items())[:1])
        return array


def _check_each_entry(leaves: list[Leaf], joined: np.ndarray) -> Warnings:
    parts = np.split(joined, np.cumsum([leaf.size for leaf in leaves])[:-1], axis=1)
    warnings: Warnings = {}
    for leaf, part in zip(leaves, parts, strict=True):
        LeafChecker(leaf).check(list(part.reshape(-1, *leaf.shape)), warnings)
    return warnings


def _copier(leaves: list[Leaf]) -> Callable[[Any], np.ndarray]:
    """Returns a function that copies `leaves` out of an observation, joined if they are several."""
    if len(leaves) == 1:
        return lambda observation: np.array(leaves[0].pick(observation))
    size, ranks = sum(leaf.size for leaf in leaves), {len(leaf.shape) for leaf in leaves}
    top_level = all(len(leaf.path) == 1 for leaf in leaves)
    pick_all = operator.itemgetter(*(leaf.path[0] for leaf in leaves))

    def copy(observation: Any) -> np.ndarray:
        # With hundreds of entries this is a runner's main cost, so common layouts have fast paths.
        values = pick_all(observation) if top_level else [leaf.pick(observation) for leaf in leaves]
        joined = unboxed(
            np.array(values)
            if ranks == {0}
            else np.concatenate(values, axis=0 if ranks == {1} else None)
        )
        if joined.shape != (size,) or joined.dtype.kind not in "biuf":
            raise ValueError(f"shape {joined.shape} of {joined.dtype}")
        return joined

    return copy


def _batched_entry(leaf: Leaf, observations: Any, size: int) -> np.ndarray:
    if (values := _entry(leaf, observations)).shape != (size, *leaf.shape):
        raise InvalidValueError(f"{leaf.name} has shape {values.shape}, not {(size, *leaf.shape)}")
    return values


def _entry(leaf: Leaf, observation: Any) -> np.ndarray:
    value = part_of(observation, leaf.path)
    try:
        return np.array(value)
    except ValueError:
        raise InvalidValueError(f"{leaf.name} is not one array of shape {leaf.shape}") from None
