"""Reads the `info` that an environment returns."""

import numbers
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from keras_a3c.envs.spaces.validation import FLOAT32_MAX, InvalidValueError

SUCCESS_NAMES = ("is_success", "success")  # what an episode's last `info` may call a success
_MAX_MAGNITUDE = 1e300  # larger numbers are dropped, so that sums stay finite
_MAX_NAMES = 1000
_ABSENT = object()


def lives_in(info: Mapping[Any, Any]) -> int:
    """Returns `info["lives"]`, as Atari gives it, or 0 if that is not a whole number."""
    lives = info.get("lives")
    return int(lives) if isinstance(lives, (int, np.integer)) else 0


def numbers_in(
    info: Mapping[Any, Any], prefix: str = "", *, only_finite: bool = True
) -> dict[str, float]:
    """Returns the numbers in an `info`, by name. Nested keys are joined by `/`."""
    found: dict[str, float] = {}
    for key, value in info.items():
        if isinstance(value, np.ndarray | np.generic) and value.size == 1:
            value = value.item()
        if isinstance(value, (float, int, numbers.Real)):  # the plain types first, for speed
            if -_MAX_MAGNITUDE < value < _MAX_MAGNITUDE or (  # type: ignore[operator]
                isinstance(value, float) and not only_finite
            ):
                found[f"{prefix}{key}"] = float(value)
        elif isinstance(value, Mapping):
            found |= numbers_in(value, f"{prefix}{key}/", only_finite=only_finite)
    return found


def checked_numbers(info: Mapping[Any, Any], used: Collection[str]) -> dict[str, float]:
    """Returns `numbers_in(info)`. A name in `used` may be absent, or else has to be finite."""
    found = numbers_in(info)
    for name in used:
        is_usable = abs(found.get(name, np.inf)) <= FLOAT32_MAX
        if not is_usable and (value := _look_up(info, name)) is not _ABSENT:
            raise InvalidValueError(f"info[{name!r}] is {value!r:.60}, and not a finite number")
    return found


def _look_up(info: Mapping[Any, Any], name: str) -> Any:
    """Returns an entry of `info`, or `_ABSENT`. In `name`, a `/` joins the keys of nested dicts."""
    key, _, rest = name.partition("/")
    if name not in info and isinstance(info.get(key), Mapping):
        return _look_up(info[key], rest)
    return info.get(name, _ABSENT)


def by_row(infos: Mapping[Any, Any], size: int) -> list[dict[Any, Any]]:
    """Splits a `VectorEnv`'s `info` by row. Its entry `_key` says which rows have `key`."""
    rows: list[dict[Any, Any]] = [{} for _ in range(size)]
    for key, values in infos.items():
        if isinstance(key, str) and key.startswith("_") and key[1:] in infos:
            continue
        if isinstance(values, Mapping):
            values = by_row(values, size)
        elif not (isinstance(values, list | tuple) or np.ndim(values)) or len(values) != size:
            values = [values] * size  # one value for the whole batch
        for row in np.flatnonzero(infos.get(f"_{key}", np.ones(size))).tolist():
            rows[row][key] = values[row]
    return rows


class Means:
    """Averages dictionaries of numbers: each name over the dictionaries that have it.

    Only the first `_MAX_NAMES` names are kept, in case an environment keeps inventing new ones.
    """

    def __init__(self) -> None:
        self._sums: dict[str, list[float]] = {}  # each name's total and count

    def add(self, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            if entry := self._sums.get(name):
                entry[0] += value
                entry[1] += 1
            elif len(self._sums) < _MAX_NAMES:
                self._sums[name] = [value, 1]

    def merge(self, other: "Means") -> None:
        for name, (total, count) in other._sums.items():
            self.add({name: total})
            if name in self._sums:
                self._sums[name][1] += count - 1

    def result(self) -> dict[str, float]:
        return {name: total / count for name, (total, count) in self._sums.items()}


def mean_numbers(infos: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """Returns the mean of each number, over those of `infos` that have it."""
    means = Means()
    for info in infos:
        means.add(info)
    return means.result()
