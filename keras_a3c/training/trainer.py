"""The trainer's loop: take from the runners, update, publish, and keep the books."""

import time

import numpy as np

from keras_a3c.algorithms.learner import Learner
from keras_a3c.model.weights import vector_to_arrays
from keras_a3c.runtime.interface import Weights
from keras_a3c.runtime.runner import Report
from keras_a3c.settings.console import Progress, say, warn
from keras_a3c.settings.errors import TrainingError
from keras_a3c.storage.checkpoint import Checkpoint, Rating, write_checkpoint
from keras_a3c.storage.formats import PolicyInfo
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.averaging import averaged
from keras_a3c.training.crew import Crew
from keras_a3c.training.history import History
from keras_a3c.training.periodic import Candidate, PeriodicEvaluation, crossed, improves, solves
from keras_a3c.training.plan import Plan
from keras_a3c.training.signals import StopSignals

_POLL_SECONDS = 0.1
_CHECKPOINT_SECONDS = 300.0
_MAX_SKIPPED_IN_A_ROW = 10


class Trainer:
    """Drives one invocation of a run.

    Attributes:
        step: agent steps that have been learned from, over all invocations.
        best: the rating of the policy in `best/`.
    """

    def __init__(
        self,
        plan: Plan,
        folder: RunFolder,
        learner: Learner,
        crew: Crew,
        history: History,
        signals: StopSignals,
        deadline: float,
        best: Rating | None,
    ) -> None:
        self._plan, self._config, self._folder = plan, plan.config, folder
        self._learner, self._crew, self._history = learner, crew, history
        self._signals, self._deadline = signals, deadline
        self.step, self.best = plan.first_step, best
        self._updates = plan.resumed.updates if plan.resumed else 0
        self._average = self._weights()
        self._evaluation = None
        if crew.evaluator is not None:
            self._evaluation = PeriodicEvaluation(plan.config, crew.evaluator, self.step)
        self._taken: list[Report] = []
        self._warming_up = learner.needs_warm_up()
        self._skipped_in_a_row = 0
        self._saved_at = time.monotonic()
        self._reported_step = self.step

    def run(self) -> str:
        """Trains until there is a reason to stop, and returns it. Ends with a checkpoint."""
        try:
            if self._plan.resumed is None:
                self._save()
            self._publish()
            with Progress(
                self._config.num_timesteps, "steps", min(self.step, self._config.num_timesteps)
            ) as progress:
                while not (self._interruption() or self._goal()):
                    self._iterate()
                    score = self._history.metrics.recent_score()
                    progress.show(
                        self.step, "no score yet" if score is None else f"score {score:.4g}"
                    )
            if self.step > self._reported_step:
                self._report()
            if summary := self._history.metrics.time_summary():
                say(f"Time spent by {summary}.")
            reason = (self._goal() and self._evaluate_last()) or self._interruption()
        except BaseException as error:
            if not isinstance(error, OSError) and np.isfinite(self._learner.weights).all():
                self._save()
            raise
        self._save()
        assert reason is not None
        return reason

    def _goal(self) -> str | None:
        if solves(self.best, self._config):
            return "stop_at_score"
        return "num_timesteps" if self.step >= self._config.num_timesteps else None

    def _interruption(self) -> str | None:
        if self._signals.name:
            return self._signals.name
        if self._history.stop_requested:
            return "callback"
        return "max_seconds" if time.monotonic() >= self._deadline else None

    def _iterate(self) -> None:
        config, before, started = self._config, self.step, time.perf_counter()
        reports = self._take()
        waited = time.perf_counter() - started
        if reports:
            self._learn(reports)
        busy = time.perf_counter() - started - waited
        self._history.metrics.add_seconds("trainer", {"waiting": waited, "updating": busy})
        if crossed(config.stats_interval, before, self.step):
            self._report()
        self._evaluate()
        overdue = time.monotonic() - self._saved_at >= _CHECKPOINT_SECONDS
        if overdue or crossed(config.checkpoint_interval, before, self.step):
            self._save()

    def _take(self) -> list[Report]:
        """Returns the reports for one update, or none if they have not all arrived."""
        config, runners, algorithm = self._config, self._crew.runners, self._learner.algorithm
        # In lockstep, runners start only here: after the last update was published.
        lockstep = config.synchronous or self._warming_up
        runners.fill(1 if lockstep else config.queue_length)
        if lockstep or algorithm.waits_for_every_runner:
            self._taken = runners.take_from_each(_POLL_SECONDS)
        else:
            self._taken += runners.take_any(_POLL_SECONDS)
        if not lockstep:
            runners.fill(config.queue_length)  # they play on while the trainer updates
        if len(self._taken) < (1 if algorithm.on_runner else config.num_runners):
            return []
        reports, self._taken = self._taken, []
        return reports

    def _learn(self, reports: list[Report]) -> None:
        config, metrics = self._config, self._history.metrics
        moments = [report.moments for report in reports]
        if self._warming_up:
            self._learner.warm_up(moments)
            self._warming_up = False
        else:
            metrics.add(
                {
                    "policy_lag": float(
                        np.mean([self._updates - report.version for report in reports])
                    )
                }
            )
            for update in self._learner.update(
                [report.payload for report in reports], moments, self.step
            ):
                self._updates += 1
                metrics.add(update)
                self._check_skipped(update["skipped"])
        if not np.isfinite(self._learner.weights).all():
            raise TrainingError(
                f"The weights or their statistics overflowed after step {self.step:,}, and "
                "were not saved. "
                "Lower --learning_rate, or scale the environment's values down."
            )
        for report in reports:
            self.step += config.envs_per_runner * config.num_local_steps
            self._history.add_report(self.step, report)
        self._publish()
        self._average = averaged(self._average, self._weights(), config.average_steps)

    def _check_skipped(self, skipped: float) -> None:
        self._skipped_in_a_row = self._skipped_in_a_row + 1 if skipped else 0
        if self._skipped_in_a_row == 1:
            warn(f"Skipped an update after step {self.step:,}: its loss or gradient is not finite.")
        if self._skipped_in_a_row >= _MAX_SKIPPED_IN_A_ROW:
            raise TrainingError(
                f"The loss or gradient was not finite in {_MAX_SKIPPED_IN_A_ROW} updates in a "
                "row, up to step "
                f"{self.step:,}. Try a lower --learning_rate, or --normalize_rewards."
            )

    def _weights(self) -> Weights:
        return Weights(self._updates, self.step, self._learner.weights)

    def _publish(self) -> None:
        self._crew.runners.runtime.publish(self._weights())

    def _report(self) -> None:
        self._reported_step = self.step
        self._history.add_statistics(self.step, self._crew.supervisor.restarts)
        self._write_status()

    def _write_status(self) -> None:
        best_score = self.best and self.best.mean
        self._folder.write_status("running", None, self.step, self._history.seconds(), best_score)

    def _save(self) -> None:
        info = PolicyInfo(self._config, self._plan.env_spaces, self.step)
        checkpoint = Checkpoint(
            info, *self._learner.arrays(), self._history.seconds(), self._updates
        )
        self._folder.save_checkpoint(checkpoint)
        self._saved_at = time.monotonic()

    def _evaluate(self) -> None:
        if (evaluation := self._evaluation) is None:
            return
        synchronous = self._config.synchronous
        if not (synchronous and evaluation.pending):
            self._receive_verdict(evaluation, 0.0)  # first, because its cost spaces the next
        if evaluation.confirming:  # the run is likely to end, so the evaluator gets the CPU
            self._await_verdict(evaluation)
        due = evaluation.due(self.step, self._history.metrics.recent_score())
        if synchronous and due:
            self._await_verdict(evaluation)  # a result counts when the next is due: a fixed step
        if due and not evaluation.pending and not self._goal():
            evaluation.start(Candidate(self._average, self._history.seconds()))

    def _evaluate_last(self) -> str | None:
        """Gives the final weights their chance to be the best. None if interrupted."""
        if (evaluation := self._evaluation) is None or solves(self.best, self._config):
            return self._goal()
        self._await_verdict(evaluation)
        evaluated = evaluation.last_step == self.step > self._plan.first_step
        if not (evaluation.pending or evaluated or solves(self.best, self._config)):
            evaluation.start(Candidate(self._average, self._history.seconds()))
            self._await_verdict(evaluation)
        return None if evaluation.pending else self._goal()

    def _await_verdict(self, evaluation: PeriodicEvaluation) -> None:
        while evaluation.pending and not self._signals.name and time.monotonic() < self._deadline:
            self._receive_verdict(evaluation, _POLL_SECONDS)

    def _receive_verdict(self, evaluation: PeriodicEvaluation, timeout: float) -> None:
        if (ended := evaluation.poll(timeout)) is None:
            return
        (weights, seconds), verdict = ended
        self._history.add_evaluation(self.step, weights.step, seconds, verdict.evaluation)
        if improves(verdict.rating, self.best, self._config):
            self._save()  # first, so that a resumed history always holds the best policy's step
            info = PolicyInfo(self._config, self._plan.env_spaces, weights.step)
            arrays = vector_to_arrays(self._learner.network, weights.vector)
            best = Checkpoint(
                info, arrays, seconds=seconds, updates=weights.version, rating=verdict.rating
            )
            write_checkpoint(self._folder.best_file, best)
            self.best = verdict.rating
            self._write_status()
