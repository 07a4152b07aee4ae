"""The trainer's side of evaluation: one evaluation at a time during training, and then the test."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keras_a3c.console import say
from keras_a3c.evaluation.baseline import compare
from keras_a3c.evaluation.repeats import count_shared, once_each, period_of
from keras_a3c.evaluation.scores import collect
from keras_a3c.runtime.interface import Weights
from keras_a3c.runtime.pool import POLL_SECONDS
from keras_a3c.settings.limits import limits_of
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.training.demands import Demands
from keras_a3c.training.selection.averaging import averaged
from keras_a3c.training.selection.best import BestPolicy, Tested
from keras_a3c.training.selection.evaluators import Evaluators
from keras_a3c.training.selection.requests import Procedure
from keras_a3c.training.selection.schedule import EvaluationSchedule
from keras_a3c.training.selection.selector import Candidate, Selector

_AVERAGE_STEPS = 20_000  # where an extension asks for averaging


@dataclasses.dataclass(frozen=True)
class TrainerHooks:
    """The trainer's functions that evaluation calls.

    Attributes:
        record: logs a candidate whose evaluation has ended.
        save_as_best: stores a candidate as the run's best policy.
        interrupted: returns whether to stop waiting for the evaluator.
        while_waiting: does other work while the evaluator plays what may be the run's last request.
        demands: returns what the run's extensions ask for.
    """

    record: Callable[[Candidate], None]
    save_as_best: Callable[[Candidate], None]
    interrupted: Callable[[], bool]
    while_waiting: Callable[[], object]
    demands: Callable[[], Demands] = Demands


class TrainingEvaluation:
    """Starts evaluations when they are due, and sends `Selector`'s requests to the evaluator.

    The trainer calls `advance` in each iteration of its loop, and `finish` after the loop.

    Args:
        evaluator: plays the requests. With None, nothing is evaluated.
        initial: the weights that the run starts or resumes with.
        selector: its best policy is the stored one, if the run has resumed.
        unaveraged: the indices of the weights that `--average_steps` leaves out.
        baseline: the name of the policy that the evaluator has to compare with, if it has one.
        evaluated_at: the step of the last evaluation before the run resumed.
    """

    def __init__(
        self,
        config: ResolvedConfig,
        evaluator: Evaluators | None,
        best: BestPolicy,
        initial: Candidate,
        selector: Selector,
        hooks: TrainerHooks,
        unaveraged: np.ndarray | None = None,
        *,
        baseline: str | None = None,
        default_budget: int,
        evaluated_at: int = 0,
    ) -> None:
        self._unaveraged, self._baseline = unaveraged, baseline
        self._config, self._evaluator, self._best, self._hooks = config, evaluator, best, hooks
        self._schedule = EvaluationSchedule(
            config, default_budget, initial.weights.step, evaluated_at
        )
        self._selector = selector
        self._latest, self._saved = initial, selector.best
        self._procedure: Procedure[None] | None = None  # None unless a request is being played
        self._pending: Candidate | None = None  # the candidate whose result is not yet recorded
        self._is_waiting, self._spent_before = False, 0
        if evaluator:
            best.score = None  # the test at the end of this run gives a new score

    def advance(
        self, weights: Weights, seconds: float, recent_scores: Sequence[float], is_last: bool
    ) -> None:
        """Records an evaluation that has ended, and starts one of `weights` if it is due.

        Args:
            seconds: how long the run has taken so far.
            recent_scores: the scores of the latest training episodes.
            is_last: training is over, so `finish` will evaluate these weights.
        """
        config, step, demands = self._config, weights.step, self._hooks.demands()
        if self._evaluator is None:
            return
        if step > (latest := self._latest.weights).step:
            if (horizon := config.average_steps) is None:
                horizon = _AVERAGE_STEPS if demands.averaging else 0
            average = averaged(latest, weights, horizon, self._unaveraged)
            self._latest = Candidate(average, seconds)
        self.poll()
        schedule = self._schedule
        schedule.effort = demands.evaluation_effort
        if is_last or (self._pending and step < schedule.result_step):
            return
        self._wait()
        self._record_pending()
        if schedule.is_due(step, recent_scores) and not (self._pending or self._best.solves):
            self._pending, self._spent_before = self._latest, self._selector.spent
            max_steps = schedule.start(step, recent_scores)
            self._begin(self._selector.evaluate(self._latest, max_steps, schedule.test_steps(step)))

    def poll(self) -> None:
        """Keeps the evaluator at work. What it has found takes effect only in `advance`."""
        if self._evaluator:
            self._receive(0.0)

    def make_due(self) -> None:
        """Makes an evaluation due, whatever the schedule says."""
        self._schedule.make_due()

    def begin_with(self, weights: Weights, seconds: float) -> None:
        """Takes `weights` in the place of those that the run started with."""
        self._latest = Candidate(weights, seconds)

    def finish(self) -> bool:
        """Evaluates the last weights, and tests the best policy. Returns False if interrupted."""
        if self._evaluator is None:
            return True
        if self._hooks.interrupted():
            return False
        if not self._best.solves:
            say("Evaluating the last policy, and then testing the best on fresh episodes.")
        self._wait(near_the_end=True)
        self._record_pending()
        if self._pending is None:
            self._is_waiting = True
            self._begin(self._compare_and_test())
            self._wait(near_the_end=True)
        return self._procedure is None

    def _compare_and_test(self) -> Procedure[None]:
        """The procedure that ends a run: the final comparisons, and then the test."""
        selector, last = self._selector, self._latest
        comparison = self._schedule.final_comparison_steps(last.weights.step)
        test = self._schedule.test_steps(last.weights.step)
        if not self._best.solves:
            played_before = len(last.episodes)
            yield from selector.evaluate(last, comparison, test)
            if len(last.episodes) > played_before:
                self._hooks.record(last)
            if not last.confirmation:  # the test also gets what the comparisons do not spend
                left = min(comparison, selector.unspent) + comparison
                if selector.best is not last:
                    yield from selector.reconsider(comparison)
                    left -= comparison - selector.unspent
                if self._config.greedy is None and not self._hooks.demands().skips_sampling:
                    yield from self._try_sampling(left)
                    left = selector.unspent
                test += left
            self._save_best()
        yield from self._test(test)

    def _try_sampling(self, max_steps: float) -> Procedure[None]:
        """Training improves the policy that samples, whose greedy version may be far worse."""
        sampling = Candidate(self._latest.weights, self._latest.seconds, samples=True)
        yield from self._selector.try_sampling(sampling, max_steps)
        if self._selector.best is sampling:
            self._hooks.record(sampling)

    def _test(self, max_steps: float) -> Procedure[None]:
        """Tests the best policy, and has the baseline play the same episodes."""
        selector, limits = self._selector, limits_of(self._config)
        episodes = yield from selector.test(max_steps)
        assert selector.best is not None
        choosing = [*selector.best.episodes, *selector.best.confirmation]
        episodes = once_each(episodes, period := period_of([*choosing, *episodes]))
        reused = count_shared(episodes, choosing, period) if period else 0
        result = dataclasses.replace(collect(episodes, limits), repeats_after=period)
        self._best.record_test(Tested(result, episodes, reused))
        if self._baseline:
            its = yield from selector.play_baseline(episodes)
            beside = compare(episodes, self._baseline, its, limits, self._config.gamma)
            result = dataclasses.replace(result, baseline=beside)
            self._best.record_test(Tested(result, episodes, reused))

    def _record_pending(self) -> None:
        """Records the pending evaluation, if it has ended."""
        if self._pending is None or self._procedure is not None:
            return
        candidate, self._pending = self._pending, None
        self._schedule.note_result(
            collect(candidate.episodes).mean, self._selector.spent - self._spent_before
        )
        self._hooks.record(candidate)
        self._save_best()

    def _save_best(self) -> None:
        best = self._selector.best
        if best is not None and (best is not self._saved or best.confirmation):
            self._hooks.save_as_best(best)
            self._saved = best

    def _begin(self, procedure: Procedure[None]) -> None:
        self._procedure = procedure
        self._send_next_request(None)

    def _send_next_request(self, last_result: Any) -> None:
        """Resumes the procedure with a result, and sends its next request to the evaluator."""
        assert self._evaluator is not None and self._procedure is not None
        try:
            request = self._procedure.send(last_result)
        except StopIteration:
            self._procedure = None
            return
        self._evaluator.start(request, on_every_core=self._is_waiting)

    def _wait(self, *, near_the_end: bool = False) -> None:
        """Blocks until the current procedure has ended, or the run is interrupted."""
        if self._procedure and near_the_end:
            self._hooks.while_waiting()
        self._is_waiting = True
        while self._procedure and not self._hooks.interrupted():
            self._receive(POLL_SECONDS)
        self._is_waiting = False

    def _receive(self, timeout: float) -> None:
        """Handles the evaluator's result, if one arrives within `timeout`.

        It is called even with no request under way, because polling replaces a dead evaluator.
        """
        assert self._evaluator is not None
        if result := self._evaluator.result(timeout):
            self._send_next_request(result)
