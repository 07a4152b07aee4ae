"""Gives the trainer a goal task's rewards, from one more copy of the environment.

`compute_reward` is a method, so it needs a copy. That copy lives in a process of its own, because a
simulator may crash, or may not share a process with TensorFlow. It is reset once and never stepped.
"""

import functools
import os
from collections.abc import Mapping

import numpy as np

from keras_a3c.alarm import Overdue, time_limit
from keras_a3c.console import warn
from keras_a3c.envs.batches.interface import BatchSpec
from keras_a3c.envs.batches.kinds import open_first_batch
from keras_a3c.envs.factory import EnvFactory
from keras_a3c.envs.goals import GoalMethods, Goals
from keras_a3c.errors import ConfigError, TrainingError
from keras_a3c.evaluation.episodes import copies_to_evaluate
from keras_a3c.isolation import Conversation, Crashed, isolated
from keras_a3c.seeds import Stream, derive_seeds, seeded_globals
from keras_a3c.settings.resolved import ResolvedConfig

_ATTEMPTS = 3  # at one call, each with a new process


class GoalProcess:
    """The `GoalJudge` of a run. Its process begins at `start`, or else at the first call."""

    def __init__(self, factory: EnvFactory, config: ResolvedConfig) -> None:
        # This copy's `env_index` follows those of the runners and of the evaluator.
        copies = config.envs_per_runner
        self._spec = BatchSpec(
            factory, first_index=config.num_runners * copies + copies_to_evaluate(copies)
        )
        [self._seed] = derive_seeds(config.seed, Stream.CHECK, 1)
        self._timeout = config.runner_timeout
        self._child: Conversation | None = None

    def start(self) -> Conversation:
        """Starts the process if it is not running. That is quickest before TensorFlow has run."""
        if self._child is None:
            self._child = isolated(functools.partial(_serve, self._spec, self._seed), self._timeout)
            next(self._child)
        return self._child

    def __call__(
        self, achieved: Goals, desired: Goals, info: Mapping[str, np.ndarray] = {}
    ) -> tuple[np.ndarray, np.ndarray | None]:
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                child = self.start()
                with time_limit(self._timeout):
                    rewards, terminated = child.send((achieved, desired, info))
                return rewards, terminated
            except (Crashed, Overdue, ConfigError) as error:
                self.close()
                cause = f"its process {error}" if isinstance(error, Crashed) else str(error)
                failure = f"compute_reward of {self._spec.factory.name} failed: {cause}."
                if attempt == _ATTEMPTS:
                    notes = getattr(error, "__notes__", [])
                    raise TrainingError("\n".join([failure, *notes])) from None
                warn(f"{failure} It is tried again in a new process.")
        raise AssertionError("the last attempt returns or raises")

    def close(self) -> None:
        if self._child is not None:
            self._child.close()
            self._child = None


def _serve(spec: BatchSpec, seed: int) -> Conversation:
    """Answers each pair of goals that it is sent. It makes the environment for the first pair."""
    os.setpgid(0, 0)  # so that a signal to the trainer's group leaves it time to end its update
    goals = yield None
    with seeded_globals(seed), open_first_batch(spec) as envs:
        envs.start([seed], endless=True)
        methods = GoalMethods(envs.description.spaces, envs.find_method)
        while True:
            goals = yield methods(*goals)
