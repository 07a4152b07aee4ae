"""When a run evaluates."""

import math
import time

from keras_a3c.machine import available_cores
from keras_a3c.settings.config import Config

_CPU_SHARE = 0.05
_CPU_SHARE_NEAR_TARGET = 0.3
_NEAR = 0.7  # of the way from the lowest training score to `stop_at_score`
_MIN_SECONDS_APART = 2.0
_SYNCHRONOUS_EVALUATIONS = 10


def crossed(interval: int, before: int, step: int) -> bool:
    """Whether the steps after `before`, up to `step`, hold a multiple of `interval`."""
    return step // interval > before // interval


class EvaluationSchedule:
    """Spaces evaluations by `eval_interval`, or else by what they cost.

    Attributes:
        last_step: the step of the last policy that was sent, or the one that training began at.
        cpu_seconds: what the last evaluation cost.
    """

    def __init__(self, config: Config, first_step: int) -> None:
        self._interval, self._target = config.eval_interval, config.stop_at_score
        if self._interval is None and config.synchronous:  # the clock would not be reproducible
            self._interval = max(1, config.num_timesteps // _SYNCHRONOUS_EVALUATIONS)
        self._earliest_step = min(config.stats_interval, config.num_timesteps // 10)
        self._cores = available_cores()
        self._last_time = 0.0
        self._lowest_score = math.inf
        self.last_step, self.cpu_seconds = first_step, 0.0

    def due(self, step: int, training_score: float | None) -> bool:
        if self._interval is not None:
            return crossed(self._interval, self.last_step, step)
        if step < self._earliest_step or step == self.last_step:
            return False
        share = _CPU_SHARE_NEAR_TARGET if self._near_target(training_score) else _CPU_SHARE
        gap = max(_MIN_SECONDS_APART, self.cpu_seconds / (share * self._cores))
        return time.monotonic() - self._last_time >= gap

    def note_start(self, step: int) -> None:
        self.last_step, self._last_time = step, time.monotonic()

    def _near_target(self, score: float | None) -> bool:
        """Training episodes trail the policy, so when they are near, it may have arrived."""
        if score is None or self._target is None:
            return False
        self._lowest_score = min(self._lowest_score, score)
        return score - self._lowest_score >= _NEAR * (self._target - self._lowest_score)
