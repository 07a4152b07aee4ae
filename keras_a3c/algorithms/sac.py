"""Soft actor-critic: twin critics and a tuned temperature, learned from replay."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from keras_a3c.algorithms.interface import Algorithm, PayloadMaker, SearchSpace
from keras_a3c.algorithms.losses import Metrics
from keras_a3c.algorithms.noise import pink_noise
from keras_a3c.algorithms.optimizer import Optimizer, OptimizerSettings
from keras_a3c.algorithms.replay import Replay, Stretches, to_stretches
from keras_a3c.algorithms.replay_batches import Layout, Minibatch, draw
from keras_a3c.algorithms.sac_losses import soft_losses
from keras_a3c.envs.spaces import EnvSpaces
from keras_a3c.errors import ConfigError
from keras_a3c.model.architecture import Architecture
from keras_a3c.model.backend import tf
from keras_a3c.seeds import Stream, derive_seeds
from keras_a3c.settings.config import Config
from keras_a3c.settings.defaults import Defaults, EnvKind
from keras_a3c.settings.variants import TORSOS

if TYPE_CHECKING:
    from keras_a3c.model.acting import NoiseMaker
    from keras_a3c.model.network import ActorCritic

TARGET_RATE = 0.01  # how far the critics' target copies move towards them in each update
_INITIAL_TEMPERATURE = 0.01  # about a step's reward, once rewards are normalised
_STEPS_BEFORE_LEARNING = 5000  # or a tenth of the run
_UPDATES_BEFORE_A_LOADED_POLICY_MOVES = 2000  # new critics would lead it anywhere
_REPLAY_BYTES = 2e9  # the most that the default `replay_size` takes
_EPSILON = 1e-8  # an action changes its value little, so the actor's gradients are small


class _Updates(NamedTuple):
    due: Any  # how many of the minibatches to use
    minibatches: Minibatch
    noise: Any  # [minibatches, 2, learned, N, action], for actions now and later


class SAC(Algorithm):
    flags = (*Algorithm.flags, "replay_size", "batch_size", "updates_per_step", "return_steps")
    search_space: ClassVar[SearchSpace] = {
        **Algorithm.search_space,
        "return_steps": {"choices": [1, 3, 5]},
    }
    waits_for_every_runner = False
    updates_are_the_cost = True
    replay: Replay

    @classmethod
    def defaults(cls, kind: EnvKind) -> Defaults:
        return {
            "num_timesteps": 100_000,
            "envs_per_runner": 1,
            "num_local_steps": 8,
            "lstm_units": 0,
            "squash_actions": kind.bounded_actions,
            "hidden_units": lambda config: (128, 128) if config.torso in TORSOS else (),
            "torso": "relu",
            "max_grad_norm": None,
            "replay_size": lambda config: _default_replay_size(config, kind),
            "stats_interval": 2000,
            "checkpoint_interval": 20_000,
        }

    @classmethod
    def check(cls, config: Config, kind: EnvKind) -> None:
        if not kind.bounded_actions:
            remedy = "Give it bounds, or use" if kind.continuous else "Use"
            raise ConfigError(
                "--algorithm=sac needs an action that is a Box with finite bounds, and this "
                f"environment's is not. {remedy} --algorithm=ppo, which takes any action space."
            )
        if not config.squash_actions:
            raise ConfigError(
                "--algorithm=sac needs --squash_actions, also in a run that --load names."
            )
        if config.replay_size < (least := 4 * _steps_in_payload(config) * kind.agents):
            raise ConfigError(
                f"--replay_size={config.replay_size} is too small. It has to be at least "
                f"{least:,}, to hold a few trajectories."
            )

    @classmethod
    def fixed_on_resuming(cls, config: Config) -> tuple[str, ...]:
        return ("clip_rewards", *(["num_local_steps"] if config.lstm_units else []))

    @classmethod
    def payloads_per_update(cls, num_runners: int) -> int:
        return 1

    @classmethod
    def memory_needed(cls, config: Config, kind: EnvKind, spaces: EnvSpaces) -> dict[str, float]:
        step = 24 + spaces.observation_bytes + sum(4 * leaf.size for leaf in spaces.actions)
        state, layout = 8 * config.lstm_units / config.num_local_steps, _layout(config)
        updates = math.ceil(config.updates_per_step * _steps_in_payload(config) * kind.agents)
        rows = layout.windows_for(config.batch_size) * sum(layout)
        inputs = sum(leaf.size for leaf in spaces.inputs) * config.frame_stack
        in_update = 4 * (rows * inputs + 16 * config.batch_size * sum(config.hidden_units))
        return {
            "the replay memory (--replay_size)": config.replay_size * (step + state),
            "minibatches (--batch_size, --updates_per_step, --envs_per_runner)": in_update
            + 2 * updates * rows * step,
        }

    @classmethod
    def exploration(cls) -> NoiseMaker:
        return pink_noise

    @classmethod
    def on_runner(cls, network: ActorCritic, config: Config) -> PayloadMaker:
        sender = os.urandom(8)  # a replacement's steps do not carry on from its predecessor's
        return lambda trajectory, truncations: to_stretches(
            sender, trajectory, truncations, network.core_state(trajectory.initial_state)
        )

    def __init__(self, network: ActorCritic, config: Config) -> None:
        import keras

        from keras_a3c.model.critics import build_critics

        self.network, self.config = network, config
        self.critics, self.targets = (  # alike, because their seed is
            build_critics(network, Architecture.of(config), config.seed) for _ in range(2)
        )
        self.log_temperature = keras.Variable(math.log(_INITIAL_TEMPERATURE), dtype="float32")
        self._own = self.critics.named_weights() | {"log_temperature": self.log_temperature}
        settings = OptimizerSettings.of(config)
        self.optimizer = Optimizer(network.named_weights(), settings, _EPSILON)
        self._own_optimizer = Optimizer(self._own, settings, _EPSILON)
        self.replay = Replay(config.replay_size, config.num_local_steps)
        self._layout, self._owed = _layout(config), 0.0

    def gradients_per_update(self) -> int:
        return math.ceil(self.config.updates_per_step * _steps_in_payload(self.config))

    def variables(self) -> dict[str, tf.Variable]:
        groups = {
            "critics": self._own,
            "targets": self.targets.named_weights(),
            "critics_optimizer": self._own_optimizer.variables,
        }
        return self.optimizer.variables | {
            f"{group}.{name}": variable
            for group, variables in groups.items()
            for name, variable in variables.items()
        }

    def combine(self, payloads: Sequence[Stretches]) -> _Updates:
        """Stores the steps, and draws the minibatches that they have earned."""
        [stretches], config, replay, layout = payloads, self.config, self.replay, self._layout
        replay.add(stretches)
        if len(replay) >= min(_STEPS_BEFORE_LEARNING, config.num_timesteps / 10, replay.capacity):
            self._owed += config.updates_per_step * int(stretches.steps["acted"].sum())
        # Shapes are fixed, so there is room for the most that a payload can earn.
        most = math.ceil(config.updates_per_step * len(stretches.lengths) * config.num_local_steps)
        due = min(most, int(self._owed + 1e-6))
        self._owed -= due
        random = np.random.default_rng(derive_seeds(config.seed, Stream.MINIBATCHES, 2, replay.end))
        size = layout.windows_for(config.batch_size)
        noise_shape = (most, 2, layout.learned, size, self.network.distribution.size)
        return _Updates(
            np.int32(due),
            draw(replay, layout, most, size, config.gamma, random),
            random.random(noise_shape, np.float32),
        )

    def update(self, batch: _Updates, remaining: tf.Tensor) -> Metrics:
        def arguments(index: tf.Tensor) -> Any:
            return tf.nest.map_structure(lambda x: tf.gather(x, index), batch[1:])

        step = tf.function(lambda part, noise: self._step(part, noise, remaining), autograph=False)
        step = step.get_concrete_function(*arguments(0))
        _, totals = tf.while_loop(
            lambda index, _: index < batch.due,
            lambda index, totals: (
                index + 1,
                tf.nest.map_structure(tf.add, totals, step(*arguments(index))),
            ),
            (0, dict.fromkeys(step.structured_outputs, 0.0)),
            parallel_iterations=1,
        )
        return {name: total / tf.cast(batch.due, tf.float32) for name, total in totals.items()}

    def _step(self, batch: Minibatch, noise: tf.Tensor, remaining: tf.Tensor) -> Metrics:
        with tf.GradientTape(persistent=True) as tape:
            metrics = self.losses(batch, noise)
            of_actor = metrics["policy_loss"] + metrics["value_loss"]
            own = metrics["critic_loss"] + metrics["temperature_loss"]
        wait = _UPDATES_BEFORE_A_LOADED_POLICY_MOVES if self.config.load else 0
        moves = self.optimizer.variables["iterations"] >= wait
        moved = self.optimizer.minimize(tape, of_actor, remaining, moves)
        moved_own = self._own_optimizer.minimize(tape, own, remaining)
        targets = self.targets.named_trainable_weights()
        for name, weight in self.critics.named_trainable_weights().items():
            targets[name].assign_add(TARGET_RATE * (weight - targets[name]))
        skipped = tf.maximum(moved["skipped"], moved_own["skipped"])
        return metrics | moved | {"loss": of_actor + own, "skipped": skipped}

    def losses(self, batch: Minibatch, noise: tf.Tensor) -> Metrics:
        """Runs the networks over a minibatch's windows, for `soft_losses`."""
        network, critics, layout = self.network, self.critics, self._layout
        blank = tf.zeros((batch.first.shape[1], network.state_size))
        inputs = network.encode(batch.observations, batch.forgets, blank, batch.samples)
        inputs, first, samples = tf.nest.map_structure(
            lambda x: x[layout.history :], (inputs, batch.first, batch.samples)
        )

        def now(x: tf.Tensor) -> tf.Tensor:
            return x[layout.burn_in : layout.burn_in + layout.learned]

        def later(x: tf.Tensor) -> tf.Tensor:
            return tf.stop_gradient(_swap(tf.gather(_swap(x), _swap(batch.later), batch_dims=1)))

        def run(function: Callable[..., Any], pick: Any, *state: tf.Tensor) -> Any:
            """Only a core needs the steps around those that are picked."""
            if network.core is None:
                return function(*tf.nest.map_structure(pick, (inputs, first)), *state)
            return tf.nest.map_structure(pick, function(inputs, first, *state))

        parameters, values = run(network.policy, now, batch.core_states[0])
        actions, log_probs = self._act(parameters, noise[0])
        features = run(critics.features, now)
        later_parameters, _ = run(network.policy, later, batch.core_states[0])
        later_actions, later_log_probs = self._act(later_parameters, noise[1])
        return soft_losses(
            taken=critics.values(features, tf.tanh(now(samples))),
            chosen=critics.values(tf.stop_gradient(features), actions),
            later=self.targets.values(run(self.targets.features, later), later_actions),
            log_probs=log_probs,
            later_log_probs=later_log_probs,
            values=values,
            rewards=network.scale_rewards(batch.rewards),
            discounts=batch.discounts,
            weights=batch.weights,
            temperature=tf.exp(self.log_temperature),
            target_entropy=-network.distribution.size,
        )

    def _act(self, parameters: tf.Tensor, noise: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns actions in [-1, 1] and their log-probabilities, both with gradients."""
        distribution = self.network.distribution
        parameters = tf.reshape(parameters, [-1, distribution.parameter_size])
        sample = distribution.sample(parameters, tf.reshape(noise, [-1, distribution.size]))
        log_probs = distribution.log_prob(parameters, sample)
        return tf.reshape(tf.tanh(sample), noise.shape), tf.reshape(log_probs, noise.shape[:2])


def _default_replay_size(config: Config, kind: EnvKind) -> int:
    """A frame that is resized is stored as a grey square, at one byte a pixel."""
    stored_bytes = config.frame_size**2 if config.frame_size else kind.observation_bytes
    return min(1_000_000, int(_REPLAY_BYTES / stored_bytes))


def _layout(config: Config) -> Layout:
    """With a core, a window begins where a trajectory did, because there its state is known.

    Final observations can double a stretch's length, so it takes twice that to reach every step.
    """
    history = max(config.frame_stack - 1, int(config.previous_action))
    if not config.lstm_units:
        return Layout(history, 0, 1, config.return_steps)
    return Layout(history, config.num_local_steps, 2 * config.num_local_steps, config.return_steps)


def _steps_in_payload(config: Config) -> int:
    return config.envs_per_runner * config.num_local_steps


def _swap(x: tf.Tensor) -> tf.Tensor:
    return tf.transpose(x, [1, 0, *range(2, len(x.shape))])
