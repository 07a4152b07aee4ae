"""The worker that plays the rounds of episodes which the trainer asks for."""

import contextlib
import math
import time

from keras_a3c.envs.batch import BatchSpec, Episode
from keras_a3c.envs.batch_kinds import open_batch
from keras_a3c.envs.factory import EnvFactory
from keras_a3c.envs.preprocessing import Preprocessor
from keras_a3c.envs.repeatability import SEEDS_TO_REPLAY
from keras_a3c.evaluation.episodes import copies_to_evaluate
from keras_a3c.evaluation.network_policy import network_policy
from keras_a3c.evaluation.player import EpisodePlayer
from keras_a3c.evaluation.rounds import RoundResult
from keras_a3c.model.architecture import Architecture
from keras_a3c.model.network import build_network
from keras_a3c.model.weights import weights_loader
from keras_a3c.runtime.interface import Pulse, Weights
from keras_a3c.seeds import Stream, derive_seeds, seeded_globals
from keras_a3c.serving.graph import step_function
from keras_a3c.serving.policy import Stepper
from keras_a3c.settings.resolved import ResolvedConfig


class Evaluator:
    def __init__(
        self,
        pulse: Pulse,
        cleanup: contextlib.ExitStack,
        *,
        config: ResolvedConfig,
        env_factory: EnvFactory,
        preprocessor: Preprocessor,
        generation: int,
    ) -> None:
        self._config, self._generation = config, generation
        asked_for = () if config.eval_episodes == "auto" else (config.eval_episodes,)
        spec = BatchSpec(
            env_factory,
            copies_to_evaluate(config.envs_per_runner, *asked_for),
            preprocessor,
            heartbeat=pulse,
            first_index=config.num_runners * config.envs_per_runner,
        )
        [seed] = self._seeds(Stream.EVALUATION, 1)
        with seeded_globals(seed):
            self._player = EpisodePlayer(open_batch(spec), seed)
        cleanup.callback(self._player.close)
        network = build_network(preprocessor.spaces, Architecture.of(config), config.seed)
        self._load = weights_loader(network)
        stepper = Stepper(step_function(network, network.spaces), network.spaces, untraced=True)
        self._policy = network_policy(stepper, greedy=config.greedy)
        self._knows_order = False
        self._position: float = 0  # for recorded data: the fixed episode that comes next

    def run(self, weights: Weights) -> RoundResult:
        """Plays the `Round` that is the task of `weights`."""
        self._load(weights.vector)
        if not self._knows_order:
            seeds = self._seeds(Stream.EVALUATION, SEEDS_TO_REPLAY)
            self._player.find_order(self._policy, seeds)
            self._knows_order = True
        stream, first, end, fixed_so_far = weights.task
        is_fixed = stream == Stream.EVALUATION
        if self._player.in_sequence and not is_fixed and self._position < fixed_so_far:
            self._wind_to(fixed_so_far)  # fresh episodes take the data that follows the fixed ones
        started, cpu_started = time.monotonic(), time.process_time()
        if self._player.in_sequence and is_fixed:
            self._wind_to(first)
        # A policy that failed to confirm must not make the same episodes the bar for the next.
        seeds = self._seeds(stream, end, *([weights.step] if stream == Stream.CONFIRMATION else []))
        episodes = [e._replace(number=first + e.number) for e in self._play(seeds[first:])]
        self._position = end if is_fixed else math.inf
        seconds, cpu_seconds = time.monotonic() - started, time.process_time() - cpu_started
        return RoundResult(sorted(episodes), seconds, cpu_seconds)

    def _wind_to(self, first: int) -> None:
        """Brings recorded data to a fixed episode, so that every policy meets the same ones.

        Episodes on the way are played and not just reset, since the data may move with each step.
        """
        if self._position > first:
            self._player.rewind()
            self._position = 0
        self._play(self._seeds(Stream.EVALUATION, first)[int(self._position) :])

    def _play(self, seeds: list[int]) -> list[Episode]:
        return list(self._player.play(self._policy, seeds))

    def _seeds(self, stream: Stream, count: int, *key: int) -> list[int]:
        """A replacement takes other episodes, in case one of these is what kills an evaluator."""
        return derive_seeds(self._config.seed, stream, count, self._generation, *key)
