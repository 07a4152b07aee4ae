"""The worker that evaluates the weights which the trainer sends it."""

import contextlib
import time

from keras_a3c.envs.batch import BatchSpec, Episode
from keras_a3c.envs.batch_kinds import open_batch
from keras_a3c.envs.factory import EnvFactory
from keras_a3c.envs.preprocessing import Preprocessor
from keras_a3c.evaluation.episodes import batch_size, play_episodes
from keras_a3c.evaluation.rating import Rated, awaits_confirmation, rate
from keras_a3c.model.architecture import Architecture
from keras_a3c.model.network import build_network
from keras_a3c.model.weights import weights_loader
from keras_a3c.runtime.interface import Pulse, Weights
from keras_a3c.seeds import Stream, derive_seeds, seeded_globals
from keras_a3c.serving.graph import step_function
from keras_a3c.serving.policy import Stepper
from keras_a3c.settings.config import Config


class Evaluator:
    def __init__(
        self,
        pulse: Pulse,
        cleanup: contextlib.ExitStack,
        *,
        config: Config,
        env_factory: EnvFactory,
        preprocessor: Preprocessor,
        generation: int,
    ) -> None:
        self._seed, self._greedy, self._target = config.seed, config.greedy, config.stop_at_score
        # A replacement takes other episodes, in case one of these is what kills it.
        self._seeds = derive_seeds(config.seed, Stream.EVALUATION, config.eval_episodes, generation)
        spec = BatchSpec(
            env_factory,
            batch_size(config.eval_episodes, config.envs_per_runner),
            preprocessor,
            heartbeat=pulse,
            first_index=config.num_runners * config.envs_per_runner,
        )
        with seeded_globals(self._seeds[0]):
            self._envs = cleanup.enter_context(open_batch(spec))
        network = build_network(preprocessor.spaces, Architecture.of(config), config.seed)
        self._load = weights_loader(network)
        self._stepper = Stepper(step_function(network, network.spaces), network.spaces)
        self._passed: list[Episode] = []  # the fixed episodes of a policy that awaits confirmation
        self._started = 0.0

    def run(self, weights: Weights) -> Rated:
        """Plays the fixed episodes. Asked again about a policy that passed, it plays fresh ones."""
        if self._passed:
            seeds = derive_seeds(self._seed, Stream.CONFIRMATION, len(self._seeds), weights.step)
            fixed, fresh = self._passed, self._play(seeds)
        else:
            self._started = time.process_time()
            self._load(weights.vector)
            fixed, fresh = self._play(self._seeds), []
        rated = rate(fixed, fresh, time.process_time() - self._started)
        self._passed = fixed if awaits_confirmation(rated.rating, self._target) else []
        return rated

    def _play(self, seeds: list[int]) -> list[Episode]:
        return list(play_episodes(self._stepper, self._envs, seeds, greedy=self._greedy))
