"""Starts a run's workers: the runners and the evaluator."""

import contextlib
import sys
from collections.abc import Iterator
from typing import NamedTuple

from keras_a3c.console import warn
from keras_a3c.envs.checks.probe import SLOW_SECONDS
from keras_a3c.machine import available_cores
from keras_a3c.model.backend import import_tensorflow, is_safe_to_fork
from keras_a3c.runtime.interface import JobSpec, Runtime
from keras_a3c.runtime.local.forking import best_launcher
from keras_a3c.runtime.local.launching import Launcher
from keras_a3c.runtime.local.runtime import LocalRuntime
from keras_a3c.runtime.pool import Pool, Supervisor
from keras_a3c.seeds import Stream, derive_seeds
from keras_a3c.settings.config import Config
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.signals import StopSignals
from keras_a3c.training.planning.plan import Plan
from keras_a3c.training.selection.evaluators import Evaluators
from keras_a3c.user_code import has_imported_user_code, search_working_directory

_EVALUATOR = JobSpec("keras_a3c.training.selection.worker:Evaluator", {})
_MAX_EVALUATORS = 10  # the episodes in a confirmation


class Workers(NamedTuple):
    """A run's worker processes. There is no evaluator with `--eval_episodes=0`."""

    runners: Pool
    evaluator: Evaluators | None
    supervisor: Supervisor


def runner_seeds(plan: Plan, index: int, generation: int) -> list[int]:
    """Returns a runner's seeds: one for each of its environments, and one for its actions.

    They differ between runners, after each restart of a runner (`generation`), and after a resume.
    """
    count = plan.config.envs_per_runner + 1
    return derive_seeds(plan.config.seed, Stream.RUNNER, count, index, generation, plan.first_step)


@contextlib.contextmanager
def start_workers(
    plan: Plan, signals: StopSignals, launcher: Launcher | None = None
) -> Iterator[Workers]:
    """Starts the runners and the evaluator, and ends them when the block is left."""
    config = plan.config
    shared = {"config": config, "preprocessor": plan.preprocessor}

    def runner_job(index: int, generation: int) -> JobSpec:
        own = {
            "env_factory": plan.env_factory,
            "index": index,
            "seeds": runner_seeds(plan, index, generation),
            "first_step": plan.first_step,
            "info_names": plan.info_names,
            "hook": plan.extensions.sole("runner_hook"),
        }
        return JobSpec("keras_a3c.runtime.runner:Runner", shared | own, _runners_niceness(plan))

    def evaluator_job(index: int, generation: int) -> JobSpec:
        own = {"env_factory": plan.eval_env_factory, "index": index, "generation": generation}
        job = plan.extensions.sole("evaluator") or _EVALUATOR
        return JobSpec(job.entry_point, shared | own | {"baseline": plan.baseline} | job.arguments)

    supervisor = Supervisor(config.runner_timeout, config.max_restarts, warn)
    with contextlib.ExitStack() as cleanup:
        launcher = launcher or cleanup.enter_context(contextlib.closing(_launcher(config, signals)))
        runtime = cleanup.enter_context(contextlib.closing(_runners_runtime(plan, launcher)))
        names = [f"runner {index}" for index in range(config.num_runners)]
        # The `Collector` may ask for one trajectory more, while it waits.
        runners = Pool(runtime, supervisor, names, runner_job, config.queue_length + 1)
        evaluator = None
        if config.eval_episodes:
            local_runtime = cleanup.enter_context(contextlib.closing(LocalRuntime(launcher)))
            pool = Pool(local_runtime, supervisor, ["the evaluator"], evaluator_job, 1)
            evaluator = Evaluators(pool, _most_evaluators(plan))
        yield Workers(runners, evaluator, supervisor)


def _runners_niceness(plan: Plan) -> int:
    """Returns by how much the runners lower their priority.

    New weights wake all runners at once. If no core is left for the trainer, quick runners would
    take its core, and then wait for its next update. Slow ones need all the time that they can get.
    """
    fill_the_cores = plan.config.num_runners >= available_cores()
    return 10 if fill_the_cores and plan.probed.timing.cost <= SLOW_SECONDS else 0


def _most_evaluators(plan: Plan) -> int:
    """Returns how many evaluators may share a request.

    They are added by the clock, so an episode must not depend on which of them plays it. A factory
    that takes `env_index` may have only so many ports or licences. An environment that mostly waits
    needs no core of its own, so it may have as many evaluators as runners.
    """
    factory, probed = plan.eval_env_factory, plan.probed
    is_vector = plan.kind.fixed_copies or factory.is_given("num_envs")
    if is_vector or probed.uses_global_random is not False or factory.is_given("env_index"):
        return 1
    waiting = plan.config.num_runners if probed.timing.mostly_waits else 0
    return min(max(available_cores(), waiting), _MAX_EVALUATORS)


def early_launcher(config: Config) -> Launcher | None:
    """Starts the launcher now, if it is certain that workers cannot be forked from this process.

    Its fork server then imports TensorFlow while the run is being planned.
    """
    if names_a_module := ":" in (config.env_id or ""):
        search_working_directory()
    return (
        best_launcher(fork_this_process=False) if names_a_module or not is_safe_to_fork() else None
    )


def _launcher(config: ResolvedConfig, signals: StopSignals) -> Launcher:
    """Returns a launcher that forks workers from this process if that is safe.

    A fork would inherit any connection or file that the user's module has opened, and any display
    that rendering has opened. It is also unsafe once TensorFlow has run.
    """
    renders = config.display or config.monitor or "render_mode" in config.env_kwargs
    safe_to_fork = is_safe_to_fork() and not (has_imported_user_code() or renders)
    if fork_this_process := safe_to_fork and sys.platform == "linux" and config.runtime == "local":
        # Signals may interrupt the import, which takes seconds and has nothing to save.
        with signals.deferred(False):
            import_tensorflow()
    return best_launcher(fork_this_process=fork_this_process)


def _runners_runtime(plan: Plan, launcher: Launcher) -> Runtime:
    config = plan.config
    # An update that waits for every runner can repeat, if each plays the weights of its request.
    max_lag = config.queue_length if plan.workload.waits_for_every_runner else None
    if config.runtime == "local":
        return LocalRuntime(launcher, max_lag)
    from keras_a3c.runtime.ray.runtime import RayRuntime

    return RayRuntime(config.runner_timeout, keeps_versions=max_lag is not None)
