"""A run's scores and diagnostics in a bounded number of stretches, for its verdict."""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence

from keras_a3c.envs.batch import Episode

_MOST_STRETCHES = 200
_FIRST_EPISODES = 16


@dataclasses.dataclass
class Tally:
    """The count, mean, spread and maximum of some numbers."""

    count: int = 0
    mean: float = math.nan
    squares: float = 0.0  # of the distances from the mean
    highest: float = -math.inf

    @classmethod
    def of(cls, values: Iterable[float]) -> "Tally":
        return sum((cls(1, value, 0.0, value) for value in values), cls())

    def __add__(self, other: "Tally") -> "Tally":
        if not (self.count and other.count):
            return self if self.count else other
        count, shift = self.count + other.count, other.mean - self.mean
        squares = self.squares + other.squares + shift**2 * self.count * other.count / count
        mean = self.mean + shift * other.count / count
        return Tally(count, mean, squares, max(self.highest, other.highest))

    @property
    def std(self) -> float:
        return math.sqrt(self.squares / max(1, self.count - 1))


class Digest:
    """Holds `score`, `truncated`, `entropy` and `explained_variance` since training last began."""

    def __init__(self, first_step: int) -> None:
        self.first_step = first_step
        self._stretches: list[dict[str, Tally]] = [{}]
        self.first_scores = Tally()
        self._width = 1  # in steps

    def add_update(self, metrics: Mapping[str, float]) -> None:
        for name in ("entropy", "explained_variance"):
            if math.isfinite(value := metrics.get(name, math.nan)):
                _add(self._stretches[-1], name, Tally.of([value]))

    def add_episodes(self, step: int, episodes: Sequence[Episode]) -> None:
        while step - self.first_step >= self._width * _MOST_STRETCHES:
            pairs = (self._stretches[i : i + 2] for i in range(0, len(self._stretches), 2))
            self._stretches, self._width = [_merged(pair) for pair in pairs], 2 * self._width
        while len(self._stretches) <= (step - self.first_step) // self._width:
            self._stretches.append({})
        if self.first_scores.count < _FIRST_EPISODES:
            self.first_scores += Tally.of(e.score for e in episodes)
        _add(self._stretches[-1], "score", Tally.of(e.score for e in episodes))
        _add(self._stretches[-1], "truncated", Tally.of(float(e.truncated) for e in episodes))

    def over(self, name: str, start: float, end: float) -> Tally:
        """Returns a figure between two shares of the steps, each from 0 to 1."""
        count = len(self._stretches)
        return _merged(self._stretches[round(start * count) : round(end * count)]).get(
            name, Tally()
        )


def _add(stretch: dict[str, Tally], name: str, tally: Tally) -> None:
    stretch[name] = stretch.get(name, Tally()) + tally


def _merged(stretches: Sequence[dict[str, Tally]]) -> dict[str, Tally]:
    merged: dict[str, Tally] = {}
    for stretch in stretches:
        for name, tally in stretch.items():
            _add(merged, name, tally)
    return merged
