"""A runner: loads the latest weights, plays a trajectory, and packs it for the trainer."""

import contextlib
import functools
import time
from typing import Any, NamedTuple

import tensorflow as tf

from keras_a3c.algorithms.registry import ALGORITHMS
from keras_a3c.envs.batch import EnvBatch, Episode
from keras_a3c.envs.observations import InvalidValueError
from keras_a3c.envs.source import EnvSource
from keras_a3c.envs.spaces import EnvSpaces
from keras_a3c.envs.watching import Displayed, Recorded, Recording
from keras_a3c.model.network import build_network
from keras_a3c.model.normalizers import Moments
from keras_a3c.model.tracing import TracedOnce
from keras_a3c.model.weights import weights_loader
from keras_a3c.runtime.interface import Pulse, Weights
from keras_a3c.runtime.rollout import Rollout
from keras_a3c.settings.config import Config


class Report(NamedTuple):
    """What a runner sends."""

    runner: int
    version: int  # of the weights that it played with
    payload: Any  # a trajectory, or what the algorithm made of it
    moments: dict[str, Moments]
    episodes: list[Episode]
    recordings: list[Recording]
    seconds: dict[str, float]  # where its time went since the last report


class Runner:
    def __init__(
        self,
        pulse: Pulse,
        cleanup: contextlib.ExitStack,
        *,
        config: Config,
        source: EnvSource,
        env_spaces: EnvSpaces,
        index: int,
        seeds: list[int],
    ) -> None:
        """`seeds` has one for each environment, and a last one for sampling."""
        self._pulse, self._index = pulse, index
        self._recordings: list[Recording] = []
        envs = []
        for row in range(config.envs_per_runner):
            pulse.prepare()
            watched = index == row == 0
            env = source.make(
                config, reduce=True, render=watched and (config.display or config.monitor)
            )
            if watched and config.display:
                env = Displayed(env, source.name)
            if watched and config.monitor:
                env = Recorded(env, self._recordings)
            envs.append(cleanup.enter_context(env))
        batch = EnvBatch(envs, env_spaces, seeds[:-1], pulse.beat, source.name)
        pulse.prepare()
        network = build_network(env_spaces, config)
        self._load = weights_loader(network)
        self._rollout = Rollout(network, batch, config, seeds[-1])
        self._on_runner = None
        if on_runner := ALGORITHMS[config.algorithm].on_runner:
            function = functools.partial(on_runner, network, config)
            self._on_runner = TracedOnce(function, jit_compile=network.suits_xla)
        self._last_report: float | None = None

    def run(self, weights: Weights) -> Report:
        started = time.perf_counter()
        self._load(weights.vector)
        try:
            played = self._rollout.play()
        except InvalidValueError as error:
            raise InvalidValueError(f"{error}, after step {weights.step:,} of the run") from error
        finished_playing = time.perf_counter()
        payload = played.trajectory
        if self._on_runner is not None:
            self._pulse.prepare()
            payload = tf.nest.map_structure(lambda tensor: tensor.numpy(), self._on_runner(payload))
            self._pulse.beat()
        recordings, self._recordings[:] = list(self._recordings), []
        now = time.perf_counter()
        seconds = {
            "environment": played.env_seconds,
            "acting": finished_playing - started - played.env_seconds,
            "gradients": now - finished_playing,
            "waiting": started - (self._last_report or started),
        }
        self._last_report = now
        return Report(
            self._index,
            weights.version,
            payload,
            played.moments,
            played.episodes,
            recordings,
            seconds,
        )
