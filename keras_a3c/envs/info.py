"""Reads the `info` that an environment returns."""

import math
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np


def lives_in(info: Mapping[Any, Any]) -> int:
    lives = info.get("lives")
    return int(lives) if isinstance(lives, int | np.integer) else 0


def numbers_in(info: Mapping[Any, Any], prefix: str = "") -> dict[str, float]:
    """Returns its finite numbers. Nested keys are joined by `/`."""
    found: dict[str, float] = {}
    for key, value in info.items():
        if isinstance(value, np.ndarray | np.generic) and value.size == 1:
            value = value.item()
        if isinstance(value, Mapping):
            found |= numbers_in(value, f"{prefix}{key}/")
        elif isinstance(value, numbers.Real) and math.isfinite(value):
            found[f"{prefix}{key}"] = float(value)
    return found
