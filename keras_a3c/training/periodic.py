"""When to evaluate, and which policy is the best so far."""

import math
import time
from typing import TYPE_CHECKING, NamedTuple

from keras_a3c.runtime.interface import Weights
from keras_a3c.runtime.pool import Pool
from keras_a3c.settings.config import Config
from keras_a3c.settings.machine import available_cores
from keras_a3c.storage.checkpoint import Rating

if TYPE_CHECKING:
    from keras_a3c.training.evaluator import Verdict

_CPU_SHARE = 0.05
_CPU_SHARE_NEAR_TARGET = 0.3
_NEAR = 0.7  # of the way from the lowest training score to `stop_at_score`
_MIN_SECONDS_APART = 2.0
_SYNCHRONOUS_EVALUATIONS = 10


class Candidate(NamedTuple):
    weights: Weights
    seconds: float


def awaits_confirmation(rating: Rating, config: Config) -> bool:
    """Whether a policy has reached `stop_at_score` on the fixed episodes, and played no others."""
    target = config.stop_at_score
    return target is not None and rating.confirmed is None and rating.merit >= target


def solves(rating: Rating | None, config: Config) -> bool:
    """Whether a policy has been confirmed to reach `stop_at_score`."""
    if rating is None or rating.confirmed is None or config.stop_at_score is None:
        return False
    return rating.confirmed >= config.stop_at_score


def improves(rating: Rating, best: Rating | None, config: Config) -> bool:
    """A policy that solves the task beats one that does not. Of two equals, the later wins."""
    return best is None or (solves(rating, config), rating.merit) >= (
        solves(best, config),
        best.merit,
    )


def crossed(interval: int, before: int, step: int) -> bool:
    """Whether the steps after `before`, up to `step`, hold a multiple of `interval`."""
    return step // interval > before // interval


class PeriodicEvaluation:
    """Keeps at most one evaluation under way, beside training.

    Attributes:
        pending: the policy being evaluated.
        confirming: whether it has passed, and is now playing fresh episodes.
        last_step: the step of the last policy that was sent.
    """

    def __init__(self, config: Config, pool: Pool, step: int) -> None:
        self._config, self._pool = config, pool
        self._interval = config.eval_interval
        if self._interval is None and config.synchronous:  # the clock would not be reproducible
            self._interval = max(1, config.num_timesteps // _SYNCHRONOUS_EVALUATIONS)
        self._cores = available_cores()
        self._started = self._cost = 0.0
        self._lowest_score = math.inf
        self.pending: Candidate | None = None
        self.confirming = False
        self.last_step = step

    def due(self, step: int, recent_score: float | None) -> bool:
        if self._interval is not None:
            return crossed(self._interval, self.last_step, step)
        if (
            step < min(self._config.stats_interval, self._config.num_timesteps // 10)
            or step == self.last_step
        ):
            return False
        share = _CPU_SHARE_NEAR_TARGET if self._near_target(recent_score) else _CPU_SHARE
        return time.monotonic() - self._started >= max(
            _MIN_SECONDS_APART, self._cost / (share * self._cores)
        )

    def _near_target(self, score: float | None) -> bool:
        """Training episodes trail the policy, so when they are near, it may have arrived."""
        if score is None or (target := self._config.stop_at_score) is None:
            return False
        self._lowest_score = min(self._lowest_score, score)
        return score - self._lowest_score >= _NEAR * (target - self._lowest_score)

    def start(self, candidate: Candidate) -> None:
        self.pending, self.last_step, self._started = (
            candidate,
            candidate.weights.step,
            time.monotonic(),
        )
        self._pool.runtime.publish(candidate.weights)
        self._pool.fill(1)

    def poll(self, timeout: float) -> "tuple[Candidate, Verdict] | None":
        """Returns the pending evaluation if it has ended. Also replaces a dead evaluator."""
        verdicts = self._pool.take_any(timeout)
        if not verdicts or self.pending is None:
            return None
        self.confirming = awaits_confirmation(verdicts[0].rating, self._config)
        if self.confirming:
            self._pool.fill(1)
            return None
        candidate, self.pending, self._cost = self.pending, None, verdicts[0].cpu_seconds
        return candidate, verdicts[0]
