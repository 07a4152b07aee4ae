"""Checks the values that an environment returns.

A value that would be misread raises `InvalidValueError`, and a lesser fault adds a warning. The
checks run at every step, so each tests for the usual case first, and only then builds a message.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from keras_a3c.envs.spaces.leaves import MASK_KEY, Leaf, Path, follow, subscripted

FLOAT32_MAX = float(np.finfo(np.float32).max)

# Messages by topic, so that a warning is shown once however often its cause recurs.
Warnings = dict[str, str]


class InvalidValueError(ValueError):
    """A value that is not finite, or does not fit its space. Trying again would not help.

    Attributes:
        rows_needed: if the fault is only that a set has more rows than `max_set_size`, how many.
    """

    rows_needed: int | None = None

    def with_message(self, message: str) -> "InvalidValueError":
        error = InvalidValueError(message)
        error.rows_needed = self.rows_needed
        return error


class OutsideSpaceError(InvalidValueError):
    """A well-formed value that its Discrete space does not have, or its dtype cannot hold."""


class LeafChecker:
    """Checks the shape, dtype and bounds of batches `[B, ...]` of one leaf."""

    def __init__(self, leaf: Leaf) -> None:
        self.leaf = leaf
        if isinstance(leaf.space, spaces.Box):
            low, high = leaf.space.low, leaf.space.high
        else:
            counts, start = leaf.choices()
            low, high = start.reshape(leaf.shape), (start + counts - 1).reshape(leaf.shape)
        self._set_bounds(low, high)

    def check(self, values: Sequence[Any] | np.ndarray, warnings: Warnings) -> np.ndarray:
        """Returns `values` as a new array of the leaf's dtype, or raises `InvalidValueError`.

        The first value outside a Box's bounds adds a warning, and the bounds are then ignored.
        """
        leaf, array = self.leaf, self._cast(values)
        # For a small array, counting is several times quicker than `all`.
        if self._inside is None or np.count_nonzero(inside := self._inside(array)) == array.size:
            return array
        if not (finite := np.abs(array) <= np.float64(FLOAT32_MAX)).all():
            raise InvalidValueError(f"{leaf.name} is not finite ({array[~finite][0]})")
        _, *index = where = np.argwhere(~inside)[0].tolist()
        value = array[tuple(where)]
        fault = f"{leaf.name}{index or ''} is {value:g}, outside {_space_text(leaf.space)}"
        if leaf.is_categorical:
            raise OutsideSpaceError(fault)
        warnings[f"bounds of {leaf.name}"] = f"{fault}. It is used as it is."
        self._set_bounds(np.array(-np.inf), np.array(np.inf))
        return array

    def _set_bounds(self, low: np.ndarray, high: np.ndarray) -> None:
        """Sets `_inside`, which is None if every value of the dtype is within the bounds."""
        dtype = self.leaf.dtype
        if dtype.kind == "f":  # finite bounds also keep out NaN and infinity
            limit = min(FLOAT32_MAX, float(np.finfo(dtype).max))
            low, high = (np.clip(bound, -limit, limit).astype(dtype) for bound in (low, high))
        self._inside: Any = lambda array: (low <= array) & (array <= high)
        if dtype.kind != "f":
            lowest = 0 if dtype.kind == "b" else np.iinfo(dtype).min
            highest = 1 if dtype.kind == "b" else np.iinfo(dtype).max
            if np.all(low <= lowest) and np.all(high >= highest):
                self._inside = None

    def _cast(self, values: Sequence[Any] | np.ndarray) -> np.ndarray:
        leaf = self.leaf
        try:
            found = unboxed(np.array(values))
        except ValueError:
            shapes = (np.shape(value) for value in values if np.shape(value) != leaf.shape)
            shape = next(shapes, "uneven")
            raise InvalidValueError(f"{leaf.name} has shape {shape}, not {leaf.shape}") from None
        if found.dtype.kind not in "biuf":
            raise InvalidValueError(
                f"{leaf.name} is {np.asarray(values[0]).tolist()!r:.80}, which does not fit "
                f"{_space_text(leaf.space)}"
            )
        if found.shape[1:] != leaf.shape:
            raise InvalidValueError(f"{leaf.name} has shape {found.shape[1:]}, not {leaf.shape}")
        if found.dtype == leaf.dtype:
            return found
        with np.errstate(all="ignore"):
            array = found.astype(leaf.dtype)
        if leaf.dtype.kind != "f" and (changed := array != found).any():
            remedy = "Return whole numbers in its range, or declare a float32 Box"
            if leaf.name == MASK_KEY:
                remedy = "A mask holds true or 1 for what is allowed, and false or 0 for the rest"
            raise OutsideSpaceError(
                f"{leaf.name} holds {found[changed][0]:g}, which {leaf.dtype} would turn into "
                f"{array[changed][0]}. {remedy}"
            )
        return array


def part_of(observation: Any, path: Path) -> Any:
    """Returns the part that `path` leads to, or raises `InvalidValueError`."""
    try:
        return follow(path, observation)
    except (LookupError, TypeError):
        raise InvalidValueError(
            f"{subscripted('observation', path)} is in the observation space, but not in "
            f"{observation!r:.200}"
        ) from None


def unboxed(array: np.ndarray) -> np.ndarray:
    """Converts an array of Python objects, such as a row of a pandas table, to a numeric dtype."""
    return np.array(array.tolist()) if array.dtype.kind == "O" else array


def flat_mask(mask: Any, action_space: spaces.Space | None = None) -> np.ndarray:
    """Flattens an action mask, which may be nested as the action is, or be a sequence of parts.

    Where a nested mask has no entry for a part of the action, or None, every choice is allowed.
    """
    if isinstance(action_space, spaces.Dict) and isinstance(mask, Mapping):
        if unknown := mask.keys() - action_space.keys():
            raise InvalidValueError(f"{MASK_KEY} has {unknown.pop()!r}, which the action has not")
        return np.concatenate(
            [_mask_of_part(mask.get(key), part) for key, part in action_space.items()]
        )
    if not isinstance(mask, tuple | list) or not mask or np.isscalar(mask[0]):
        return np.array(mask).ravel()
    if isinstance(action_space, spaces.Tuple) and len(mask) == len(action_space):
        return np.concatenate(list(map(_mask_of_part, mask, action_space)))
    return np.concatenate([flat_mask(part) for part in mask])


def _mask_of_part(mask: Any, part: spaces.Space) -> np.ndarray:
    if mask is not None:
        return flat_mask(mask, part)
    if isinstance(part, spaces.Dict | spaces.Tuple):
        return flat_mask({} if isinstance(part, spaces.Dict) else [None] * len(part), part)
    is_maskable = isinstance(part, spaces.Discrete | spaces.MultiDiscrete)
    return np.ones(spaces.flatdim(part) if is_maskable else 0, bool)


def checked_reward(reward: Any) -> float:
    """Returns a reward as a float. It has to be one number that is finite in float32."""
    try:
        value = float(reward.item() if isinstance(reward, np.ndarray) else reward)
    except (TypeError, ValueError, OverflowError):
        raise InvalidValueError(f"reward is {reward!r:.80}, and not one number") from None
    if not abs(value) <= FLOAT32_MAX:
        raise InvalidValueError(f"reward is not finite ({value})")
    return value


def checked_rows(name: str, values: Any, size: int) -> np.ndarray:
    """Returns a `VectorEnv`'s rewards or flags as an array `[size]`."""
    array = unboxed(np.asarray(values))
    if array.size != size or array.dtype.kind not in "biuf":
        raise InvalidValueError(
            f"{name} is {values!r:.80}, and not one value for each of {size} rows"
        )
    return array.ravel()


