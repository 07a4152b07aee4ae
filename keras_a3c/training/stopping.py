"""What ends a run before a given length: early stopping, a signal, a callback or a time limit.

A run with no given length ends once `_PATIENCE` times the steps of its last improvement have
passed. An improvement is an evaluation that clearly beats the previous improvement, or the run's
first weights. A run whose gain is still small beside the luck of an episode learns slowly, so its
fewest steps are `_SLOW_LEARNING` times as many. The scores' sign and offset do not matter.
"""

import dataclasses
import math
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from keras_a3c.signals import StopSignals

Callback = Callable[[Mapping[str, float]], object]


_PATIENCE = 2.0
MAX_BUDGETS = 20  # the most steps, in default budgets
_SLOW_LEARNING = 10
# A large gain exceeds this many deviations of an episode's score, and this many standard errors.
_LARGE_DEVIATIONS, _LARGE_ERRORS = 2, 10
# An evaluation with fewer episodes easily misses a rare failure, and so understates that deviation.
_ENOUGH_EPISODES = 10
ANNEALING = 0.2  # the schedules then fall to 0, over this share more steps

# The reasons for which a run with no given length ends, each with its explanation.
ENDINGS = {
    "plateau": "its evaluations had stopped improving",
    "evenly_matched": "it no longer clearly beat its earlier policies",
    "no_progress": "no evaluation had clearly beaten its first",
    "upper_bound": "it reached the upper bound of a run with no --num_timesteps",
}


@dataclasses.dataclass
class EarlyStopping:
    """The state of early stopping, all of which a checkpoint stores.

    Attributes:
        improved_at: the step of the weights that last improved, if any have.
        evaluated_at: that of the weights that were last evaluated, if any were.
        first_score: the mean of the run's first evaluation.
        has_large_gain: the last evaluation beat that by far more than its episodes differed.
        reason: why the run is annealing, as a key of `ENDINGS`. None if it is not.
    """

    improved_at: int | None = None
    evaluated_at: int | None = None
    first_score: float | None = None
    has_large_gain: bool = False
    reason: str | None = None
    annealing_from: int = 0

    def add_evaluation(
        self,
        step: int,
        scores: Sequence[float],
        training_scores: Sequence[float] = (),
        *,
        has_improved: bool,
    ) -> None:
        """The latest `training_scores` show the luck of an episode, if `scores` are too few."""
        self.evaluated_at, mean = step, statistics.fmean(scores)
        if self.first_score is None:
            self.first_score = mean
        luck = statistics.pstdev(scores)
        if len(scores) < _ENOUGH_EPISODES and training_scores:
            luck = max(luck, statistics.pstdev(training_scores))
        deviations = max(_LARGE_DEVIATIONS, _LARGE_ERRORS / math.sqrt(len(scores)))
        self.has_large_gain = mean - self.first_score > deviations * luck
        if has_improved:
            self.improved_at = step

    @property
    def is_improving(self) -> bool:
        """Whether there was an improvement, and the patience that it earned has not run out."""
        return (
            self.improved_at is not None and (self.evaluated_at or 0) < _PATIENCE * self.improved_at
        )

    def decide(
        self,
        step: int,
        fewest: int,
        default_budget: int,
        *,
        is_patient: bool,
        name: str | None = None,
    ) -> bool:
        """Begins the annealing if it is due, and returns whether it has just begun.

        Args:
            fewest: the steps that even a run gets that has learned at once.
            is_patient: the run gets a whole default budget, even if it has improved and stopped.
            name: what to call that ending, in place of `plateau` or `no_progress`.
        """
        if self.reason:
            return False
        has_learned = self.improved_at is not None and self.has_large_gain
        fewest = max(fewest * (1 if has_learned else _SLOW_LEARNING), default_budget * is_patient)
        if step * (1 + ANNEALING) >= MAX_BUDGETS * default_budget:
            self.reason = "upper_bound"
        elif (self.evaluated_at or 0) >= fewest and not self.is_improving:
            self.reason = name or ("no_progress" if self.improved_at is None else "plateau")
        self.annealing_from = step
        return self.reason is not None

    def annealing(self, step: int) -> float:
        """Returns the factor on the schedules, which is 1 until the annealing, and 0 after it."""
        if not self.reason:
            return 1.0
        return max(0.0, 1 - (step / self.annealing_from - 1) / ANNEALING)

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


@dataclasses.dataclass
class StopRequests:
    """The three things that stop a run early: a signal, a callback and `max_seconds`."""

    signals: StopSignals
    deadline: float  # when `max_seconds` runs out, by `time.monotonic`
    by_callback: bool = False

    def reason(self) -> str | None:
        """Returns why the run should stop now, or None if it should go on."""
        if self.signals.name:
            return self.signals.name
        if self.by_callback:
            return "callback"
        return "max_seconds" if time.monotonic() >= self.deadline else None

    def is_urgent(self) -> bool:
        """Whether a signal has arrived, which leaves no time for an evaluation or an export."""
        return self.signals.name is not None
