"""Averages what runners and updates report, between one set of statistics and the next."""

import collections
import contextlib
import math
import statistics
import time
from collections.abc import Iterator, Mapping

from keras_a3c.envs.batch import Episode

_RECENT_EPISODES = 20
_GROUPS = {
    "score": "episode",
    "length": "episode",
    "steps_per_second": "speed",
    "restarts": "speed",
}


def tensorboard_tag(name: str) -> str:
    """Any name that is not the trainer's own is one of the algorithm's metrics."""
    if "/" in name:
        return name
    return f"{_GROUPS.get(name, 'loss' if name.endswith('loss') else 'update')}/{name}"


class Metrics:
    def __init__(self, step: int) -> None:
        self._sums: dict[str, list[float]] = collections.defaultdict(lambda: [0.0, 0])
        self._recent: collections.deque[float] = collections.deque(maxlen=_RECENT_EPISODES)
        self._since = (step, time.monotonic())
        self._window_seconds: dict[str, collections.Counter[str]] = _no_seconds()
        self._total_seconds = _no_seconds()

    def add(self, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            if math.isfinite(value):
                entry = self._sums[name]
                entry[0] += value
                entry[1] += 1

    def add_episode(self, episode: Episode) -> None:
        self._recent.append(episode.score)
        self.add({"score": episode.score, "length": episode.length})
        self.add({f"info/{key}": value for key, value in episode.info.items()})

    def add_seconds(self, who: str, seconds: Mapping[str, float]) -> None:
        self._window_seconds[who].update(seconds)
        self._total_seconds[who].update(seconds)

    @contextlib.contextmanager
    def timing(self, what: str) -> Iterator[None]:
        """Counts the block as the trainer's time."""
        started = time.perf_counter()
        yield
        self.add_seconds("trainer", {what: time.perf_counter() - started})

    def progress_note(self) -> str:
        score = self.recent_score()
        return "no score yet" if score is None else f"score {score:.4g}"

    def recent_score(self) -> float | None:
        return statistics.fmean(self._recent) if self._recent else None

    def take(self, step: int) -> dict[str, float]:
        """Returns the means since the last call."""
        now, (last_step, last_time) = time.monotonic(), self._since
        means = {name: total / count for name, (total, count) in self._sums.items()}
        means["steps_per_second"] = (step - last_step) / (now - last_time)
        for who, seconds in self._window_seconds.items():
            means |= {f"time/{who}_{what}": share for what, share in _shares(seconds).items()}
        self._sums.clear()
        self._since, self._window_seconds = (step, now), _no_seconds()
        return means

    def time_summary(self) -> str:
        """Says where the time went since `train` was called."""
        return "; ".join(
            f"{who}: "
            + ", ".join(
                f"{share:.0%} {what}" for what, share in _shares(seconds).items() if share >= 0.005
            )
            for who, seconds in self._total_seconds.items()
            if seconds
        )


def _no_seconds() -> dict[str, collections.Counter[str]]:
    return {"runner": collections.Counter(), "trainer": collections.Counter()}


def _shares(seconds: collections.Counter[str]) -> dict[str, float]:
    return {what: part / (seconds.total() or 1) for what, part in seconds.items()}