def checked_flag(name: str, flag: Any, warnings: Warnings) -> bool:
    """Returns `terminated` or `truncated` as a bool, and warns of a value other than 0 or 1."""
    if isinstance(flag, bool | np.bool_):
        return bool(flag)
    if flag is not None and (np.size(flag) != 1 or np.asarray(flag).dtype.kind not in "biuf"):
        raise InvalidValueError(f"{name} is {flag!r:.80}, and not True or False")
    if flag not in (0, 1):
        warnings[name] = f"{name} is {flag!r}, which is read as {bool(flag)}. Return True or False."
    return bool(flag)


def undeclared_entries(space: spaces.Space, value: Any, name: str = "observation") -> list[str]:
    """Returns the parts of a Dict or Tuple observation that its space does not have."""
    parts: dict[Any, spaces.Space]
    if isinstance(space, spaces.Dict) and isinstance(value, dict):
        parts, found = dict(space.items()), value
    elif isinstance(space, spaces.Tuple) and isinstance(value, tuple | list):
        parts, found = dict(enumerate(space)), dict(enumerate(value))
    else:
        return []
    return [
        entry
        for key, part in found.items()
        for entry in (
            undeclared_entries(parts[key], part, f"{name}[{key!r}]")
            if key in parts
            else [f"{name}[{key!r}]"]
        )
    ]


def _space_text(space: spaces.Space) -> str:
    text = " ".join(str(space).split())
    return text if len(text) < 120 else f"the bounds of its {type(space).__name__}"
