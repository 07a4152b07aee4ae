"""The worker that evaluates the weights which the trainer sends it."""

import contextlib
import time
from typing import NamedTuple

from keras_a3c.envs.source import EnvSource
from keras_a3c.envs.spaces import EnvSpaces
from keras_a3c.model.network import build_network
from keras_a3c.model.weights import weights_loader
from keras_a3c.runtime.interface import Pulse, Weights
from keras_a3c.serving.episodes import MAX_ENVS, play_episodes
from keras_a3c.serving.graph import step_function
from keras_a3c.serving.policy import Stepper
from keras_a3c.serving.scores import Evaluation, collect, merit
from keras_a3c.settings.config import Config
from keras_a3c.settings.seeds import Stream, derive_seeds
from keras_a3c.storage.checkpoint import Rating
from keras_a3c.training.periodic import awaits_confirmation


class Verdict(NamedTuple):
    evaluation: Evaluation
    rating: Rating
    cpu_seconds: float


class Evaluator:
    def __init__(
        self,
        pulse: Pulse,
        cleanup: contextlib.ExitStack,
        *,
        config: Config,
        source: EnvSource,
        env_spaces: EnvSpaces,
        generation: int,
    ) -> None:
        self._pulse, self._config = pulse, config
        # A replacement takes other episodes, in case one of these is what kills it.
        self._seeds = derive_seeds(config.seed, Stream.EVALUATION, config.eval_episodes, generation)
        self._envs = [
            cleanup.enter_context(source.make(config, reduce=True)) for _ in self._seeds[:MAX_ENVS]
        ]
        network = build_network(env_spaces, config)
        self._load = weights_loader(network)
        self._stepper = Stepper(step_function(network, env_spaces, None), env_spaces)
        self._passed: Verdict | None = None

    def run(self, weights: Weights) -> Verdict:
        """Plays the fixed episodes. Asked again about a policy that passed, it confirms it."""
        passed, self._passed = self._passed, None
        if passed is not None:
            return self._confirm(passed, weights.step)
        started = time.process_time()
        self._load(weights.vector)
        evaluation = self._play(self._seeds)
        rating = Rating(evaluation.mean, merit(evaluation), None)
        verdict = Verdict(evaluation, rating, time.process_time() - started)
        if awaits_confirmation(rating, self._config):
            self._passed = verdict
        return verdict

    def _confirm(self, passed: Verdict, step: int) -> Verdict:
        config, started = self._config, time.process_time()
        fresh = derive_seeds(config.seed, Stream.CONFIRMATION, config.eval_episodes, step)
        confirmed = min(passed.rating.merit, merit(self._play(fresh)))
        return passed._replace(
            rating=passed.rating._replace(confirmed=confirmed),
            cpu_seconds=passed.cpu_seconds + time.process_time() - started,
        )

    def _play(self, seeds: list[int]) -> Evaluation:
        return collect(
            play_episodes(self._stepper, self._envs, seeds, self._config, self._pulse.beat)
        )
