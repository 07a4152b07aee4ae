"""Carries a plan out, from the workers' start to the export, with `status.json` true at the end.

TensorFlow is imported only once the workers have started, so that they import theirs meanwhile.
"""

from __future__ import annotations

import contextlib
import dataclasses
import errno
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from keras_a3c.console import path_argument, say, warn
from keras_a3c.envs.reading import describe_reading
from keras_a3c.errors import ConfigError, TrainingError
from keras_a3c.machine import available_cores
from keras_a3c.model.architecture import Architecture
from keras_a3c.model.backend import start_tensorflow, tf
from keras_a3c.settings.variants import TORSOS
from keras_a3c.storage.exports import versions
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.plan import Plan
from keras_a3c.training.status import RunStatus
from keras_a3c.training.stopping import Callback, StopRequests
from keras_a3c.training.verdict import verdict
from keras_a3c.training.workers import start_workers

if TYPE_CHECKING:
    from keras_a3c.algorithms.learner import Learner

_FINISHED = ("num_timesteps", "stop_at_score")


@dataclasses.dataclass(frozen=True)
class Run:
    """How a call of `train` ended.

    Attributes:
        run_dir: the run folder.
        export_dir: the SavedModel of the best policy, such as `run_dir/export/1`.
        steps: agent steps, counting those from before a resume.
        best_score: the best policy's mean in evaluation. None if none has ended.
        reason: `num_timesteps`, `stop_at_score`, `max_seconds` or `callback`.
        verdict: a few lines for people, on the score and on what to try next, if anything.
    """

    run_dir: Path
    export_dir: Path
    steps: int
    best_score: float | None
    reason: str
    verdict: str = dataclasses.field(default="", compare=False)


def finished_earlier(plan: Plan, status: RunStatus) -> Run | None:
    """Returns the result of a stored run that the plan would add nothing to."""
    folder, solved = status.folder, status.best.solves
    exported = versions(_export_folder(plan, folder))
    if folder.read_status().get("state") != "finished" or not exported:
        return None
    if not solved and status.step < plan.config.num_timesteps:
        return None
    more = "--stop_at_score=none" if solved else "a larger --num_timesteps"
    say(f"{folder.path} has already finished. To train it further, pass {more}.")
    return _result(status, exported[-1], "stop_at_score" if solved else "num_timesteps")


def carry_out(
    plan: Plan,
    status: RunStatus,
    learner: Learner | None,
    callbacks: Sequence[Callback],
    started: float,
) -> Run:
    """Trains and exports. It makes the `learner`, if there is none yet."""
    config, folder, name = plan.config, status.folder, plan.env_factory.name
    doing = f"Resuming {name} at step {status.step:,}" if plan.resumed else f"Training {name}"
    say(f"{doing} with {config.algorithm} in {folder.path}")
    for entry, reading in describe_reading(plan.preprocessor, config.torso in TORSOS).items():
        say(f"  {entry}: {reading}")
    with StopRequests(deadline=started + (config.max_seconds or math.inf)) as stop:
        try:
            folder.begin(config, status.step)
            status.write()
            with start_workers(plan) as workers:
                learner = learner or make_learner(plan)
                from keras_a3c.training.history import History
                from keras_a3c.training.trainer import Trainer

                history = History(plan, status, callbacks, stop)
                reason = Trainer(plan, learner, workers, history, stop).run()
            export = _export_folder(plan, folder)
            if reason != stop.signal_name:
                export = _export_best(plan, folder, learner)
            status.write("finished" if reason in _FINISHED else "stopped", reason)
        except BaseException as error:
            failure = _explain(error, folder)
            with contextlib.suppress(OSError):
                status.write("failed", str(failure) or repr(failure))
            if failure is error:
                raise
            raise failure from error
        if stop.signal_name:
            say(
                f"Stopped by {stop.signal_name} at step {status.step:,}. The same --run_dir "
                "resumes it."
            )
    best = status.best
    summary = verdict(plan, history.digest, best.score, best.solves, path_argument(folder.path))
    return dataclasses.replace(_result(status, export, reason), verdict=summary)


def make_learner(plan: Plan) -> Learner:
    config, cores = plan.config, available_cores()
    # Synchronous runners rest during an update. Otherwise each that is here keeps a core.
    busy = 0 if config.synchronous or config.runtime == "ray" else config.num_runners
    device = start_tensorflow(max(1, cores - busy), config.device)
    from keras_a3c.algorithms.learner import Learner
    from keras_a3c.model.network import build_network

    with tf.device(device):
        network = build_network(plan.preprocessor.spaces, Architecture.of(config), config.seed)
        payloads = plan.algorithm.payloads_per_update(config.num_runners)
        learner = Learner(plan.algorithm(network, config), payloads, config.num_timesteps, device)
    try:
        if plan.resumed:
            learner.restore(plan.resumed.weights, plan.resumed.optimizer)
            learner.updates = plan.resumed.updates
        elif plan.loaded:
            learner.restore(plan.loaded.weights)
    except ValueError as error:
        raise ConfigError(
            f"The checkpoint does not fit --torso={config.torso}: {error}."
        ) from error
    return learner


def _export_folder(plan: Plan, folder: RunFolder) -> Path:
    return Path(plan.config.export_dir or folder.export)


def _export_best(plan: Plan, folder: RunFolder, learner: Learner) -> Path:
    from keras_a3c.serving.export import export_policy

    best = folder.policy("best", warn)
    learner.restore(best.weights)
    # With today's settings of the run, so that a changed `--greedy` is what gets served.
    info = dataclasses.replace(best.info, config=plan.config)
    return export_policy(learner.network, info, _export_folder(plan, folder))


def _result(status: RunStatus, export: Path, reason: str) -> Run:
    return Run(status.folder.path, export, status.step, status.best.score, reason)


def _explain(error: BaseException, folder: RunFolder) -> BaseException:
    """Gives a failure of the machine the type and words that users are promised."""
    if not isinstance(error, OSError):
        return error
    if error.errno in (errno.ENOSPC, errno.EDQUOT) or os.strerror(errno.ENOSPC) in str(error):
        return TrainingError(
            "The disk is full (no space left on device). The earlier checkpoints in "
            f"{folder.path} are whole."
        )
    return TrainingError(f"{type(error).__name__}: {error}")
