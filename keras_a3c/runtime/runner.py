"""A runner: loads the latest weights, plays a trajectory, and packs it for the trainer."""

import contextlib
import dataclasses
import time
from collections.abc import Sequence
from typing import Any

from keras_a3c.algorithms.interface import find_algorithm
from keras_a3c.envs.batches.interface import BatchSpec, EnvBatch
from keras_a3c.envs.batches.kinds import open_batch
from keras_a3c.envs.factory import EnvFactory
from keras_a3c.envs.spaces.preprocessing import Preprocessor
from keras_a3c.envs.spaces.validation import InvalidValueError
from keras_a3c.envs.video import LiveView, Recorder
from keras_a3c.model.architecture import Architecture
from keras_a3c.model.network import ActorCritic, build_network
from keras_a3c.model.weights import weights_loader
from keras_a3c.runtime.hook import RunnerHook
from keras_a3c.runtime.interface import HeartbeatCounter, Weights
from keras_a3c.runtime.report import Report
from keras_a3c.runtime.rollout import Rollout
from keras_a3c.runtime.turn_rollout import TurnRollout
from keras_a3c.seeds import seeded_globals
from keras_a3c.settings.resolved import ResolvedConfig


def start_rollout(network: ActorCritic, envs: EnvBatch, *arguments: Any) -> Rollout:
    """Takes the arguments of `Rollout`, and returns the kind that suits the batch."""
    kind = TurnRollout if envs.description.takes_turns else Rollout
    return kind(network, envs, *arguments)


class Runner:
    """The job of a runner. It owns a batch of environments and a copy of the network."""

    def __init__(
        self,
        heartbeat: HeartbeatCounter,
        cleanup: contextlib.ExitStack,
        *,
        config: ResolvedConfig,
        env_factory: EnvFactory,
        preprocessor: Preprocessor,
        index: int,
        seeds: list[int],
        first_step: int,
        info_names: Sequence[str] = (),
        hook: RunnerHook | None = None,
    ) -> None:
        """Makes and resets the environments, and builds the network.

        Args:
            seeds: one for each environment, and a last one for sampling actions.
            first_step: the step at which the run starts or resumes.
            info_names: the numbers of `info` that become columns of the steps.
        """
        self._heartbeat, self._index = heartbeat, index
        display, monitor = config.display and index == 0, config.monitor and index == 0
        size = config.envs_per_runner
        in_batch = None if hook else preprocessor
        spec = BatchSpec(env_factory, size, in_batch, display or monitor, heartbeat, index * size)
        spec = dataclasses.replace(spec, shows_state=bool(preprocessor.spaces.team_state))
        cleanup.enter_context(seeded_globals(seeds[-1]))
        envs = cleanup.enter_context(open_batch(spec))
        self._recorder = None
        if display:
            view = LiveView(envs.render, env_factory.name)
            envs.viewers.append(cleanup.enter_context(contextlib.closing(view)))
        if monitor and envs.description.frame_rate:
            self._recorder = Recorder(envs.render, envs.description.frame_rate)
            envs.viewers.append(cleanup.enter_context(contextlib.closing(self._recorder)))
        # Before the first reset, so that a resumed run does not restart its curriculum.
        envs.set_training_step(first_step)
        envs.start(seeds[:-1], endless=True)
        heartbeat.prepare()
        network = build_network(preprocessor.spaces, Architecture.of(config), config.seed)
        self._load_weights = weights_loader(network)
        algorithm = find_algorithm(config.algorithm)
        side = algorithm.on_runner(network, config)
        self._make_payload, hooks = side.make_payload, side[1:]
        self._hook = hook
        envs = hook.wrap(envs, preprocessor, network, seeds[-1]) if hook else envs
        self._rollout = start_rollout(network, envs, config, seeds[-1], info_names, *hooks)
        self._last_report_at: float | None = None

    def run(self, weights: Weights) -> Report:
        started = time.perf_counter()
        self._load_weights(weights.vector)
        self._rollout.envs.set_training_step(weights.step)
        if self._hook:
            self._hook.begin(weights.task)
        try:
            played = self._rollout.play(warming_up=weights.version == 0)
        except InvalidValueError as error:
            raise error.with_message(f"{error}, after step {weights.step:,} of the run") from error
        finished_playing = time.perf_counter()
        self._heartbeat.prepare()
        extra = self._hook.finish(played.steps) if self._hook else None
        payload = self._make_payload(played.steps)
        self._heartbeat.beat()
        now = time.perf_counter()
        seconds = {
            "environment": played.env_seconds,
            "acting": finished_playing - started - played.env_seconds,
            "gradients": now - finished_playing,
            "waiting": started - (self._last_report_at or started),
        }
        self._last_report_at = now
        return Report(
            self._index,
            weights.version,
            int(played.steps.playing.sum()),
            payload,
            played.moments,
            played.episodes,
            played.reward_per_step,
            played.info_means,
            dict(self._rollout.envs.warnings),
            self._recorder.take() if self._recorder else [],
            seconds,
            extra,
        )
