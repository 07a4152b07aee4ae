"""Averages what runners and updates report, between one set of statistics and the next."""

import collections
import contextlib
import math
import statistics
import time
from collections.abc import Iterator, Mapping

from keras_a3c.envs.info import Means
from keras_a3c.runtime.report import Report

_RECENT = 20  # episodes or trajectories, in the progress line
_GROUPS = {
    "score": "episode",
    "length": "episode",
    "reward_per_step": "episode",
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
        # The environment's own names are kept apart, so that a flood of them cannot crowd ours out.
        self._means, self._info_means, self._step_info_means = Means(), Means(), Means()
        self._recent_rewards: collections.deque[float] = collections.deque(maxlen=_RECENT)
        self.recent_scores: collections.deque[float] = collections.deque(maxlen=_RECENT)
        self.latest_evaluation: float | None = None
        self._since = (step, time.monotonic())
        self._window_seconds: dict[str, collections.Counter[str]] = _no_seconds()
        self._total_seconds = _no_seconds()

    def add(self, values: Mapping[str, float]) -> None:
        self._means.add({name: value for name, value in values.items() if math.isfinite(value)})

    def add_report(self, report: Report) -> None:
        for episode in report.episodes:
            self.recent_scores.append(episode.score)
            self._means.add({"score": episode.score, "length": episode.length})
            self._info_means.add({f"info/{key}": value for key, value in episode.info.items()})
        self._recent_rewards.append(report.reward_per_step)
        self._means.add({"reward_per_step": report.reward_per_step})
        self._step_info_means.merge(report.info_means)
        self.add_seconds("runner", report.seconds)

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
        note = "starting"
        if self.recent_scores:
            note = f"score {statistics.fmean(self.recent_scores):.4g}"
        elif self._recent_rewards:
            reward = statistics.fmean(self._recent_rewards)
            note = f"no episode has ended, reward per step {reward:.4g}"
        if self.latest_evaluation is not None:
            note += f", evaluation {self.latest_evaluation:.4g}"
        return note

    def take(self, step: int) -> dict[str, float]:
        """Returns the means since the last call."""
        now, (last_step, last_time) = time.monotonic(), self._since
        means = self._means.result() | self._info_means.result()
        means |= {f"step_info/{key}": mean for key, mean in self._step_info_means.result().items()}
        means["steps_per_second"] = (step - last_step) / (now - last_time)
        for who, seconds in self._window_seconds.items():
            means |= {f"time/{who}_{what}": share for what, share in _shares(seconds).items()}
        self._means, self._info_means, self._step_info_means = Means(), Means(), Means()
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
