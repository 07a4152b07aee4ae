"""The evaluator of a game, which also plays matches between two of the run's policies."""

import time
from typing import Any

import numpy as np

from keras_a3c.extensions.self_play.openings import with_random_opening
from keras_a3c.policies.network import network_policy
from keras_a3c.policies.source import PolicySource
from keras_a3c.runtime.interface import Weights
from keras_a3c.seeds import Stream
from keras_a3c.training.selection.requests import EvaluationResult
from keras_a3c.training.selection.worker import Evaluator


class GameEvaluator(Evaluator):
    """In `Stream.MATCHES`, the weights' vector holds the policy's and then its rival's."""

    _needs_raw_observations = True  # for the opponent

    def __init__(self, *arguments: Any, opponent: PolicySource, **options: Any) -> None:
        super().__init__(*arguments, **options)
        env_spaces, is_greedy = self._preprocessor.env_spaces, self._config.greedy is not False
        self._opponent = opponent.load(env_spaces)
        self._load_rival, rival = self._loadable_stepper()
        self._matched = [
            with_random_opening(each, env_spaces) if is_greedy else each
            for each in (self._policy, network_policy(rival, self._roles.inputs, greedy=is_greedy))
        ]

    def _run_weights(self, weights: Weights) -> EvaluationResult:
        if (task := weights.task).stream != Stream.MATCHES:
            return super()._run_weights(weights)
        own, rivals = np.split(weights.vector, 2)
        self._load(own)
        self._load_rival(rivals)
        seats, started = len(set(self._roles.sides)), time.monotonic()
        # Each seed is played from every seat.
        seeds = np.repeat(self._seeds(Stream.MATCHES, task.end // seats, weights.step), seats)
        numbers = range(task.first + self._index, task.end, task.evaluators)
        return self._result(started, self._play(seeds.tolist(), numbers, *self._matched))
