"""The evaluator: the worker process that plays the episodes that the trainer requests."""

import contextlib
import time
from collections.abc import Callable

import numpy as np

from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.envs.batches.interface import BatchSpec
from keras_a3c.envs.batches.kinds import open_batch
from keras_a3c.envs.checks.repeatability import SEEDS_TO_REPLAY
from keras_a3c.envs.factory import EnvFactory
from keras_a3c.envs.policies import BatchPolicy, Opposition
from keras_a3c.envs.spaces.preprocessing import Preprocessor
from keras_a3c.envs.spaces.privileged import policy_spaces
from keras_a3c.envs.spaces.space_json import spaces_to_json
from keras_a3c.evaluation.episodes import copies_to_evaluate
from keras_a3c.evaluation.player import EpisodePlayer
from keras_a3c.evaluation.step_recorder import Wanted
from keras_a3c.model.acting import PaddedStepper
from keras_a3c.model.architecture import Architecture
from keras_a3c.model.network import build_network
from keras_a3c.model.weights import weights_loader
from keras_a3c.policies.network import network_policy
from keras_a3c.policies.source import PolicySource
from keras_a3c.runtime.interface import HeartbeatCounter, Weights
from keras_a3c.seeds import Stream, derive_seeds, seeded_globals
from keras_a3c.serving.graph import step_function
from keras_a3c.serving.policy import Stepper
from keras_a3c.settings.limits import limits_of
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.training.selection.requests import EvaluationResult


class Evaluator:
    """Has its own network and environments, and plays one request for each call of `run`.

    Args:
        index: 0 for the run's first evaluator. The others only take shares of long requests.
        generation: how many evaluators with this index have failed and been replaced.
    """

    _needs_raw_observations = False
    _opponent: BatchPolicy | None = None

    def __init__(
        self,
        heartbeat: HeartbeatCounter,
        cleanup: contextlib.ExitStack,
        *,
        config: ResolvedConfig,
        env_factory: EnvFactory,
        preprocessor: Preprocessor,
        index: int = 0,
        generation: int,
        baseline: PolicySource | None = None,
    ) -> None:
        self._baseline = baseline
        self._config, self._index, self._generation = config, index, generation
        episode_count = () if config.eval_episodes == "auto" else (config.eval_episodes,)
        spec = BatchSpec(
            env_factory,
            copies_to_evaluate(config.envs_per_runner, *episode_count),
            None if self._needs_raw_observations else preprocessor,
            heartbeat=heartbeat,
            first_index=config.num_runners * config.envs_per_runner,
        )
        [seed] = self._seeds(Stream.EVALUATION, 1)
        with seeded_globals(seed):
            self._player = EpisodePlayer(open_batch(spec), seed, Wanted(tuple(limits_of(config))))
        cleanup.callback(self._player.close)
        self._preprocessor = preprocessor
        self._load, stepper = self._loadable_stepper()
        self._roles = preprocessor.spaces.roles
        self._policy = network_policy(
            stepper, self._roles.inputs, greedy=config.greedy is not False
        )
        self._sampling_policy = network_policy(stepper, self._roles.inputs, greedy=False)
        self._has_checked_order = (
            index > 0
        )  # requests are shared only if their order does not matter

    def run(self, weights: Weights) -> EvaluationResult:
        """Plays this evaluator's share of the request in `weights.task`, with those weights."""
        if self._index >= weights.task.evaluators:
            return EvaluationResult([])
        return (
            self._run_baseline(weights) if weights.task.of_baseline else self._run_weights(weights)
        )

    def _run_weights(self, weights: Weights) -> EvaluationResult:
        self._load(weights.vector)
        return self._run_request(
            weights, self._sampling_policy if weights.task.samples else self._policy
        )

    def _run_baseline(self, weights: Weights) -> EvaluationResult:
        """This is a run's last request, so the batch need not suit the network again."""
        assert self._baseline is not None
        self._player.drop_preprocessor()
        return self._run_request(weights, self._baseline.load(self._player.envs.description.spaces))

    def _run_request(self, weights: Weights, policy: BatchPolicy) -> EvaluationResult:
        task, player = weights.task, self._player
        if not self._has_checked_order:
            player.detect_sequential(policy, self._seeds(Stream.EVALUATION, SEEDS_TO_REPLAY))
            self._has_checked_order = True
        is_fixed, position = task.stream == Stream.EVALUATION, task.start + task.first
        if player.sequential and not is_fixed and player.position < position:
            self._seek(position, policy)
        started = time.monotonic()
        if player.sequential and is_fixed:
            self._seek(position, policy)
        # Each confirmation has its own seeds, so that repeated attempts are independent.
        key = [weights.step] if task.stream == Stream.CONFIRMATION else []
        seeds = self._seeds(task.stream, task.end, *key)
        numbers = range(task.first + self._index, task.end, task.evaluators)
        return self._result(started, self._play(seeds, numbers, policy, self._opponent))

    def _result(self, started: float, episodes: list[Episode]) -> EvaluationResult:
        seconds = time.monotonic() - started
        if not (is_sequential := self._player.sequential):
            episodes = [episode._replace(position=None) for episode in episodes]
        return EvaluationResult(sorted(episodes), seconds, not is_sequential)

    def _seek(self, position: int, policy: BatchPolicy) -> None:
        """Moves recorded data to an episode, so that all policies see the same data.

        Earlier episodes are played and not just reset, because the data may advance at each step.
        """
        if self._player.position > position:
            self._player.rewind()
        numbers = range(self._player.position, position)
        self._play(self._seeds(Stream.EVALUATION, position), numbers, policy, self._opponent)

    def _play(
        self, seeds: list[int], numbers: range, policy: BatchPolicy, opponent: BatchPolicy | None
    ) -> list[Episode]:
        """Plays the episodes with these `numbers`, of a series that has `seeds`."""
        opposition = Opposition(opponent, numbers) if opponent else None
        played = self._player.play(policy, [seeds[number] for number in numbers], opposition)
        return [episode._replace(number=numbers[episode.number]) for episode in played]

    def _seeds(self, stream: Stream, count: int, *key: int) -> list[int]:
        """Returns the first `count` seeds of a stream.

        A replacement evaluator gets other seeds, in case an episode is what crashed the last one.
        """
        return derive_seeds(self._config.seed, stream, count, self._generation, *key)

    def _loadable_stepper(self) -> tuple[Callable[[np.ndarray], object], Stepper | PaddedStepper]:
        """Builds a network. Returns a function that loads its weights, and its step."""
        config, preprocessor = self._config, self._preprocessor
        network = build_network(preprocessor.spaces, Architecture.of(config), config.seed)
        load, envs = weights_loader(network), self._player.envs
        if network.suits_litert and not self._needs_raw_observations:
            copies = envs.description.fixed_copies or envs.spec.size
            padded = PaddedStepper(network, copies * envs.description.agents)
            return lambda vector: (load(vector), padded.read_weights()), padded
        in_graph = preprocessor if self._needs_raw_observations else None
        observed = network.spaces.without(network.spaces.privileged)
        if in_graph:
            observed = policy_spaces(preprocessor.env_spaces, config.privileged)
        identity = network.identity("evaluate", spaces_to_json(observed), bool(in_graph))
        return load, Stepper(step_function(network, observed, in_graph), observed, identity)
