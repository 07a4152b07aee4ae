"""Describes for the user how the model interprets an environment's observation and action."""

from collections.abc import Mapping

from gymnasium import spaces

from keras_a3c.console import counted
from keras_a3c.envs.spaces.grids import value_count
from keras_a3c.envs.spaces.leaves import Leaf
from keras_a3c.envs.spaces.preprocessing import Preprocessor
from keras_a3c.envs.spaces.sets.advice import describe_picking, describe_sets, table_hint

# If half the range of a Box action is this large, its bounds are likely to be placeholders.
_WIDE_RADIUS = 10


def describe_reading(
    preprocessor: Preprocessor, built_in_torso: bool, set_sizes: Mapping[str, tuple[int, int]] = {}
) -> dict[str, str]:
    """Returns a phrase for each leaf of the observation and action, by its name in the export.

    Args:
        set_sizes: the fewest and the most rows that each `Sequence` had in random play.
    """
    model = preprocessor.spaces
    reading = describe_sets(model.sets, model.picking, set_sizes)
    for leaf in model.plain_inputs:
        first, *others = sources = preprocessor.sources.get(leaf.name, [leaf])
        name = (
            f"{first.name} to {sources[-1].name} ({len(sources)} entries)" if others else first.name
        )
        reading[name] = f"{leaf.shape}, for your torso"
        if built_in_torso:
            reading[name] = _describe_input(leaf) + table_hint(leaf, model.picking)
        if preprocessor.reducer is not None and leaf.is_image:
            reading[name] += f", made grey and resized from {_dimensions(first.shape)}"
        reading[name] += ", for the critic alone" * (leaf.name in model.privileged)
    for each in (each for each in model.sets if each.name in model.privileged):
        reading[each.name] += ", for the critic alone"
    reading |= {leaf.name: "a mask of the allowed actions" for leaf in model.masks}
    return reading | {
        leaf.name: _describe_action(leaf) + describe_picking(leaf, model.picking)
        for leaf in model.actions
    }


def _describe_input(leaf: Leaf) -> str:
    if leaf.is_image and not leaf.has_picture_shape:
        height, width, planes = leaf.image_shape
        return f"a {height}x{width} grid with {counted(planes, 'plane')}"
    if leaf.is_image:
        height, width, channels = leaf.image_shape
        hint = "" if leaf.dtype.kind == "u" else " (--images=none reads it as a vector)"
        return f"a {height}x{width} picture with {counted(channels, 'channel')}{hint}"
    if leaf.is_grid:
        height, width, numbers = leaf.image_shape
        cell = counted(numbers, "code" if value_count(leaf) else "number")
        return f"a {height}x{width} grid with {cell} in a cell (--grids=none reads it as a vector)"
    if leaf.is_categorical:
        return f"{_describe_choices(leaf)}, one-hot"
    vector = f"a vector of {counted(leaf.size, 'number')}"
    if leaf.has_picture_shape:
        return f"{vector} (--images={leaf.name} reads its {_dimensions(leaf.shape)} as a picture)"
    return vector


def _describe_action(leaf: Leaf) -> str:
    if not isinstance(leaf.space, spaces.Box):
        return _describe_choices(leaf)
    numbers = counted(
        leaf.size, "continuous number" if leaf.dtype.kind == "f" else "rounded number"
    )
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


def _dimensions(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))
