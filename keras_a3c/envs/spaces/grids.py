"""Grids: small Boxes of cells, whose whole numbers are codes rather than magnitudes."""

from collections.abc import Collection, Iterable

import numpy as np

from keras_a3c.envs.spaces.leaves import Leaf, full_names
from keras_a3c.errors import ConfigError

MAX_PLANES = 16  # for each of a cell's numbers


def looks_like_grid(leaf: Leaf) -> bool:
    """Whether it has a board's size, and bounds that suggest a few codes, or planes from 0 to 1."""
    if not (leaf.looks_like_board and leaf.is_bounded_box) or leaf.looks_like_picture:
        return False
    low, high = cell_bounds(leaf)
    has_planes = len(leaf.shape) == 3
    if leaf.dtype.kind == "f":
        return has_planes and (low, high) == (0, 1)
    # Bytes that are too few for a picture declare 255 only as a placeholder, as MiniGrid's do.
    return high - low < MAX_PLANES or (has_planes and (low, high) == (0, 255))


def grid_names(given: Collection[str], inputs: Iterable[Leaf]) -> list[str]:
    """Returns the names of the inputs that a value of `--grids` stands for."""
    boxes = {leaf.name: leaf for leaf in inputs if leaf.has_grid_shape}
    names = full_names("grids", given, boxes, "Box of 2 or 3 axes")
    for name in (name for name in names if not boxes[name].is_bounded_box):
        raise ConfigError(f"--grids={name}: a grid needs finite bounds, by which it is scaled.")
    return names


def cell_bounds(leaf: Leaf) -> tuple[float, float]:
    return float(np.min(leaf.space.low)), float(np.max(leaf.space.high))


def value_count(leaf: Leaf) -> int:
    """Returns how many codes a number of the grid can be. A float or a bit has none."""
    low, high = cell_bounds(leaf)
    return int(high - low) + 1 if leaf.dtype.kind != "f" and high - low > 1 else 0


def planes_shape(leaf: Leaf) -> tuple[int, int, int]:
    """Returns the height, the width and the number of planes that the model reads."""
    height, width, numbers = leaf.image_shape
    return height, width, numbers * min(value_count(leaf) or 1, MAX_PLANES)
