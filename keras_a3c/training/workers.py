"""Starts a run's workers: the runners and the evaluator."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from keras_a3c.console import warn
from keras_a3c.runtime.interface import JobSpec, Runtime
from keras_a3c.runtime.local import LocalRuntime
from keras_a3c.runtime.pool import Pool, Supervisor
from keras_a3c.seeds import Stream, derive_seeds
from keras_a3c.settings.config import Config
from keras_a3c.training.plan import Plan


class Workers(NamedTuple):
    runners: Pool
    evaluator: Pool | None
    supervisor: Supervisor


def runner_seeds(plan: Plan, index: int, generation: int) -> list[int]:
    """Fresh for each runner, each replacement, and each step that a run resumes from."""
    count = plan.config.envs_per_runner + 1
    return derive_seeds(plan.config.seed, Stream.RUNNER, count, index, generation, plan.first_step)


@contextlib.contextmanager
def start_workers(plan: Plan) -> Iterator[Workers]:
    config = plan.config
    shared = {"config": config, "preprocessor": plan.preprocessor}

    def runner(index: int, generation: int) -> JobSpec:
        own = {
            "env_factory": plan.env_factory,
            "index": index,
            "seeds": runner_seeds(plan, index, generation),
        }
        return JobSpec("keras_a3c.runtime.runner:Runner", shared | own)

    def evaluator(_: int, generation: int) -> JobSpec:
        own = {"env_factory": plan.eval_env_factory, "generation": generation}
        return JobSpec("keras_a3c.evaluation.worker:Evaluator", shared | own)

    supervisor = Supervisor(config.runner_timeout, config.max_restarts, warn)
    with contextlib.ExitStack() as cleanup:
        runtime = cleanup.enter_context(contextlib.closing(_runners_runtime(config)))
        names = [f"runner {index}" for index in range(config.num_runners)]
        runners = Pool(runtime, supervisor, names, runner, config.queue_length)
        evaluators = None
        if config.eval_episodes:
            own_runtime = cleanup.enter_context(contextlib.closing(LocalRuntime()))
            evaluators = Pool(own_runtime, supervisor, ["the evaluator"], evaluator, 1)
        yield Workers(runners, evaluators, supervisor)


def _runners_runtime(config: Config) -> Runtime:
    if config.runtime == "local":
        return LocalRuntime()
    from keras_a3c.runtime.ray_runtime import RayRuntime

    return RayRuntime(config.runner_timeout)
