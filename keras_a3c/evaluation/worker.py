"""The worker that evaluates the weights which the trainer sends it."""

import contextlib

from keras_a3c.envs.batch import BatchSpec, Episode
from keras_a3c.envs.batch_kinds import open_batch
from keras_a3c.envs.factory import EnvFactory
from keras_a3c.envs.preprocessing import Preprocessor
from keras_a3c.evaluation.episodes import batch_size, play_episodes
from keras_a3c.evaluation.rating import Rated
from keras_a3c.evaluation.stages import Stages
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
        self._greedy = config.greedy
        # A replacement takes other episodes, in case one of these is what kills it.
        seeds = derive_seeds(config.seed, Stream.EVALUATION, config.eval_episodes, generation)
        spec = BatchSpec(
            env_factory,
            batch_size(config.eval_episodes, config.envs_per_runner),
            preprocessor,
            heartbeat=pulse,
            first_index=config.num_runners * config.envs_per_runner,
        )
        with seeded_globals(seeds[0]):
            self._envs = cleanup.enter_context(open_batch(spec))
        network = build_network(preprocessor.spaces, Architecture.of(config), config.seed)
        self._load = weights_loader(network)
        self._stepper = Stepper(
            step_function(network, network.spaces), network.spaces, untraced=True
        )
        self._stages = Stages(config, seeds, self._play)

    def run(self, weights: Weights) -> Rated:
        """Plays one stage. Asked again about the same policy, it plays the next."""
        self._load(weights.vector)
        return self._stages.play_next(weights.step)

    def _play(self, seeds: list[int]) -> list[Episode]:
        return list(play_episodes(self._stepper, self._envs, seeds, greedy=self._greedy))
