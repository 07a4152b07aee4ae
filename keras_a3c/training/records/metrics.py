"""Averages what runners and updates report, over each `stats_interval`."""

import collections
import contextlib
import math
import statistics
import time
from collections.abc import Iterator, Mapping

from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.envs.info import SUCCESS_NAMES, Means
from keras_a3c.runtime.report import Report

_RECENT = 20  # how many of the latest episodes or trajectories the progress line averages
_TAG_GROUPS = {
    "score": "episode",
    "length": "episode",
    "reward_per_step": "episode",
    "steps_per_second": "speed",
    "restarts": "speed",
}


def tensorboard_tag(name: str) -> str:
    """Returns `group/name`. An algorithm's metrics are grouped under `loss` or `update`."""
    if "/" in name:
        return name
    return f"{_TAG_GROUPS.get(name, 'loss' if name.endswith('loss') else 'update')}/{name}"


class Metrics:
    """Accumulates the current interval's means, and how runners and the trainer spend time."""

    def __init__(self, step: int) -> None:
        # `Means` holds a limited number of names. The keys of `info` are kept apart, so that an
        # environment with very many cannot crowd out the trainer's own metrics.
        self._means, self._info_means, self._step_info_means = Means(), Means(), Means()
        self._recent_rewards: collections.deque[float] = collections.deque(maxlen=_RECENT)
        self.recent_scores: collections.deque[float] = collections.deque(maxlen=_RECENT)
        self._recent_episodes: collections.deque[Episode] = collections.deque(maxlen=_RECENT)
        self._recent_successes: collections.deque[float] = collections.deque(maxlen=_RECENT)
        self.latest_evaluation: float | None = None
        self._interval_start = (step, time.monotonic())
        self._interval_seconds: dict[str, collections.Counter[str]] = _zero_seconds()
        self._total_seconds = _zero_seconds()

    def add(self, values: Mapping[str, float]) -> None:
        self._means.add({name: value for name, value in values.items() if math.isfinite(value)})

    def add_report(self, report: Report) -> None:
        self._recent_episodes.extend(report.episodes)
        for episode in report.episodes:
            self.recent_scores.append(episode.score)
            successes = [episode.info[name] for name in SUCCESS_NAMES if name in episode.info]
            self._recent_successes.extend(successes[:1])
            self._means.add({"score": episode.score, "length": episode.length})
            self._info_means.add({f"info/{key}": value for key, value in episode.info.items()})
        self._recent_rewards.append(report.reward_per_step)
        self._means.add({"reward_per_step": report.reward_per_step})
        self._step_info_means.merge(report.info_means)
        self._add_seconds("runner", report.seconds)

    def episode_length(self) -> float:
        """Returns the mean length of the latest episodes, or 0 if none has ended."""
        return statistics.fmean([each.length for each in self._recent_episodes] or [0])

    def _add_seconds(self, role: str, seconds: Mapping[str, float]) -> None:
        self._interval_seconds[role].update(seconds)
        self._total_seconds[role].update(seconds)

    @contextlib.contextmanager
    def timing(self, activity: str) -> Iterator[None]:
        """Adds the block's duration to the trainer's time for `activity`."""
        started = time.perf_counter()
        yield
        self._add_seconds("trainer", {activity: time.perf_counter() - started})

    def progress_note(self, *, hides_scores: bool = False) -> str:
        """Returns the recent scores, as text for the progress line."""
        note = "starting"
        if hides_scores:
            note = ""
        elif self.recent_scores:
            length = self.episode_length()
            terminated = statistics.fmean(not each.truncated for each in self._recent_episodes)
            note = f"score {statistics.fmean(self.recent_scores):.4g}, length {length:,.0f}"
            note += f", {terminated:.0%} terminate"
        elif self._recent_rewards:
            reward = statistics.fmean(self._recent_rewards)
            note = f"no episode has ended, reward per step {reward:.4g}"
        if self._recent_successes:
            note += f", success {statistics.fmean(self._recent_successes):.0%}"
        if self.latest_evaluation is not None:
            note += f", evaluation {self.latest_evaluation:.4g}"
        return note.removeprefix(", ")

    def end_interval(self, step: int) -> dict[str, float]:
        """Returns the means of the interval that ends at `step`, and starts the next interval."""
        now, (last_step, last_time) = time.monotonic(), self._interval_start
        means = self._means.result() | self._info_means.result()
        means |= {f"step_info/{key}": mean for key, mean in self._step_info_means.result().items()}
        means["steps_per_second"] = (step - last_step) / (now - last_time)
        for role, seconds in self._interval_seconds.items():
            means |= {f"time/{role}_{name}": share for name, share in _shares(seconds).items()}
        self._means, self._info_means, self._step_info_means = Means(), Means(), Means()
        self._interval_start, self._interval_seconds = (step, now), _zero_seconds()
        return means

    def time_summary(self) -> str:
        """Returns each activity's share of the time since `train` was called, as text."""
        summaries = []
        for role, seconds in self._total_seconds.items():
            shares = _shares(seconds).items()
            if shown := [f"{share:.0%} {name}" for name, share in shares if share >= 0.005]:
                summaries.append(f"{role}: {', '.join(shown)}")
        return "; ".join(summaries)


def _zero_seconds() -> dict[str, collections.Counter[str]]:
    return {"runner": collections.Counter(), "trainer": collections.Counter()}


def _shares(seconds: collections.Counter[str]) -> dict[str, float]:
    return {activity: part / (seconds.total() or 1) for activity, part in seconds.items()}
