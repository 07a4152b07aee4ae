"""Asks an expert what it would do in each state that a runner reaches."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from keras_a3c.algorithms.steps import Steps
from keras_a3c.envs.batches.episode_tracker import Step
from keras_a3c.envs.batches.interface import EnvBatch
from keras_a3c.envs.policies import BatchActor, BatchPolicy
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.leaves import Arrays
from keras_a3c.envs.spaces.preprocessing import Preprocessor


class Labelling(NamedTuple):
    """The `Weights.task` of a runner with an expert. Once it is None, it stays so."""

    expert_plays: bool  # in place of the network, which has learned nothing yet


class LabellingBatch:
    """Stands in for a batch with no preprocessor, whose own observations the expert needs.

    Attributes:
        observations: the batch's, preprocessed for the network.
        task: says what to do in the next trajectory.
    """

    def __init__(
        self, envs: EnvBatch, preprocessor: Preprocessor, expert: BatchPolicy, seed: int
    ) -> None:
        self._envs, self._preprocess = envs, preprocessor.apply
        self._ask = BatchActor(expert, envs, lambda episode: seed + episode)
        self._rewards = np.zeros(len(envs.first), np.float32)
        self._advice: list[Arrays] = []
        self.observations = self._preprocess(envs.observations)
        self.task: Labelling | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._envs, name)

    def step(self, actions: Arrays) -> Step:
        if self.task:
            self._envs.spec.heartbeat.beat()
            self._advice.append(advice := self._ask(self._rewards))
            if self.task.expert_plays:
                actions = {name: array.copy() for name, array in advice.items()}
        step = self._envs.step(actions)
        self._rewards, self.observations = step.rewards, self._preprocess(self._envs.observations)
        finals = step.final_observations
        return step._replace(final_observations=finals and self._preprocess(finals))

    def label(self, steps: Steps, to_samples: Callable[[Arrays], np.ndarray]) -> Steps | None:
        """Returns the trajectory that has just been played, as a demonstration.

        If the expert played it, this also puts the expert's actions into `steps`.
        """
        if not self.task:
            return None
        labels, self._advice = np.stack(list(map(to_samples, self._advice))), []
        if self.task.expert_plays:
            steps["samples"] = labels
        kept = steps.select(
            "observations", "first", "samples", "playing", "initial_state", "stream"
        )
        return kept.with_columns(labels=labels)


class Labeller:
    """The `RunnerHook` that plays through a `LabellingBatch`."""

    def __init__(self, load_expert: Callable[[EnvSpaces], BatchPolicy]) -> None:
        self._load_expert = load_expert

    def wrap(self, envs: EnvBatch, preprocessor: Preprocessor, network: Any, seed: int) -> EnvBatch:
        expert = self._load_expert(preprocessor.env_spaces)
        self._batch = LabellingBatch(envs, preprocessor, expert, seed)
        self._to_samples = network.distribution.to_samples
        return cast(EnvBatch, self._batch)

    def begin(self, task: Labelling | None) -> None:
        self._batch.task = task

    def finish(self, steps: Steps) -> Steps | None:
        return self._batch.label(steps, self._to_samples)
