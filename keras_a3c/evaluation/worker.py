"""The evaluator: the worker process that plays the rounds which the trainer requests."""

import contextlib
import math
import time
from collections.abc import Callable

import numpy as np

from keras_a3c.console import warn
from keras_a3c.envs.batch import BatchSpec
from keras_a3c.envs.batch_kinds import open_batch
from keras_a3c.envs.factory import EnvFactory
from keras_a3c.envs.ledger import Episode
from keras_a3c.envs.policies import BatchPolicy, Opposition
from keras_a3c.envs.preprocessing import Preprocessor
from keras_a3c.envs.repeatability import SEEDS_TO_REPLAY
from keras_a3c.envs.spaces import EnvSpaces
from keras_a3c.evaluation.episodes import copies_to_evaluate
from keras_a3c.evaluation.network_policy import network_policy
from keras_a3c.evaluation.notes import Wanted
from keras_a3c.evaluation.openings import with_random_opening
from keras_a3c.evaluation.player import EpisodePlayer
from keras_a3c.evaluation.policy_source import PolicySource
from keras_a3c.evaluation.rounds import RoundResult
from keras_a3c.model.architecture import Architecture
from keras_a3c.model.network import build_network
from keras_a3c.model.weights import weights_loader
from keras_a3c.runtime.interface import HeartbeatCounter, Weights
from keras_a3c.seeds import Stream, derive_seeds, seeded_globals
from keras_a3c.serving.graph import step_function
from keras_a3c.serving.policy import Stepper
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.user_code import user_traceback


