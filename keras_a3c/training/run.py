"""The entry point `train`, which locks a run folder, makes a plan, and executes it."""

import contextlib
import dataclasses
import math
import os
import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Unpack

from keras_a3c.console import say
from keras_a3c.envs.checks.probe import BEFORE_TRAINING
from keras_a3c.envs.factory import EnvFn
from keras_a3c.envs.spaces.sets.rows import MAX_GROWN_SET_SIZE
from keras_a3c.errors import ConfigError, SetTooLargeError
from keras_a3c.isolation import ISOLATED_VARIABLE
from keras_a3c.model.architecture import Architecture
from keras_a3c.model.backend import check_keras_backend
from keras_a3c.notebook import in_notebook
from keras_a3c.runtime.interface import WORKER_VARIABLE
from keras_a3c.runtime.local.launching import Launcher
from keras_a3c.runtime.ray.cluster import ENDED_BY_RAY, joined_cluster
from keras_a3c.settings.config import Config
from keras_a3c.settings.keywords import Settings, as_config, with_settings
from keras_a3c.signals import StopSignals, stop_signals
from keras_a3c.storage.run_folder import RunFolder, new_folder
from keras_a3c.storage.sentinel import sentinel
from keras_a3c.training.extension import Extension
from keras_a3c.training.learner_setup import make_learner
from keras_a3c.training.lifecycle import Run, execute_plan, result_if_finished
from keras_a3c.training.planning.plan import Plan, make_plan
from keras_a3c.training.records.live_curve import LiveCurve
from keras_a3c.training.status import RunStatus
from keras_a3c.training.stopping import Callback, StopRequests
from keras_a3c.training.workers import early_launcher


@with_settings
def train(
    config: Config | str | None = None,
    callbacks: Sequence[Callback] = (),
    *,
    env_fn: EnvFn | None = None,
    extensions: Sequence[Extension] = (),
    trust: bool = False,
    **settings: Unpack[Settings],
) -> Run:
    """Trains, or resumes `run_dir`, and exports the best policy. It ends by printing the verdict.

    Ctrl-C raises `KeyboardInterrupt`, and SIGTERM or SIGHUP `SystemExit`, after a checkpoint.

    Args:
        config: an environment's id, or a `Config`.
        settings: the flags of `keras-a3c train`. They override those of a `Config`.
        callbacks: each is called with a dict of the latest statistics, at every
            `stats_interval` and evaluation. Returning True stops the run.
        env_fn: makes an environment from `config.env_kwargs`, in place of `config.env_id`.
        extensions: features of your own. A run does not store them, so pass them again to resume.
        trust: import and call the `module:name` settings of the run that is resumed or loaded,
            whatever they lead to.

    Raises:
        ConfigError: if the settings, the environment or the run folder cannot be used.
        TrainingError: if the run fails.
    """
    curve = [LiveCurve()] if in_notebook() else []
    if not (isinstance(callbacks, Sequence) and all(map(callable, callbacks))):
        raise ConfigError("callbacks takes a list of functions.")
    config = as_config(config, settings)
    run = run_training(config, [*callbacks, *curve], env_fn, trust=trust, extensions=extensions)
    for each in curve:
        each.draw()
    say(run.verdict)
    return run


def run_training(
    config: Config,
    callbacks: Sequence[Callback],
    env_fn: EnvFn | None = None,
    trial_launcher: Launcher | None = None,
    *,
    trust: bool,
    extensions: Sequence[Extension] = (),
) -> Run:
    """Implements `train`, and the trials of `tune`.

    Args:
        trial_launcher: starts a trial's workers. A trial skips random play and the export.
    """
    started = time.monotonic()
    if WORKER_VARIABLE in os.environ or ISOLATED_VARIABLE in os.environ:
        # This is a worker, or the process that inspects the environment, and it is importing the
        # user's module.
        raise ConfigError(
            "a module that it imports calls keras_a3c.train. Put that call under `if __name__ "
            "== '__main__':`"
        )
    if not all(isinstance(each, Extension) for each in extensions):
        raise ConfigError("extensions takes a list of instances of keras_a3c.Extension.")
    check_keras_backend()
    with stop_signals() as signals:
        call = _Call(callbacks, env_fn, trial_launcher, trust, extensions, signals, started)
        outcome = _attempt(call, config)
        while not isinstance(outcome, Run):
            run_dir, capacity = outcome
            say(f"A set has outgrown --max_set_size, so the run goes on with {capacity:,} rows.")
            outcome = _attempt(call, dataclasses.replace(config, run_dir=run_dir), capacity)  # type: ignore[call-arg]
        return outcome


class _Call(NamedTuple):
    """The arguments of `run_training`, the signals that it has caught, and when it began."""

    callbacks: Sequence[Callback]
    env_fn: EnvFn | None
    trial_launcher: Launcher | None
    trust: bool
    extensions: Sequence[Extension]
    signals: StopSignals
    started: float


def _attempt(call: _Call, config: Config, capacity: int = 0) -> Run | tuple[Path, int]:
    """Plans and executes a run. If its sets have to grow, returns its folder and their capacity."""
    began, signals, trust = time.monotonic(), call.signals, call.trust
    with contextlib.ExitStack() as stack:
        folder = RunFolder(config.run_dir, trust=trust) if config.run_dir else None
        existing = folder if folder and folder.holds_run() else None
        if existing:
            stack.enter_context(existing.claimed())
        elif folder:
            folder.check_unused()
        if not (launcher := call.trial_launcher) and (launcher := early_launcher(config)):
            stack.callback(launcher.close)
        probe_budget = None if call.trial_launcher else BEFORE_TRAINING
        plan = make_plan(
            config,
            call.env_fn,
            existing,
            probe_budget,
            trust=trust,
            capacity=capacity,
            extensions=call.extensions,
        )
        signals.raise_if_noted()
        status = RunStatus(plan, existing, began) if existing else None
        if status and (finished := result_if_finished(plan, status)):
            return finished
        if plan.goals:
            stack.enter_context(contextlib.closing(plan.goals)).start()
        if plan.config.runtime == "ray":
            stack.enter_context(joined_cluster(plan.config))
        # Only TensorFlow can find a mistake in the user's layers, or a missing GPU. In those cases
        # the learner is made now, so that the error leaves no folder and no workers behind.
        may_fail = Architecture.of(plan.config).user_code() or plan.config.device == "gpu"
        learner = make_learner(plan) if may_fail else None
        signals.raise_if_noted()
        folder = folder or _new_folder(plan)
        if not existing:
            stack.enter_context(folder.claimed())
        if plan.config.runtime == "ray":
            stack.enter_context(sentinel(folder, ENDED_BY_RAY))
        stop = StopRequests(signals, deadline=call.started + (plan.config.max_seconds or math.inf))
        with signals.deferred():
            status = status or RunStatus(plan, folder, began)
            try:
                is_trial = call.trial_launcher is not None
                return execute_plan(
                    plan, status, learner, call.callbacks, stop, launcher, is_trial=is_trial
                )
            except SetTooLargeError as error:
                if not plan.sets_may_grow or error.rows > MAX_GROWN_SET_SIZE:
                    raise
                return folder.path, min(2 * error.rows, MAX_GROWN_SET_SIZE)


def _new_folder(plan: Plan) -> RunFolder:
    name = re.sub(r"[^\w.-]+", "_", plan.config.preset or plan.env_factory.name).strip("_")[:80]
    return new_folder(f"runs/{name}-{time.strftime('%Y%m%d-%H%M%S')}")
