"""The trainer's loop: collect trajectories, update, publish the weights, and log."""

import collections
import statistics
from collections.abc import Callable

from keras_a3c.algorithms.learner import Learner
from keras_a3c.console import say
from keras_a3c.estimates import load_scipy
from keras_a3c.progress_line import ProgressLine, reminding
from keras_a3c.runtime.collector import Collector
from keras_a3c.runtime.interface import Weights
from keras_a3c.runtime.report import Report
from keras_a3c.training.checkpointing import Checkpointer
from keras_a3c.training.extensions import first_of
from keras_a3c.training.planning.plan import Plan
from keras_a3c.training.records.history import History
from keras_a3c.training.selection.scheduler import TrainerHooks, TrainingEvaluation
from keras_a3c.training.selection.selector import Candidate, Selector
from keras_a3c.training.stopping import ENDINGS, StopRequests
from keras_a3c.training.workers import Workers


class Trainer:
    """Connects the runners, the learner, the extensions, evaluation, checkpoints and history."""

    def __init__(
        self,
        plan: Plan,
        learner: Learner,
        workers: Workers,
        history: History,
        stop: StopRequests,
        while_waiting: Callable[[], object],
    ) -> None:
        """Prepares the loop.

        Args:
            while_waiting: is called while the trainer waits for what may be the last evaluation.
        """
        self._config = config = plan.config
        self._learner, self._workers, self._history, self._stop = learner, workers, history, stop
        self._status = status = history.status
        self._collector = Collector(workers.runners, plan.workload, config.queue_length)
        self._checkpointer = Checkpointer(plan, learner, status)
        self._plan, self._progress = plan, status.progress
        self._extensions = extensions = plan.extensions
        extensions.start(learner, status.progress, stop.deadline)
        best, save_as_best = self._checkpointer.stored_best(), self._checkpointer.save_as_best
        self._evaluation = TrainingEvaluation(
            config,
            workers.evaluator,
            status.best,
            Candidate(self._weights(), status.seconds()),
            extensions.sole("selector", best) or Selector(config, best),
            TrainerHooks(
                self._add_evaluation,
                save_as_best,
                stop.is_urgent,
                while_waiting,
                extensions.demands,
            ),
            learner.scaler_indices,
            baseline=plan.baseline.name if plan.baseline else None,
            default_budget=plan.default_budget,
            evaluated_at=status.stopping.evaluated_at or 0,
        )

    def run(self) -> str:
        """Trains until there is a reason to stop, and returns that reason."""
        status, history, workers = self._status, self._history, self._workers
        status.best.erase_outdated_test()
        with self._checkpointer.saving_at_start_and_end():
            self._progress.start_clock(self._stop.deadline)
            self._prepare()
            self._publish()
            workers.runners.fill(1)
            if self._plan.loaded and not self._extensions.restraint().holds_policy:
                self._evaluation.make_due()  # so that the best policy is never worse than this one
                self._evaluate_if_due()
            load_scipy()  # a slow import, made while the runners play their first trajectories
            with ProgressLine(self._config.num_timesteps, "steps", status.step) as line:
                while not (self._stop.reason() or self._reached_goal()):
                    self._iterate()
                    self._checkpointer.save_if_due()
                    line.show(status.step, self._progress_note())
            history.finish(workers.supervisor.restarts)
            with reminding("evaluating"):
                finished = self._evaluation.finish() and self._reached_goal()
            history.add_baseline()
        return str(finished or self._stop.reason())

    def _prepare(self) -> None:
        """Lets the extensions work before the runners play, and answers signals meanwhile."""
        if not any(each.prepare() for each in self._extensions):
            return
        with reminding(first_of(each.progress_note() for each in self._extensions) or "preparing"):
            while not self._stop.reason() and any(each.prepare() for each in self._extensions):
                self._checkpointer.save_if_due()
        self._checkpointer.save()
        self._evaluation.begin_with(self._weights(), self._status.seconds())

    def _iterate(self) -> None:
        """Makes one update, if the runners' reports for it arrive within a short wait."""
        metrics, demands = self._history.metrics, self._extensions.demands()
        with metrics.timing("waiting"):
            lockstep = self._config.synchronous or self._learner.needs_warm_up
            reports = self._collector.take(lockstep=lockstep)
        if not reports:
            self._evaluation.poll()
            return
        with metrics.timing("updating"):
            self._learn(reports)
            self._publish()
        self._history.add_statistics_if_due(self._workers.supervisor.restarts)
        if demands.skips_evaluation:
            self._evaluation.begin_with(self._weights(), self._status.seconds())
        else:
            self._evaluate_if_due()
        self._begin_annealing_if_due()

    def _progress_note(self) -> str:
        hides_scores = self._extensions.demands().hides_scores
        notes = [self._history.metrics.progress_note(hides_scores=hides_scores)]
        return ", ".join(filter(None, [*notes, *(x.progress_note() for x in self._extensions)]))

    def _evaluate_if_due(self) -> None:
        status, scores = self._status, self._history.metrics.recent_scores
        is_last = self._progress.reason_to_end() is not None
        self._evaluation.advance(self._weights(), status.seconds(), scores, is_last)

    def _add_evaluation(self, candidate: Candidate) -> None:
        scalars = [each.add_evaluation(candidate) for each in self._extensions]
        self._history.add_evaluation(candidate, dict(collections.ChainMap(*map(dict, scalars))))
        self._status.stopping.add_evaluation(
            candidate.weights.step,
            [each.score for each in candidate.episodes],
            self._history.metrics.recent_scores,
            has_improved=candidate.has_improved,
        )

    def _begin_annealing_if_due(self) -> None:
        status, has_target = self._status, self._config.stop_at_score is not None
        if not self._config.num_timesteps and status.stopping.decide(
            status.step,
            self._plan.algorithm.fewest_steps(self._plan.kind),
            self._plan.default_budget,
            is_patient=has_target or self._extensions.demands().patience,
            name=first_of(each.plateau for each in self._extensions),
        ):
            why = ENDINGS[str(status.stopping.reason)]
            say(f"At step {status.step:,} the run begins to anneal, because {why}.")

    def _learn(self, reports: list[Report]) -> None:
        learner, metrics, status = self._learner, self._history.metrics, self._status
        moments = [report.moments for report in reports]
        steps = sum(report.steps for report in reports)
        remaining, updates_before = self._progress.remaining(), learner.updates
        elapsed = self._progress.take_elapsed(steps)
        was_held = self._extensions.restraint().holds_policy
        for each in self._extensions:
            each.before_update(reports, elapsed)
        if learner.needs_warm_up:
            learner.warm_up(moments)
        else:
            lags = [learner.updates - report.version for report in reports]
            metrics.add({"policy_lag": statistics.fmean(lags)})
            payloads = [report.payload for report in reports]
            for update in learner.update(payloads, moments, status.step, remaining):
                metrics.add(update)
        has_learned = learner.updates > updates_before
        for each in self._extensions:
            metrics.add(each.after_update(steps, elapsed, has_learned=has_learned))
        if was_held and not self._extensions.restraint().holds_policy:
            self._evaluation.make_due()  # so that the best policy is never worse than this one
        for report in reports:
            self._progress.step += report.steps
            self._history.add_report(report)
        step_seconds = self._plan.probed.step_seconds or 0.0
        self._progress.reserve_time(metrics.episode_length() * step_seconds)

    def _reached_goal(self) -> str | None:
        return "stop_at_score" if self._status.best.solves else self._progress.reason_to_end()

    def _weights(self) -> Weights:
        return Weights(self._learner.updates, self._status.step, self._learner.weights)

    def _publish(self) -> None:
        task = first_of(each.runner_task() for each in self._extensions)
        self._workers.runners.runtime.publish(self._weights()._replace(task=task))
