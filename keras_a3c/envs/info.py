"""Reads the `info` that an environment returns."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

_LARGEST = 1e300  # so that sums stay finite
_MOST_NAMES = 1000


def lives_in(info: Mapping[Any, Any]) -> int:
    lives = info.get("lives")
    return int(lives) if isinstance(lives, (int, np.integer)) else 0


def numbers_in(info: Mapping[Any, Any], prefix: str = "") -> dict[str, float]:
    """Returns its finite numbers. Nested keys are joined by `/`."""
    found: dict[str, float] = {}
    for key, value in info.items():
        if isinstance(value, np.ndarray | np.generic) and value.size == 1:
            value = value.item()
        if isinstance(value, (float, int, numbers.Real)):  # the plain types first, for speed
            if -_LARGEST < value < _LARGEST:  # type: ignore[operator]
                found[f"{prefix}{key}"] = float(value)
        elif isinstance(value, Mapping):
            found |= numbers_in(value, f"{prefix}{key}/")
    return found


def by_row(infos: Mapping[Any, Any], size: int) -> list[dict[Any, Any]]:
    """Splits a `VectorEnv`'s `info`, in which `_key` says which rows have `key`."""
    rows: list[dict[Any, Any]] = [{} for _ in range(size)]
    for key, values in infos.items():
        if isinstance(key, str) and key.startswith("_") and key[1:] in infos:
            continue
        if isinstance(values, Mapping):
            values = by_row(values, size)
        elif not (isinstance(values, list | tuple) or np.ndim(values)) or len(values) != size:
            values = [values] * size  # it is of the whole batch
        for row in np.flatnonzero(infos.get(f"_{key}", np.ones(size))).tolist():
            rows[row][key] = values[row]
    return rows


class Means:
    """The mean of each name, over the dictionaries that had it. Names past a limit are dropped."""

    def __init__(self) -> None:
        self._sums: dict[str, list[float]] = {}

    def add(self, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            if entry := self._sums.get(name):
                entry[0] += value
                entry[1] += 1
            elif len(self._sums) < _MOST_NAMES:
                self._sums[name] = [value, 1]

    def merge(self, other: "Means") -> None:
        for name, (total, count) in other._sums.items():
            self.add({name: total})
            if name in self._sums:
                self._sums[name][1] += count - 1

    def result(self) -> dict[str, float]:
        return {name: total / count for name, (total, count) in self._sums.items()}
