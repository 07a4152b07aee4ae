"""Executes a plan, from starting the workers to the export, and records how the run ended.

Workers may be forked from this process, which is unsafe once TensorFlow has run. So the modules
that need TensorFlow are imported inside functions, normally after the workers have started.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_a3c.console import figure, say, warn, with_interval
from keras_a3c.evaluation.baseline import describe_baseline, describe_faults
from keras_a3c.evaluation.scores import describe_score
from keras_a3c.notebook import html_table
from keras_a3c.progress_line import reminding
from keras_a3c.runtime.local.launching import Launcher
from keras_a3c.settings.policy_names import RuleName
from keras_a3c.storage.checkpoint import Checkpoint
from keras_a3c.storage.exports import find_export_of
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.failure import record_failure
from keras_a3c.training.learner_setup import make_learner
from keras_a3c.training.planning.announcement import announce
from keras_a3c.training.planning.plan import Plan
from keras_a3c.training.status import RunStatus
from keras_a3c.training.stopping import ENDINGS, Callback, StopRequests
from keras_a3c.training.verdict import verdict
from keras_a3c.training.workers import start_workers

if TYPE_CHECKING:
    from keras_a3c.algorithms.learner import Learner
    from keras_a3c.serving.export import Exporter

_FINISHED_REASONS = ("num_timesteps", "stop_at_score", *ENDINGS)


@dataclasses.dataclass(frozen=True)
class Run:
    """The result of a call of `train`.

    Attributes:
        run_dir: the run folder.
        export_dir: the SavedModel of the best policy, such as `run_dir/export/1`.
        steps: agent steps, counting those from before a resume.
        best_score: the exported policy's mean over test episodes, which had no part in choosing
            it. None if it was not tested, or if different roles compete.
        reason: why it ended: `num_timesteps`, `stop_at_score`, `max_seconds` or `callback`. A run
            with no `num_timesteps` ends by `plateau`, `no_progress` or `upper_bound`, or in a game
            by `evenly_matched`.
        verdict: a few lines of text about the score and how training went.
        score_interval: the 95% interval of `best_score`. None if all episodes scored the same.
        score_episodes: how many test episodes there were. It is None for a run that was stored
            without a test, whose `best_score` is the best of its evaluations.
        estimate: for a run from a log alone, the estimated scores of the `log` and the `policy`,
            and `beats_log`, which is None where the log cannot tell.
        roles: in a PettingZoo environment, each role's mean over the test episodes.
    """

    run_dir: Path
    export_dir: Path
    steps: int
    best_score: float | None
    reason: str
    verdict: str = dataclasses.field(default="", compare=False)
    score_interval: tuple[float, float] | None = None
    score_episodes: int | None = None
    estimate: dict[str, Any] | None = dataclasses.field(default=None, hash=False)
    roles: dict[str, float] = dataclasses.field(default_factory=dict, hash=False)

    def _repr_html_(self) -> str:
        rows = {"Run": str(self.run_dir), "Steps": f"{self.steps:,}, ended by {self.reason}"}
        if self.best_score is not None:
            rows["Score"] = with_interval(self.best_score, self.score_interval)
        if len(self.roles) > 1:
            rows |= {f"Score as {name}": figure(mean) for name, mean in self.roles.items()}
        for name in ("policy", "log") if self.estimate and self.estimate["log"] is not None else ():
            rows[f"Estimate for the {name}"] = figure((self.estimate or {})[name])
        return html_table(rows | {"SavedModel": str(self.export_dir)})


def result_if_finished(plan: Plan, status: RunStatus) -> Run | None:
    """Returns a stored run's result, or None if it still has to train, be tested or export."""
    folder, solved = status.folder, status.best.solves
    if folder.read_status().get("state") != "finished":
        return None
    if plan.config.eval_episodes and status.best.policy and not status.best.score:
        return None  # the score is out of date, because a setting that affects it has changed
    if _lacks_comparison(plan, status):
        return None
    if not (reason := "stop_at_score" if solved else status.progress.reason_to_end()):
        return None
    export = find_export_of(_policy_to_export(status), _export_folder(plan, folder))
    if export is None:
        return None
    remedy = "--stop_at_score=none" if solved else "a larger --num_timesteps"
    further = f" To train it further, pass {remedy}." if plan.workload.plays else ""
    say(f"{folder.path} has already finished.{further}")
    summary = describe_score(status.best.score) if status.best.score else ""
    if not plan.workload.plays:
        summary = verdict(plan, [], status.stopping, None, None)
    if baseline := status.best.baseline:
        lines = (summary, describe_faults(baseline), describe_baseline(baseline))
        summary = "\n".join(filter(None, lines))
    return _result(status, export, reason, summary)


