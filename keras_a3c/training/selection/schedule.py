"""Decides when a run starts an evaluation."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Literal

from keras_a3c.machine import available_cores
from keras_a3c.settings.resolved import ResolvedConfig

# Why an evaluation starts: the policy may be the best so far, or may reach `stop_at_score`.
Purpose = Literal["best", "target"]

# The share of the CPU that evaluation gets, by the policy's predicted score. A policy that looks
# worse than the best still gets a little, because training episodes can mislead.
_SHARE_NEAR_TARGET, _SHARE_NEAR_BEST, _SHARE_FAR = 0.2, 0.05, 0.0125
_MIN_SECONDS_APART = 2.0
# A synchronous run has ten evaluations. With no length, they are five `stats_interval`s apart.
_SYNCHRONOUS_EVALUATIONS, _STATISTICS_PER_EVALUATION = 10, 5


def crossed(interval: int, before: int, step: int) -> bool:
    """Whether a multiple of `interval` is greater than `before` and at most `step`."""
    return step // interval > before // interval


def fixed_interval(config: ResolvedConfig) -> int | None:
    """Returns the steps between evaluations, or None if they are scheduled by the clock."""
    if config.eval_interval is None and config.synchronous:  # the clock would not be reproducible
        if config.num_timesteps is None:
            return _STATISTICS_PER_EVALUATION * config.stats_interval
        return max(1, config.num_timesteps // _SYNCHRONOUS_EVALUATIONS)
    return config.eval_interval


class EvaluationSchedule:
    """Spaces evaluations by a fixed number of steps, or else so that they take a share of the CPU.

    The share is larger when the training scores predict that an evaluation will matter.
    """

    def __init__(
        self, config: ResolvedConfig, first_step: int, limits_bind: Callable[[], bool]
    ) -> None:
        self._interval, self._target = fixed_interval(config), config.stop_at_score
        self._earliest_step = min(config.stats_interval, (config.num_timesteps or math.inf) / 10)
        self._cores, self._limits_bind = available_cores(), limits_bind
        self._last_step, self._is_requested = first_step, False
        self._purpose: Purpose = "best"
        self._started: dict[Purpose, float] = {"best": -math.inf, "target": -math.inf}
        self._cpu_seconds: dict[Purpose, float] = {"best": 0.0, "target": 0.0}
        self._training_mean: float | None = None  # when the last evaluation started
        # How far the last evaluation scored above the training episodes, which lag the policy.
        self._lead = 0.0

    def due(self, step: int, recent_scores: Sequence[float], to_beat: float) -> Purpose | None:
        """Returns the purpose of an evaluation that is due now, or None if none is.

        Args:
            recent_scores: the scores of the latest training episodes.
            to_beat: the score that a policy needs to become the best.
        """
        if self._is_requested:
            return "best"
        if self._interval is not None:
            return "best" if crossed(self._interval, self._last_step, step) else None
        now = time.monotonic()
        if step < self._earliest_step or step == self._last_step:
            return None
        if now - max(self._started.values()) < _MIN_SECONDS_APART:
            return None
        forecast = None  # an optimistic prediction of the evaluation's score
        if recent_scores:
            forecast = statistics.fmean(recent_scores) + self._lead + _std(recent_scores)
        shares: dict[Purpose, float] = {"best": self._share_for_best(forecast, to_beat)}
        if forecast is not None and self._target is not None and forecast >= self._target:
            shares["target"] = _SHARE_NEAR_TARGET
        for purpose, share in shares.items():
            if (now - self._started[purpose]) * share * self._cores >= self._cpu_seconds[purpose]:
                return purpose
        return None

    def request(self) -> None:
        """Makes an evaluation due until one starts, whatever else the schedule says."""
        self._is_requested = True

    def _share_for_best(self, forecast: float | None, to_beat: float) -> float:
        if self._limits_bind():  # their multipliers are steered by what evaluations find
            return _SHARE_NEAR_TARGET
        return _SHARE_NEAR_BEST if forecast is None or forecast >= to_beat else _SHARE_FAR

    def note_start(self, step: int, purpose: Purpose, recent_scores: Sequence[float]) -> None:
        self._last_step, self._purpose, self._is_requested = step, purpose, False
        self._started[purpose] = self._started["target"] = time.monotonic()
        self._training_mean = statistics.fmean(recent_scores) if recent_scores else None

    def note_result(self, mean: float, cpu_seconds: float) -> None:
        self._cpu_seconds[self._purpose] = self._cpu_seconds["target"] = cpu_seconds
        if self._training_mean is not None:
            self._lead = max(0.0, mean - self._training_mean)


def _std(scores: Sequence[float]) -> float:
    """The standard deviation. It is quicker than NumPy's, and `due` runs after every update."""
    mean = statistics.fmean(scores)
    return math.dist(scores, [mean] * len(scores)) / math.sqrt(len(scores))
