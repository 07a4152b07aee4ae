"""When a run evaluates, and what for."""

import math
import statistics
import time
from collections.abc import Sequence
from typing import Literal

from keras_a3c.machine import available_cores
from keras_a3c.settings.resolved import ResolvedConfig

# What an evaluation is to find out: if the policy is the best so far, or reaches `stop_at_score`.
Question = Literal["best", "target"]

# Of the CPU. A policy that looks worse than the best still gets a little, because training
# episodes can mislead.
_SHARE_NEAR_TARGET, _SHARE_NEAR_BEST, _SHARE_FAR = 0.2, 0.05, 0.0125
_MIN_SECONDS_APART = 2.0
_SYNCHRONOUS_EVALUATIONS = 10


def crossed(interval: int, before: int, step: int) -> bool:
    """Whether the steps after `before`, up to `step`, hold a multiple of `interval`."""
    return step // interval > before // interval


def fixed_interval(config: ResolvedConfig) -> int | None:
    """The steps between evaluations, if they come at fixed steps. Those are played in full."""
    if config.eval_interval is None and config.synchronous:  # the clock would not be reproducible
        return max(1, config.num_timesteps // _SYNCHRONOUS_EVALUATIONS)
    return config.eval_interval


class EvaluationSchedule:
    """Spaces evaluations by a fixed interval, or by their cost and by what training foretells."""

    def __init__(self, config: ResolvedConfig, first_step: int) -> None:
        self._interval, self._target = fixed_interval(config), config.stop_at_score
        self._earliest_step = min(config.stats_interval, config.num_timesteps // 10)
        self._cores = available_cores()
        self._last_step = first_step
        self._question: Question = "best"
        self._started: dict[Question, float] = {"best": -math.inf, "target": -math.inf}
        self._cpu_seconds: dict[Question, float] = {"best": 0.0, "target": 0.0}
        self._training_then: float | None = None
        self._lead = 0.0  # of the last evaluation over training, which trails the policy

    def due(self, step: int, training: Sequence[float], best: float) -> Question | None:
        """`training` has the latest training episodes' scores, and `best` is the score to beat."""
        if self._interval is not None:
            return "best" if crossed(self._interval, self._last_step, step) else None
        now = time.monotonic()
        if step < self._earliest_step or step == self._last_step:
            return None
        if now - max(self._started.values()) < _MIN_SECONDS_APART:
            return None
        hope = None
        if training:
            hope = statistics.fmean(training) + self._lead + _spread(training)
        shares: dict[Question, float] = {
            "best": _SHARE_NEAR_BEST if hope is None or hope >= best else _SHARE_FAR
        }
        if hope is not None and self._target is not None and hope >= self._target:
            shares["target"] = _SHARE_NEAR_TARGET
        for question, share in shares.items():
            if (now - self._started[question]) * share * self._cores >= self._cpu_seconds[question]:
                return question
        return None

    def note_start(self, step: int, question: Question, training: Sequence[float]) -> None:
        self._last_step, self._question = step, question
        self._started[question] = self._started["target"] = time.monotonic()
        self._training_then = statistics.fmean(training) if training else None

    def note_result(self, mean: float, cpu_seconds: float) -> None:
        self._cpu_seconds[self._question] = self._cpu_seconds["target"] = cpu_seconds
        if self._training_then is not None:
            self._lead = max(0.0, mean - self._training_then)


def _spread(scores: Sequence[float]) -> float:
    mean = statistics.fmean(scores)
    return math.dist(scores, [mean] * len(scores)) / math.sqrt(len(scores))
