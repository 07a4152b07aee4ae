"""Which entries of an observation are sets, and how the action answers the rows of one."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from keras_a3c.envs.spaces.leaves import Arrays, Leaf, full_names
from keras_a3c.envs.spaces.sets.rows import RowSet, SetOptions
from keras_a3c.envs.spaces.validation import InvalidValueError
from keras_a3c.errors import ConfigError


class Picking:
    """The link between the action and a set's rows. Without `--pick_from`, it restricts nothing.

    Attributes:
        rows: the set whose rows are the first choices, or the first parts, of `action`.
        action: the leaf that can belong to a set's rows. That is the action's only Discrete, if it
            starts at 0. With no Discrete, it is its only array.
        on_each_row: whether `action` has a part for each row, and not a choice of one row.
        most_rows: how many choices or parts `action` has.
        sequence: `rows`, if one of them is chosen and some may be absent.
    """

    def __init__(self, actions: Sequence[Leaf], rows: RowSet | None = None) -> None:
        self._actions, self.rows = actions, rows
        discrete = [leaf for leaf in actions if isinstance(leaf.space, spaces.Discrete)]
        found = discrete or [leaf for leaf in actions if leaf.shape]
        is_usable = len(found) == 1 and not (discrete and found[0].space.start)
        self.action = action = found[0] if is_usable else None
        self.on_each_row = bool(action and action.shape)
        self.most_rows = int(action.shape[0] if action.shape else action.space.n) if action else 0
        self.sequence = rows if rows and rows.is_sequence and not self.on_each_row else None

    @functools.cached_property
    def rows_of_choices(self) -> np.ndarray:
        """For each column of a flat mask, the row that its choice picks, or -1."""
        rows = []
        for leaf in (leaf for leaf in self._actions if leaf.is_categorical):
            choices = np.arange(leaf.choices()[0].sum(), dtype=np.int32)
            is_picking = leaf is self.action and not self.on_each_row
            count = self.rows.capacity if self.rows and is_picking else 0
            rows.append(np.where(choices < (count or 0), choices, -1))
        return np.concatenate(rows)

    def masks(self, observations: Mapping[str, Any]) -> list[Any]:
        """Returns no mask, or the flat one that forbids absent rows. It takes tensors too."""
        if self.sequence is None:
            return []
        return [observations[self.sequence.length.name][..., None] > self.rows_of_choices]

    def reasons_to_forbid(self) -> list[str]:
        return [f"is past the last row of {self.sequence.name}"] if self.sequence else []

    def explain_no_choice(self, batch: Arrays, row: int, where: str) -> str:
        """Raises if an empty set leaves a row no choice. Otherwise it returns a longer `where`."""
        if (picked := self.sequence) is None:
            return where
        if not batch[picked.length.name][row]:
            raise InvalidValueError(
                f"{picked.name} is empty, and no other choice is allowed{where}. End the episode "
                "there, or give the action a choice past --max_set_size, such as waiting"
            )
        return f"{where} in the rows that {picked.name} has"

    def check_serves(self, policy: str, trained: "Picking") -> None:
        """Refuses a stored policy whose choices would mean other rows here."""
        if not ((needed := trained.rows) and needed.is_sequence):
            return
        if not (
            self.rows and (self.rows.name, self.rows.capacity) == (needed.name, needed.capacity)
        ):
            raise ConfigError(
                f"The policy {policy} needs --pick_from={needed.name} and "
                f"--max_set_size={needed.capacity}, which give its choices their meaning."
            )


class FoundSets(NamedTuple):
    leaves: list[Leaf]  # the observation's, with the tables marked
    sequences: list[RowSet]
    tables: list[RowSet]
    picking: Picking


def find_sets(
    leaves: list[Leaf],
    sequences: list[RowSet],
    actions: list[Leaf],
    action_space: spaces.Space,
    options: SetOptions,
) -> FoundSets:
    """Marks the tables, and gives a `Sequence` that is picked from its capacity."""
    grids = [x.name for x in leaves if x.has_grid_shape and len(x.shape) == 2 and x.size]
    known, kind = [*(x.name for x in sequences), *grids], "Sequence or Box of 2 axes"
    picked = full_names("pick_from", filter(None, [options.pick_from]), known, kind)
    names = [*full_names("sets", options.sets, known, kind), *picked]
    leaves = [dataclasses.replace(leaf, is_table=leaf.name in names) for leaf in leaves]
    tables, picking = [RowSet.of_table(x) for x in leaves if x.is_table], Picking(actions)
    if not picked:
        return FoundSets(leaves, sequences, tables, picking)
    if picking.action is None:
        raise ConfigError(
            "--pick_from needs an action with exactly one Discrete, which starts at 0, or else "
            f"with exactly one array, but the action space is {action_space}."
        )
    choices, noun = picking.most_rows, "part" if picking.on_each_row else "choice"
    size = min(options.max_set_size or choices, choices)
    sequences = [
        dataclasses.replace(x, capacity=size, fills_action=size == choices)
        if x.name in picked
        else x
        for x in sequences
    ]
    [rows] = (each for each in (*sequences, *tables) if each.name in picked)
    if (count := rows.capacity or 0) > choices:
        raise ConfigError(
            f"--pick_from needs a {noun} for each row, but {rows.name} has {count:,} rows, and "
            f"{picking.action.name} has {choices:,} {noun}s."
        )
    return FoundSets(leaves, sequences, tables, Picking(actions, rows))