class Evaluator:
    """Has its own network and environments, and plays one round for each call of `run`.

    Args:
        index: 0 for the run's first evaluator. The others only take shares of long rounds.
        generation: how many evaluators with this index have failed and been replaced.
    """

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
        opponent: PolicySource | None = None,
    ) -> None:
        self._baseline = baseline
        self._config, self._index, self._generation = config, index, generation
        episode_count = () if config.eval_episodes == "auto" else (config.eval_episodes,)
        spec = BatchSpec(
            env_factory,
            copies_to_evaluate(config.envs_per_runner, *episode_count),
            None if opponent else preprocessor,  # an opponent needs the game's own observations
            heartbeat=heartbeat,
            first_index=config.num_runners * config.envs_per_runner,
        )
        [seed] = self._seeds(Stream.EVALUATION, 1)
        with seeded_globals(seed):
            self._player = EpisodePlayer(open_batch(spec), seed, Wanted(tuple(config.constraints)))
        cleanup.callback(self._player.close)
        in_graph = preprocessor if opponent else None
        self._load, self._policy = _loadable_policy(config, preprocessor.spaces, in_graph)
        self._opponent = opponent.load(preprocessor.env_spaces) if opponent else None
        if opponent:
            self._load_earlier, earlier = _loadable_policy(config, preprocessor.spaces, in_graph)
            self._matched = [
                with_random_opening(each, preprocessor.env_spaces) if config.greedy else each
                for each in (self._policy, earlier)
            ]
        self._has_probed = index > 0  # rounds are shared only if their order does not matter
        # For recorded data: the number of the fixed episode that the data has reached. It is
        # infinite after fresh episodes, so that the next fixed episode rewinds the data.
        self._position: float = 0

    def run(self, weights: Weights) -> RoundResult:
        """Plays the `Round` in `weights.task`, with those weights, or this evaluator's share."""
        if self._index >= weights.task.evaluators:
            return RoundResult([], 0.0, 0.0)
        if weights.task.of_baseline:
            return self._run_baseline(weights)
        if weights.task.stream == Stream.MATCHES:
            return self._run_match(weights)
        self._load(weights.vector)
        return self._run_round(weights)

    def _run_match(self, weights: Weights) -> RoundResult:
        """Plays the vector's first half against its second, in every seat with each seed."""
        own, earlier = np.split(weights.vector, 2)
        self._load(own)
        self._load_earlier(earlier)
        task, seats = weights.task, self._player.envs.description.agents
        started = time.monotonic(), time.process_time()
        seeds = self._seeds(Stream.MATCHES, task.end // seats, weights.step)
        numbers = range(task.first + self._index, task.end, task.evaluators)
        return self._result(
            started, self._play(np.repeat(seeds, seats).tolist(), numbers, *self._matched)
        )

    def _run_baseline(self, weights: Weights) -> RoundResult:
        """This is a run's last round. If it fails, the run still has its policy and its score."""
        assert self._baseline is not None
        try:
            self._player.drop_preprocessor()
            self._policy, self._position = (
                self._baseline.load(self._player.envs.description.spaces),
                0,
            )
            return self._run_round(weights)
        except Exception as error:
            traceback = user_traceback(error.__cause__ or error)
            warn(f"The baseline could not be played. {error}\n{traceback}".rstrip())
            return RoundResult([], 0.0, 0.0)

    def _run_round(self, weights: Weights) -> RoundResult:
        stream, first, end, fixed_so_far, _, sharing, _ = weights.task
        if not self._has_probed:
            seeds = self._seeds(Stream.EVALUATION, SEEDS_TO_REPLAY)
            self._player.detect_sequential(self._policy, seeds)
            self._has_probed = True
        is_fixed = stream == Stream.EVALUATION
        if self._player.sequential and not is_fixed and self._position < fixed_so_far:
            self._seek(fixed_so_far)  # fresh episodes take the data that follows the fixed ones
        started = time.monotonic(), time.process_time()
        if self._player.sequential and is_fixed:
            self._seek(first)
        # Each confirmation has its own seeds, so that repeated attempts are independent.
        seeds = self._seeds(stream, end, *([weights.step] if stream == Stream.CONFIRMATION else []))
        numbers = range(first + self._index, end, sharing)
        episodes = self._play(seeds, numbers, self._policy, self._opponent)
        self._position = end if is_fixed else math.inf
        return self._result(started, episodes)

    def _result(self, started: tuple[float, float], episodes: list[Episode]) -> RoundResult:
        """`started` is when the round began, on the clock and in this process's CPU time."""
        seconds, cpu_seconds = time.monotonic() - started[0], time.process_time() - started[1]
        return RoundResult(sorted(episodes), seconds, cpu_seconds, not self._player.sequential)

    def _seek(self, first: int) -> None:
        """Moves recorded data to the fixed episode `first`, so that all policies see the same data.

        Earlier episodes are played and not just reset, because the data may advance at each step.
        """
        if self._position > first:
            self._player.rewind()
            self._position = 0
        seeds, numbers = self._seeds(Stream.EVALUATION, first), range(int(self._position), first)
        self._play(seeds, numbers, self._policy, self._opponent)

    def _play(
        self, seeds: list[int], numbers: range, policy: BatchPolicy, opponent: BatchPolicy | None
    ) -> list[Episode]:
        """Plays the episodes with these `numbers`, of a series that has `seeds`."""
        seats = self._player.envs.description.agents
        opposition = Opposition.in_turn(opponent, numbers, seats) if opponent else None
        played = self._player.play(policy, [seeds[number] for number in numbers], opposition)
        return [episode._replace(number=numbers[episode.number]) for episode in played]

    def _seeds(self, stream: Stream, count: int, *key: int) -> list[int]:
        """Returns the first `count` seeds of a stream.

        A replacement evaluator gets other seeds, in case an episode is what crashed the last one.
        """
        return derive_seeds(self._config.seed, stream, count, self._generation, *key)


def _loadable_policy(
    config: ResolvedConfig, model_spaces: EnvSpaces, preprocessor: Preprocessor | None
) -> tuple[Callable[[np.ndarray], object], BatchPolicy]:
    """Returns a function that loads weights, and their policy, which applies any `preprocessor`."""
    network = build_network(model_spaces, Architecture.of(config), config.seed)
    observed = preprocessor.env_spaces if preprocessor else network.spaces
    stepper = Stepper(step_function(network, observed, preprocessor), observed, untraced=True)
    return weights_loader(network), network_policy(stepper, greedy=config.greedy)
