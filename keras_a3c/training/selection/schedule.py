"""Decides at which steps a run evaluates, and how many steps each evaluation may play.

Nothing here reads the clock. An evaluation starts at a fixed step and takes effect at a fixed later
one, where the trainer waits for it if it must. So it runs beside training, and the run repeats.
"""

import math
import statistics
from collections.abc import Sequence

from keras_a3c.settings.resolved import ResolvedConfig

# Evaluations are apart by this share of the run's length or of its default budget, if that is less.
# In a long run they are apart by `_GROWTH` of the steps so far.
_MIN_GAP, _GROWTH = 0.05, 0.2
_GAP_OVER_COST = 15  # training between two evaluations has at least this many times their steps
_FACTOR_NEAR_TARGET = 5  # evaluations may come this much sooner if `stop_at_score` is in reach
# Shares of the steps so far. Each procedure still plays its fewest episodes, whatever they cost.
_EVALUATION_SHARE, _FINAL_COMPARISON_SHARE, _TEST_SHARE = 0.01, 0.015, 0.035
_GAP_SHARE = 0.1  # an evaluation also gets no more than this share of the steps since the last
_MIN_TEST_STEPS = 5000  # a short run's shares grow until its test gets this many, or all its steps


def crossed(interval: int, before: int, step: int) -> bool:
    """Whether a multiple of `interval` is greater than `before` and at most `step`."""
    return step // interval > before // interval


class EvaluationSchedule:
    """Spaces the evaluations of a run.

    Attributes:
        effort: multiplies how many steps evaluations get, and how often they come in a long run.
        result_step: the step at which the latest evaluation takes effect.
    """

    def __init__(
        self, config: ResolvedConfig, default_budget: int, first_step: int, evaluated_at: int
    ) -> None:
        self._interval, self._target = config.eval_interval, config.stop_at_score
        self._min_gap = _MIN_GAP * min(default_budget, 2 * (config.num_timesteps or math.inf))
        self.effort, self.result_step = 1.0, first_step
        self._last_step, self._cost = evaluated_at, 0
        # Early stopping measures the first improvement from the first weights.
        self._is_forced = not (first_step or config.num_timesteps or self._interval)
        self._training_mean: float | None = None  # when the last evaluation started
        # How far the last evaluation scored above the training episodes, which lag the policy.
        self._lead = 0.0

    def is_due(self, step: int, recent_scores: Sequence[float]) -> bool:
        """`recent_scores` are those of the latest training episodes."""
        if self._is_forced:
            return True
        if self._interval is not None:
            return crossed(self._interval, self._last_step, step)
        gap = max(
            self._min_gap, max(_GROWTH * self._last_step, _GAP_OVER_COST * self._cost) / self.effort
        )
        if self._may_reach_target(recent_scores):
            gap = max(self._min_gap, _GAP_OVER_COST * self._cost) / _FACTOR_NEAR_TARGET
        return step - self._last_step >= gap

    def make_due(self) -> None:
        """Makes an evaluation due until one starts, whatever else the schedule says."""
        self._is_forced, self.result_step = True, 0

    def start(self, step: int, recent_scores: Sequence[float]) -> float:
        """Notes that an evaluation starts, and returns how many steps it may play."""
        gap = step - self._last_step
        self.result_step = step + round(max(gap, self._min_gap * self._is_forced) / 2)
        self._last_step, self._is_forced = step, False
        self._training_mean = statistics.fmean(recent_scores) if recent_scores else None
        return self.effort * min(_share(_EVALUATION_SHARE, step), _GAP_SHARE * gap)

    def note_result(self, mean: float, steps_played: int) -> None:
        self._cost = steps_played
        if self._training_mean is not None:
            self._lead = max(0.0, mean - self._training_mean)

    def final_comparison_steps(self, step: int) -> float:
        return self.effort * _share(_FINAL_COMPARISON_SHARE, step)

    def test_steps(self, step: int) -> float:
        return _share(_TEST_SHARE, step)

    def _may_reach_target(self, scores: Sequence[float]) -> bool:
        if self._target is None or not scores:
            return False
        mean = statistics.fmean(scores)
        # This is quicker than NumPy's standard deviation, and runs after every update.
        deviation = math.dist(scores, [mean] * len(scores)) / math.sqrt(len(scores))
        return mean + self._lead + deviation >= self._target


def _share(share: float, step: int) -> float:
    return share * max(step, min(step, _MIN_TEST_STEPS) / _TEST_SHARE)
