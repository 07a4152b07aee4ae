"""Checks numbers from a rule or a log against a leaf's space, and gives them its form."""

import numpy as np
from gymnasium import spaces

from keras_a3c.envs.spaces.leaves import Leaf
from keras_a3c.envs.spaces.validation import FLOAT32_MAX

# A number may be past a bound by this share of the bound, as after being rounded for a table.
_ROUNDING = 1e-5


class MisfitError(ValueError):
    """A number does not fit its space. The message is the number and why, as "3, which is ..."."""

    def __init__(self, numbers: np.ndarray, row: int, column: int, reason: str) -> None:
        super().__init__(f"{numbers[row, column]:g}, which {reason}")
        self.row, self.column = row, column


def as_leaf(leaf: Leaf, numbers: np.ndarray, *, keeps_bounds: bool) -> np.ndarray:
    """Returns `[N, leaf.size]` as `[N, *leaf.shape]` of the leaf's dtype, or raises `MisfitError`.

    Args:
        keeps_bounds: whether a Box's bounds hold. They do for an action. An observation is used as
            it is, if its dtype can hold it.
    """
    low, high = _bounds(leaf, keeps_bounds)
    _require(numbers, np.abs(numbers) <= FLOAT32_MAX, "is not a finite number")
    if leaf.dtype.kind != "f":
        _require(numbers, numbers == np.round(numbers), "is not a whole number")
    slack = _ROUNDING if leaf.dtype.kind == "f" else 0.0
    with np.errstate(invalid="ignore", over="ignore"):
        inside = (numbers >= low - slack * np.abs(low)) & (numbers <= high + slack * np.abs(high))
    if not inside.all():
        column = int(np.argwhere(~inside)[0, 1])
        _require(numbers, inside, f"is outside the range from {low[column]:g} to {high[column]:g}")
    return np.asarray(np.clip(numbers, low, high), leaf.dtype).reshape(-1, *leaf.shape)


def _bounds(leaf: Leaf, keeps_bounds: bool) -> tuple[np.ndarray, np.ndarray]:
    if not isinstance(leaf.space, spaces.Box):
        counts, start = leaf.choices()
        return start, start + counts - 1
    if keeps_bounds or leaf.dtype.kind == "b":
        return leaf.space.low.ravel().astype(float), leaf.space.high.ravel().astype(float)
    limits = np.finfo(leaf.dtype) if leaf.dtype.kind == "f" else np.iinfo(leaf.dtype)
    return np.full(leaf.size, float(limits.min)), np.full(leaf.size, float(limits.max))


def _require(numbers: np.ndarray, holds: np.ndarray, reason: str) -> None:
    if not holds.all():
        row, column = np.argwhere(~holds)[0].tolist()
        raise MisfitError(numbers, row, column, reason)
