"""Discounting by elapsed time: a step that takes `t` time units has the discount gamma^t.

This is the semi-Markov decision process of Bradtke and Duff 1994, with a step's reward counted at
the step's start. Without a clock, every step takes one unit.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from keras_a3c.envs.info import checked_numbers
from keras_a3c.envs.spaces.validation import InvalidValueError
from keras_a3c.errors import nearest
from keras_a3c.settings.resolved import ResolvedConfig

Infos = Mapping[int, Mapping[Any, Any]]  # of one step of a batch, by row


class Clock(NamedTuple):
    """Measures steps in time units.

    Attributes:
        name: the number of `info` that says how long a step took. None if there is no clock.
        unit: the time for which gamma is the discount.
    """

    name: str | None = None
    unit: float = 1.0

    @classmethod
    def of(cls, config: ResolvedConfig) -> Self:
        return cls(config.elapsed, config.time_unit)

    def of_step(self, infos: Infos, playing: np.ndarray) -> np.ndarray:
        """Returns `[B]`: the time that the step took for each row, or 0 if it was not `playing`."""
        if self.name is None:
            return playing.astype(np.float32)
        return self.in_units(durations(self.name, infos, playing))

    def of_turn(self, infos: Infos, playing: np.ndarray, seats: int) -> np.ndarray:
        """Returns `[B]`: the time that a turn adds to each seat's latest move.

        A move lasts until its seat moves again, and a round of ordinary turns takes one unit.
        """
        elapsed = self.of_step(infos, playing)
        return elapsed.reshape(-1, seats).mean(axis=1).repeat(seats) if self.name else elapsed

    def of_log(self, info: Mapping[str, np.ndarray], count: int) -> np.ndarray:
        """Returns the time that each of a log's `count` steps took."""
        return self.in_units(info[self.name]) if self.name else np.ones(count, np.float32)

    def in_units(self, elapsed: np.ndarray) -> np.ndarray:
        return np.asarray(elapsed / self.unit, np.float32)


def durations(name: str, infos: Infos, playing: np.ndarray) -> np.ndarray:
    """Returns `info[name]` for each row that was `playing`, and 0 for the others."""
    found = np.zeros(len(playing))
    for row in playing.nonzero()[0].tolist():
        found[row] = _duration(name, infos.get(row, {}))
    return found


def _duration(name: str, info: Mapping[Any, Any]) -> float:
    value: Any = info.get(name)
    if type(value) in (int, float) and 0 <= value < math.inf:  # the usual case
        return float(value)
    if (value := (numbers := checked_numbers(info, [name])).get(name)) is None:
        known = ", ".join(map(repr, numbers)) or "no numbers"
        hint = nearest(name, numbers).strip()
        raise InvalidValueError(
            f"--elapsed={name} needs info[{name!r}] from every step, but one had {known:.200}"
            + (f" ({hint})" if hint else "")
        )
    if value < 0:
        raise InvalidValueError(f"info[{name!r}] is {value:g}, but a step cannot take less than 0")
    return value
