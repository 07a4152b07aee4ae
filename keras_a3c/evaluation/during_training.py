"""The trainer's side of evaluation: at most one under way beside training, and the test after."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keras_a3c.console import say
from keras_a3c.evaluation.allowances import Allowances
from keras_a3c.evaluation.averaging import averaged
from keras_a3c.evaluation.best import BestPolicy
from keras_a3c.evaluation.rounds import Procedure
from keras_a3c.evaluation.schedule import EvaluationSchedule, fixed_interval
from keras_a3c.evaluation.scores import collect
from keras_a3c.evaluation.selection import Candidate, Selection
from keras_a3c.runtime.interface import Weights
from keras_a3c.runtime.pool import POLL_SECONDS, Pool
from keras_a3c.seeds import Stream
from keras_a3c.settings.resolved import ResolvedConfig


@dataclasses.dataclass(frozen=True)
class TrainerHooks:
    """What evaluation needs of the trainer."""

    record: Callable[[Candidate], None]  # it has been evaluated
    save_as_best: Callable[[Candidate], None]
    interrupted: Callable[[], bool]  # if so, any wait is given up
    before_the_end: Callable[[], object]  # work to do while waiting for what may be the last round


class TrainingEvaluation:
    """The trainer calls `advance` at each turn of its loop, and `finish` after it."""

    def __init__(
        self,
        config: ResolvedConfig,
        evaluator: Pool | None,
        best: BestPolicy,
        initial: Candidate,
        resumed_best: Candidate | None,
        hooks: TrainerHooks,
        unaveraged: np.ndarray | None = None,
    ) -> None:
        """With no `evaluator` it does nothing. `unaveraged` is for `averaged`."""
        self._unaveraged = unaveraged
        self._config, self._evaluator, self._best, self._hooks = config, evaluator, best, hooks
        self._schedule = EvaluationSchedule(config, initial.weights.step)
        self._allowances = Allowances(config, initial.weights.step, initial.seconds)
        self._selection = Selection(config, resumed_best, whole=bool(fixed_interval(config)))
        self._latest, self._saved = initial, resumed_best
        self._procedure: Procedure[None] | None = None  # while it has rounds left to play
        self._pending: Candidate | None = None  # until its evaluation has been taken in
        self._confirming, self._cpu_seconds = False, 0.0
        if evaluator:
            best.score = None  # until the test at this run's end

    def advance(self, weights: Weights, seconds: float, training: Sequence[float]) -> None:
        """Takes in a result if there is one, and sends `weights` off if an evaluation is due.

        Args:
            training: the scores of the latest training episodes.
        """
        config, step = self._config, weights.step
        if self._evaluator is None:
            return
        if step > self._latest.weights.step:
            average = averaged(
                self._latest.weights, weights, config.average_steps, self._unaveraged
            )
            self._latest = Candidate(average, seconds)
        self._receive(0.0)
        if not config.synchronous:
            if self._confirming:  # the run is likely to end, so the evaluator gets the CPU
                self._wait(near_the_end=True)
            self._take_in()  # first, because the schedule spaces evaluations by their cost
        if not (question := self._schedule.due(step, training, self._selection.bar)):
            return
        if config.synchronous:  # a result counts when the next is due, which is at a fixed step
            self._wait()
            self._take_in()
        if not (self._pending or self._best.solves or step >= config.num_timesteps):
            self._schedule.note_start(step, question, training)
            self._pending, self._cpu_seconds = self._latest, 0.0
            allowance, test = self._allowances.during_training(step), self._allowances.test(step)
            self._begin(self._selection.evaluate(self._latest, allowance, test))

    def finish(self) -> bool:
        """Gives the last weights their chance, and tests the best. Returns False if interrupted."""
        if self._evaluator is None:
            return True
        if self._hooks.interrupted():
            return False
        if not self._best.solves:
            say("Evaluating the last policy, and then testing the best on fresh episodes.")
        self._wait(near_the_end=True)
        self._take_in()
        if self._pending is None:
            self._begin(self._conclude())
            self._wait(near_the_end=True)
        return self._procedure is None

    def _conclude(self) -> Procedure[None]:
        selection, last = self._selection, self._latest
        comparison = self._allowances.final_comparison(last.weights.step)
        test = self._allowances.test(last.weights.step)
        if not self._best.solves:
            played_before = len(last.episodes)
            yield from selection.evaluate(last, comparison, test)
            if len(last.episodes) > played_before:
                self._hooks.record(last)
            if not last.confirmation:  # the test gets what the comparisons leave
                test += min(comparison, selection.unspent)
                if selection.best is not last:
                    yield from selection.reconsider(comparison)
                test += comparison if selection.best is last else selection.unspent
            self._save_best()
        self._best.record_test(collect((yield from selection.test(test))))

    def _take_in(self) -> None:
        """Records the pending evaluation, if it has ended."""
        if self._pending is None or self._procedure is not None:
            return
        candidate, self._pending = self._pending, None
        self._schedule.note_result(collect(candidate.episodes).mean, self._cpu_seconds)
        self._hooks.record(candidate)
        self._save_best()

    def _save_best(self) -> None:
        best = self._selection.best
        if best is not None and (best is not self._saved or best.confirmation):
            self._hooks.save_as_best(best)
            self._saved = best

    def _begin(self, procedure: Procedure[None]) -> None:
        self._procedure = procedure
        self._ask_for_next_round(None)

    def _ask_for_next_round(self, last_result: Any) -> None:
        assert self._evaluator is not None and self._procedure is not None
        try:
            request = self._procedure.send(last_result)
        except StopIteration:
            self._procedure, self._confirming = None, False
            return
        self._confirming = request.task.stream == Stream.CONFIRMATION
        self._evaluator.runtime.publish(request)
        self._evaluator.fill(1)

    def _wait(self, *, near_the_end: bool = False) -> None:
        if self._procedure and near_the_end:
            self._hooks.before_the_end()
        while self._procedure and not self._hooks.interrupted():
            self._receive(POLL_SECONDS)

    def _receive(self, timeout: float) -> None:
        """Looks even with no round under way, because that is what replaces a dead evaluator."""
        assert self._evaluator is not None
        for result in self._evaluator.take_any(timeout):
            self._cpu_seconds += result.cpu_seconds
            self._ask_for_next_round(result)
