"""Describes for the user how the model interprets an environment's observation and action."""

from collections.abc import Mapping

from gymnasium import spaces

from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.leaves import Leaf
from keras_a3c.envs.spaces.preprocessing import Preprocessor
from keras_a3c.envs.spaces.sets import RowSet

# If half the range of a Box action is this large, its bounds are likely to be placeholders.
_WIDE_RADIUS = 10
_MIN_ROWS = 3  # in a Box that looks like a table of things
_MAX_OTHER_CHOICES = 3  # beside one for each row, in an action that looks as if it picks a row


def describe_reading(
    preprocessor: Preprocessor, built_in_torso: bool, set_sizes: Mapping[str, tuple[int, int]] = {}
) -> dict[str, str]:
    """Returns a phrase for each leaf of the observation and action, by its name in the export.

    Args:
        set_sizes: the fewest and the most rows that each `Sequence` had in random play.
    """
    model = preprocessor.spaces
    reading = {
        each.name: _describe_set(each, model, set_sizes.get(each.name)) for each in model.sets
    }
    for leaf in (leaf for leaf in model.inputs if not leaf.is_table):
        first, *others = sources = preprocessor.sources[leaf.name]
        name = (
            f"{first.name} to {sources[-1].name} ({len(sources)} entries)" if others else first.name
        )
        reading[name] = f"{leaf.shape}, for your torso"
        if built_in_torso:
            reading[name] = _describe_input(leaf) + _table_hint(leaf, model)
        if preprocessor.reducer is not None:
            reading[name] += f", made grey and resized from {_dimensions(first.shape)}"
    reading |= {leaf.name: "a mask of the allowed actions" for leaf in model.masks}
    reading |= {leaf.name: _describe_action(leaf) for leaf in model.actions}
    if (picked := model.picked) and (action := model.picking_action):
        is_whole = picked.capacity == model.most_rows_to_pick
        which = "which are" if is_whole else f"the first {picked.capacity:,}"
        if model.acts_on_each_row:
            which = (
                "whose parts answer"
                if is_whole
                else f"whose first {picked.capacity:,} parts answer"
            )
        reading[action.name] += f", {which} the rows of {picked.name}"
    return reading


def _describe_set(row_set: RowSet, model: EnvSpaces, sizes: tuple[int, int] | None) -> str:
    rows = _count(row_set.capacity or 0, "row")
    reading = (
        f"a set of {'up to ' * row_set.is_sequence}{rows} of {_count(row_set.row_size, 'number')}"
    )
    if sizes:
        reading += ", which had {:,} to {:,} in random play".format(*sizes)
    if _may_be_picked_from(model, sizes[1] if sizes else row_set.capacity, row_set.is_sequence):
        reading += f" (if choice i means row i, pass --pick_from={row_set.name})"
    return reading


def _table_hint(leaf: Leaf, model: EnvSpaces) -> str:
    """Suggests reading a Box as a set, if it has several rows that have the same bounds."""
    if leaf.is_image or not leaf.is_grid or len(leaf.shape) != 2 or leaf.shape[0] < _MIN_ROWS:
        return ""
    if any((bound != bound[0]).any() for bound in (leaf.space.low, leaf.space.high)):
        return ""
    hint = f"if its {leaf.shape[0]:,} rows are things in no order, pass --sets={leaf.name}"
    if _may_be_picked_from(model, leaf.shape[0], is_sequence=False):
        hint += f", and if choice i means row i, --pick_from={leaf.name}"
    return f" ({hint})"


def _may_be_picked_from(model: EnvSpaces, rows: int | None, is_sequence: bool) -> bool:
    if model.picked or model.acts_on_each_row or not (action := model.picking_action):
        return False
    others = action.space.n - (rows or 0)
    return bool(others >= 0 and (is_sequence or others <= _MAX_OTHER_CHOICES))


def _describe_input(leaf: Leaf) -> str:
    if leaf.is_image and not leaf.has_picture_shape:
        height, width, planes = leaf.image_shape
        return f"a {height}x{width} grid with {_count(planes, 'plane')}"
    if leaf.is_image:
        height, width, channels = leaf.image_shape
        hint = "" if leaf.dtype.kind == "u" else " (--images=none reads it as a vector)"
        return f"a {height}x{width} picture with {_count(channels, 'channel')}{hint}"
    if leaf.is_categorical:
        return f"{_describe_choices(leaf)}, one-hot"
    vector = f"a vector of {_count(leaf.size, 'number')}"
    if leaf.has_picture_shape:
        return f"{vector} (--images={leaf.name} reads its {_dimensions(leaf.shape)} as a picture)"
    return vector


def _describe_action(leaf: Leaf) -> str:
    if not isinstance(leaf.space, spaces.Box):
        return _describe_choices(leaf)
    numbers = _count(leaf.size, "continuous number" if leaf.dtype.kind == "f" else "rounded number")
    reading = f"{numbers}, from {leaf.space.low.min():g} to {leaf.space.high.max():g}"
    if (radius := leaf.centre_and_radius()[1].max(initial=0)) >= _WIDE_RADIUS:
        reading += (
            f" (exploration starts with steps of about {radius / 2:g}, so narrow the bounds if "
            "useful actions differ by far less)"
        )
    return reading


def _describe_choices(leaf: Leaf) -> str:
    counts = leaf.choices()[0]
    if len(counts) == 1:
        return f"one of {counts[0]:,} choices"
    return f"{len(counts):,} parts, with {counts.sum():,} choices in all"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _dimensions(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))
