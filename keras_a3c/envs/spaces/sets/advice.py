"""What a run and `check` tell the user about sets, and about tables that may be sets."""

from collections.abc import Mapping, Sequence

import numpy as np

from keras_a3c.console import counted
from keras_a3c.envs.spaces.leaves import Arrays, Leaf
from keras_a3c.envs.spaces.sets.picking import Picking
from keras_a3c.envs.spaces.sets.rows import RowSet
from keras_a3c.envs.spaces.validation import Warnings

_MIN_ROWS = 3  # in a Box that looks like a table of things
_MAX_OTHER_CHOICES = 3  # beside one for each row, in an action that looks as if it picks a row

Sizes = Mapping[str, tuple[int, int]]  # the fewest and the most rows that each `Sequence` had


def widened(sizes: Sizes, sequences: Sequence[RowSet], batch: Arrays, rows: np.ndarray) -> Sizes:
    """Returns `sizes`, with the sets in those rows of a batch taken into account."""
    seen = {x.name: [*sizes.get(x.name, ()), *batch[x.length.name][rows]] for x in sequences}
    return {name: (int(min(lengths)), int(max(lengths))) for name, lengths in seen.items()}


def describe_sets(sets: Sequence[RowSet], picking: Picking, sizes: Sizes) -> dict[str, str]:
    readings = {}
    for each in sets:
        rows, seen = counted(each.capacity or 0, "row"), sizes.get(each.name)
        text = f"a set of {'up to ' * each.is_sequence}{rows} of {counted(each.row_size, 'number')}"
        if seen:
            text += ", which had {:,} to {:,} in random play".format(*seen)
        if _may_be_picked_from(picking, seen[1] if seen else each.capacity, each.is_sequence):
            text += f" (if choice i means row i, pass --pick_from={each.name})"
        readings[each.name] = text
    return readings


def describe_picking(action: Leaf, picking: Picking) -> str:
    """Returns the words that follow the description of a leaf of the action."""
    if not (rows := picking.rows) or action is not picking.action:
        return ""
    is_whole = rows.capacity == picking.most_rows
    which = "which are" if is_whole else f"the first {rows.capacity:,}"
    if picking.on_each_row:
        which = "whose parts answer" if is_whole else f"whose first {rows.capacity:,} parts answer"
    return f", {which} the rows of {rows.name}"


def table_hint(leaf: Leaf, picking: Picking) -> str:
    """Suggests reading a Box as a set, if it has several rows that have the same bounds."""
    if (
        leaf.is_image
        or not leaf.has_grid_shape
        or len(leaf.shape) != 2
        or leaf.shape[0] < _MIN_ROWS
    ):
        return ""
    if any((bound != bound[0]).any() for bound in (leaf.space.low, leaf.space.high)):
        return ""
    hint = f"if its {leaf.shape[0]:,} rows are things in no order, pass --sets={leaf.name}"
    if _may_be_picked_from(picking, leaf.shape[0], is_sequence=False):
        hint += f", and if choice i means row i, --pick_from={leaf.name}"
    return f" ({hint})"


def failure_hint(sequences: Sequence[RowSet], picking: Picking) -> str:
    """Returns a sentence for a failure in random play, which may have chosen an absent row."""
    if not (sequences and picking.action) or picking.rows or picking.on_each_row:
        return ""
    return f". If choice i means row i of {(name := sequences[0].name)}, pass --pick_from={name}"


def order_warnings(sets: Sequence[RowSet], picking: Picking, sizes: Sizes) -> Warnings:
    for each in sets if picking.on_each_row and not picking.rows else ():
        most = sizes[each.name][1] if each.is_sequence else each.capacity or 0
        if most > 1 and (
            most == picking.most_rows or (each.is_sequence and most < picking.most_rows)
        ):
            return {
                "order of rows": f"The order of the rows of {each.name} is not seen, so the "
                "action's parts cannot answer them one by one. If part i belongs to row i, pass "
                f"--pick_from={each.name}."
            }
    return {}


def _may_be_picked_from(picking: Picking, rows: int | None, is_sequence: bool) -> bool:
    if picking.rows or picking.on_each_row or not picking.action:
        return False
    others = picking.most_rows - (rows or 0)
    return others >= 0 and (is_sequence or others <= _MAX_OTHER_CHOICES)