def _lacks_comparison(plan: Plan, status: RunStatus) -> bool:
    """Whether the stored test was not compared with `--baseline`, as far as a name can tell."""
    best = status.best
    if not (plan.config.baseline and plan.baseline and best.policy):
        return False
    is_object = isinstance(plan.config.baseline, RuleName)
    is_other = best.policy.info.config.baseline != best.config.baseline
    return is_object or is_other or best.baseline is None


def execute_plan(
    plan: Plan,
    status: RunStatus,
    learner: Learner | None,
    callbacks: Sequence[Callback],
    stop: StopRequests,
    launcher: Launcher | None,
    *,
    is_trial: bool,
) -> Run:
    """Trains, exports, and writes to `status.json` how the run ended, even if it failed.

    The caller has to defer signals. A signal during training makes this function return early,
    and the caller then raises the signal's exception.

    Args:
        learner: None to make one after the workers have started.
        launcher: starts the workers. None to choose one now.
        is_trial: the run is a trial of `tune`, which is not exported.
    """
    folder = status.folder
    announce(plan, folder.path)
    try:
        folder.begin(plan.stored_config, status.step, plan.unsigned_paths, plan.sources)
        status.write()
        own_loop = plan.extensions.sole("own_loop")
        starting = nullcontext() if own_loop else start_workers(plan, stop.signals, launcher)
        with starting as workers:
            # Signals may interrupt this block, which takes seconds and has nothing to save yet.
            with stop.signals.deferred(False), reminding("building the network"):
                learner = learner or make_learner(plan)
                from keras_a3c.serving.export import Exporter
                from keras_a3c.training.records.history import History
                from keras_a3c.training.trainer import Trainer
            history = History(plan, status, callbacks, stop)
            exporter = Exporter(learner.network, plan.policy_info(status.step))
            # Tracing the export is slow, so the trainer does it during the last evaluation.
            while_waiting = (lambda: None) if is_trial else exporter.prepare
            reason = (
                Trainer(plan, learner, workers, history, stop, while_waiting).run()
                if workers
                else own_loop(plan, learner, history, stop)
            )
        export = _export_folder(plan, folder)
        if reason != stop.signals.name and not is_trial:
            with reminding("exporting"):
                export = _export(plan, status, learner, exporter)
        status.write("finished" if reason in _FINISHED_REASONS else "stopped", reason)
    except BaseException as error:
        if stop.signals.interrupted:
            status.write("stopped", stop.signals.name)
            _say_stopped(status, stop)
            raise
        failure = record_failure(error, plan, status, learner)
        if failure is error:
            raise
        raise failure from error
    if reason == stop.signals.name:
        _say_stopped(status, stop)
    best = status.best
    summary = verdict(plan, list(history.scores), status.stopping, best.score, best.test)
    if plan.workload.plays and plan.config.greedy is None and not best.config.greedy:
        summary += "\nThe export samples its actions, which did clearly better than greedy ones."
    if reason in ENDINGS:
        summary += (
            f"\nThe run ended at step {status.step:,}, because {ENDINGS[reason]}. To train it "
            "further, resume it with a larger --num_timesteps."
        )
    if not (learner.updates or plan.extensions.demands().learns_alone):
        warn(f"The run ended by {reason} before its first update, so it learned nothing.")
        summary = "Nothing was learned. The export holds the weights that the run began with."
    return _result(status, export, reason, summary)


def _export_folder(plan: Plan, folder: RunFolder) -> Path:
    return Path(plan.config.export_dir or folder.export)


def _policy_to_export(status: RunStatus) -> Checkpoint:
    # There is no best policy if the run never evaluated, or if its file is damaged. In the second
    # case the user has already been warned.
    policy = status.best.policy or status.folder.policy("latest", warn)
    # The export gets the run's current settings, because a resume may have changed `--greedy`.
    return dataclasses.replace(
        policy, info=dataclasses.replace(policy.info, config=status.best.config)
    )


def _export(plan: Plan, status: RunStatus, learner: Learner, exporter: Exporter) -> Path:
    policy = _policy_to_export(status)
    learner.restore(policy.weights)
    folder = status.folder
    target = Path(plan.config.export_dir or folder.pinned(folder.export))
    version = exporter.write(policy.info, target, status.best.score).name
    return _export_folder(plan, folder) / version


def _say_stopped(status: RunStatus, stop: StopRequests) -> None:
    say(f"Stopped by {stop.signals.name} at step {status.step:,}. The same --run_dir resumes it.")


def _result(status: RunStatus, export: Path, reason: str, summary: str) -> Run:
    score = status.best.score
    mean, interval = score[:2] if score and not score.roles_compete else (None, None)
    episodes, roles = (score.episodes, score.roles) if score else (None, {})
    scored = mean, reason, summary, interval, episodes, status.further_entries().get("estimate")
    return Run(
        status.folder.path, export, status.step, *scored, {k: x[0] for k, x in roles.items()}
    )
