"""Describes for the user how the model interprets an environment's observation and action."""

from gymnasium import spaces

from keras_a3c.envs.preprocessing import Preprocessor
from keras_a3c.envs.spaces import Leaf

# If half the range of a Box action is this large, its bounds are likely to be placeholders.
_WIDE_RADIUS = 10


def describe_reading(preprocessor: Preprocessor, built_in_torso: bool) -> dict[str, str]:
    """Returns a phrase for each leaf of the observation and action, by its name in the export."""
    reading, model = {}, preprocessor.spaces
    for leaf in model.inputs:
        first, *others = sources = preprocessor.sources[leaf.name]
        name = (
            f"{first.name} to {sources[-1].name} ({len(sources)} entries)" if others else first.name
        )
        reading[name] = _describe_input(leaf) if built_in_torso else f"{leaf.shape}, for your torso"
        if preprocessor.reducer is not None:
            reading[name] += f", made grey and resized from {_dimensions(first.shape)}"
    reading |= {leaf.name: "a mask of the allowed actions" for leaf in model.masks}
    return reading | {leaf.name: _describe_action(leaf) for leaf in model.actions}


def _describe_input(leaf: Leaf) -> str:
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
