"""The trainer's side of evaluation: at most one under way, beside training."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from keras_a3c.console import say
from keras_a3c.evaluation.averaging import averaged
from keras_a3c.evaluation.best import BestPolicy
from keras_a3c.evaluation.rating import Rated, awaits_confirmation, may_reach
from keras_a3c.evaluation.schedule import EvaluationSchedule
from keras_a3c.runtime.interface import Weights
from keras_a3c.runtime.pool import POLL_SECONDS, Pool
from keras_a3c.settings.config import Config


class Candidate(NamedTuple):
    """A policy that may become the best."""

    weights: Weights
    seconds: float  # into the run


class TrainingEvaluation:
    """The trainer calls `advance` at each turn of its loop, and `finish` after it."""

    def __init__(
        self,
        config: Config,
        evaluator: Pool | None,
        best: BestPolicy,
        initial: Candidate,
        on_result: Callable[[Candidate, Rated], None],
        interrupted: Callable[[], bool],
        before_the_end: Callable[[], object] = lambda: None,
    ) -> None:
        """With no `evaluator` it does nothing. It gives up any wait once `interrupted`.

        It calls `before_the_end` as it starts to wait for what may be the last evaluation.
        """
        self._before_the_end = before_the_end
        self._evaluator, self._best = evaluator, best
        self._on_result, self._interrupted = on_result, interrupted
        self._synchronous, self._average_steps = config.synchronous, config.average_steps
        self._last_step_of_run, self._episodes = config.num_timesteps, config.eval_episodes
        self._schedule = EvaluationSchedule(config, initial.weights.step)
        self._latest = initial
        self._pending: Candidate | None = None
        self._bar = -math.inf  # the pending policy is dropped once it is clearly below this
        self._rated_step: int | None = None  # of the last policy that played all its episodes
        self._confirming = False  # the pending policy has passed, and is playing fresh episodes

    def advance(self, weights: Weights, seconds: float, training: Sequence[float]) -> None:
        """Takes in a result if there is one, and sends `weights` off if an evaluation is due.

        Args:
            training: the scores of the latest training episodes.
        """
        if self._evaluator is None:
            return
        if weights.step > self._latest.weights.step:
            average = averaged(self._latest.weights, weights, self._average_steps)
            self._latest = Candidate(average, seconds)
        # The schedule spaces evaluations by their cost, so a result is taken in before asking it.
        if not (self._synchronous and self._pending):
            self._receive(0.0)
        if self._confirming:  # the run is likely to end, so the evaluator gets the CPU
            self._before_the_end()
            self._wait()
        if not (question := self._schedule.due(weights.step, training, self._best.bar)):
            return
        if self._synchronous:
            self._wait()  # a result counts when the next is due, which is at a fixed step
        if not (self._pending or self._best.solves or weights.step >= self._last_step_of_run):
            self._schedule.note_start(weights.step, question, training)
            target = math.inf if self._best.target is None else self._best.target
            self._send(target if question == "target" else min(self._best.bar, target))

    def finish(self) -> bool:
        """Gives the last weights their chance to be the best. Returns False if interrupted."""
        if self._evaluator is None or self._best.solves:
            return True
        if self._interrupted():
            return False
        say(f"Evaluating the last policy on {self._episodes:,} whole episodes.")
        if self._pending is self._latest:
            self._bar = -math.inf
        self._wait()
        if not (
            self._pending or self._best.solves or self._rated_step == self._latest.weights.step
        ):
            self._send(-math.inf)
            self._before_the_end()
            self._wait()
        return self._pending is None

    def _send(self, bar: float) -> None:
        assert self._evaluator is not None
        self._pending, self._bar = self._latest, bar
        self._evaluator.runtime.publish(self._latest.weights)
        self._evaluator.fill(1)

    def _wait(self) -> None:
        while self._pending and not self._interrupted():
            self._receive(POLL_SECONDS)

    def _receive(self, timeout: float) -> None:
        """Looks even with nothing pending, because that is what replaces a dead evaluator."""
        assert self._evaluator is not None
        results = self._evaluator.take_any(timeout)
        if not results or self._pending is None:
            return
        [rated] = results
        self._confirming = not rated.partial and awaits_confirmation(
            rated.rating, self._best.target
        )
        if self._confirming or (rated.partial and may_reach(rated.evaluation, self._bar)):
            self._evaluator.fill(1)
            return
        candidate, self._pending = self._pending, None
        self._rated_step = None if rated.partial else candidate.weights.step
        self._schedule.note_result(rated.evaluation.mean, rated.cpu_seconds)
        self._on_result(candidate, rated)
