"""The trainer's loop: collect trajectories, update, publish the weights, and log."""

import statistics
import time
from collections.abc import Callable

from keras_a3c.algorithms.learner import Learner
from keras_a3c.console import say
from keras_a3c.estimates import load_scipy
from keras_a3c.evaluation.limits import mean_cost
from keras_a3c.progress import Progress, reminding
from keras_a3c.runtime.collector import Collector
from keras_a3c.runtime.interface import Weights
from keras_a3c.runtime.report import Report
from keras_a3c.settings.limits import limits_of
from keras_a3c.training.checkpointing import Checkpointer
from keras_a3c.training.course import ENDINGS
from keras_a3c.training.pace import Pace
from keras_a3c.training.planning.plan import Plan
from keras_a3c.training.records.history import History
from keras_a3c.training.selection.scheduler import TrainerHooks, TrainingEvaluation
from keras_a3c.training.selection.selector import Candidate
from keras_a3c.training.stopping import StopRequests
from keras_a3c.training.time_budget import TimeBudget
from keras_a3c.training.warm_start import WarmStart
from keras_a3c.training.workers import Workers


class Trainer:
    """Connects the runners, the learner, evaluation, checkpoints and the history."""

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
        self._pace = Pace(config, plan.usual_steps)
        self._warm_start = WarmStart(plan, learner, status.phases, status.multipliers)
        learner.algorithm.with_penalties = status.multipliers.with_penalties
        initial = Candidate(self._weights(), status.seconds())
        hooks = TrainerHooks(
            self._add_evaluation,
            self._checkpointer.save_as_best,
            stop.is_urgent,
            while_waiting,
            status.multipliers.have_bound,
            lambda: self._warm_start.holds_policy,
        )
        self._evaluation = TrainingEvaluation(
            config,
            workers.evaluator,
            status.best,
            initial,
            self._checkpointer.stored_best(),
            hooks,
            learner.scaler_indices,
            baseline=plan.guides.baseline.name if plan.guides.baseline else None,
            league=status.league if plan.guides.opponent else None,
            only_to_finish=status.course.reason() is not None,
        )
        self._has_unheld_load = bool(plan.loaded) and not self._warm_start.holds_policy
        self._time_budget = None
        if config.max_seconds and not (config.num_timesteps or config.synchronous):
            self._time_budget = TimeBudget(stop.deadline, plan.findings.step_seconds or 0.0)

    def run(self) -> str:
        """Trains until there is a reason to stop, and returns that reason."""
        config, status, history = self._config, self._status, self._history
        with self._checkpointer.saving_at_start_and_end():
            self._clone_log()
            self._publish()
            self._workers.runners.fill(1)
            if self._has_unheld_load:  # so that the best policy is never worse than the loaded one
                self._evaluation.request()
                self._evaluate_if_due()
            load_scipy()  # a slow import, made while the runners play their first trajectories
            with Progress(config.num_timesteps, "steps", status.step) as progress:
                while not (self._stop_reason() or self._reached_goal()):
                    was_cloning = self._warm_start.is_cloning
                    with history.metrics.timing("waiting"):
                        lockstep = config.synchronous or self._learner.needs_warm_up
                        reports = self._collector.take(lockstep=lockstep)
                    if reports:
                        with history.metrics.timing("updating"):
                            self._learn(reports)
                            self._publish()
                    history.add_statistics_if_due(self._workers.supervisor.restarts)
                    if was_cloning:  # no earlier weights are worth evaluating, or averaging in
                        self._evaluation.begin_with(self._weights(), status.seconds())
                    else:
                        self._evaluate_if_due()
                    self._checkpointer.save_if_due()
                    note = history.metrics.progress_note() + self._warm_start.progress_note()
                    progress.show(status.step, note)
            history.finish(self._workers.supervisor.restarts)
            with reminding("evaluating"):
                finished = self._evaluation.finish() and self._reached_goal()
        return str(finished or self._stop_reason())

    def _clone_log(self) -> None:
        if not self._warm_start.is_cloning_log:
            return
        # Cloning gets at most half of a time limit, except in a run that has to repeat.
        limit = None if self._config.synchronous else self._config.max_seconds
        deadline = self._stop.deadline - (limit or 0) / 2
        with reminding("cloning the log"):
            while self._warm_start.is_cloning_log and not self._stop_reason():
                self._warm_start.clone_log(is_out_of_time=time.monotonic() >= deadline)
                self._checkpointer.save_if_due()
        self._checkpointer.save()
        self._evaluation.begin_with(self._weights(), self._status.seconds())

    def _evaluate_if_due(self) -> None:
        status, scores = self._status, self._history.metrics.recent_scores
        is_last = status.course.reason() is not None
        self._evaluation.advance(self._weights(), status.seconds(), scores, is_last)

    def _add_evaluation(self, candidate: Candidate) -> None:
        steps = sum(episode.length for episode in candidate.episodes)
        for name, bound in limits_of(self._config).items():
            cost = mean_cost(candidate.episodes, name, bound).value
            self._status.multipliers[name].add_evaluation(cost, steps)
        self._warm_start.add_evaluation(candidate.episodes)
        if (league := self._status.league) and candidate.rating:
            league.add(candidate.weights.step, candidate.weights.vector, candidate.rating)
        self._history.add_evaluation(candidate)

    def _learn(self, reports: list[Report]) -> None:
        learner, metrics, status = self._learner, self._history.metrics, self._status
        moments = [report.moments for report in reports]
        steps = sum(report.steps for report in reports)
        elapsed, updates_before = self._pace.time_of(steps), learner.updates
        self._warm_start.before_update([report.lesson for report in reports])
        for report in reports if status.multipliers else ():
            status.multipliers.add_training(
                report.payload,
                elapsed * report.steps / steps,
                is_held=self._warm_start.holds_policy,
            )
        if learner.needs_warm_up:
            learner.warm_up(moments)
        else:
            lags = [learner.updates - report.version for report in reports]
            metrics.add({"policy_lag": statistics.fmean(lags)})
            payloads = [report.payload for report in reports]
            remaining = min(status.course.remaining(), self._time_remaining())
            for update in learner.update(payloads, moments, status.step, remaining):
                metrics.add(update)
            if self._collector.had_time_to_spare:  # compiling would stall the runners for no gain
                learner.put_off_compiling(learner.updates - updates_before)
        has_learned = learner.updates > updates_before
        was_held = self._warm_start.holds_policy
        metrics.add(self._warm_start.after_update(steps, elapsed, has_learned=has_learned))
        if was_held and not self._warm_start.holds_policy:
            self._evaluation.request()  # so that the best policy is never worse than this one
        metrics.add(status.multipliers.metrics())
        was_ending = status.course.ending
        for report in reports:
            status.step += report.steps
            self._history.add_report(report)
            status.course.add(
                status.step, status.seconds(), report.episodes, report.reward_per_step
            )
        if status.course.ending and not was_ending:
            why = ENDINGS[status.course.ending]
            say(f"At step {status.step:,} the run lowers its schedules, because {why}.")

    def _time_remaining(self) -> float:
        budget = self._time_budget
        return budget.remaining(self._status.course.episode_length()) if budget else 1.0

    def _stop_reason(self) -> str | None:
        return self._stop.reason() or (None if self._time_remaining() else "max_seconds")

    def _reached_goal(self) -> str | None:
        return "stop_at_score" if self._status.best.solves else self._status.course.reason()

    def _weights(self) -> Weights:
        return Weights(self._learner.updates, self._status.step, self._learner.weights)

    def _publish(self) -> None:
        self._workers.runners.runtime.publish(
            self._weights()._replace(task=self._warm_start.teaching())
        )
