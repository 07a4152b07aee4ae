"""Soft actor-critic: twin critics and a tuned temperature, learned from replay."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from keras_a3c.algorithms.interface import Algorithm, RunnerSide, SearchSpace, Workload
from keras_a3c.algorithms.noise import pink_noise
from keras_a3c.algorithms.optimizer import Metrics, Optimizer, repeat_steps
from keras_a3c.algorithms.replay import Replay
from keras_a3c.algorithms.replay_batches import WindowLayout, draw_minibatches
from keras_a3c.algorithms.sac_losses import soft_losses
from keras_a3c.algorithms.steps import Steps
from keras_a3c.errors import ConfigError
from keras_a3c.model.backend import tf
from keras_a3c.seeds import Stream, derive_seeds
from keras_a3c.settings import parsers
from keras_a3c.settings.algorithm_settings import AlgorithmSettings
from keras_a3c.settings.defaults import Defaults, EnvKind
from keras_a3c.settings.option import setting
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.settings.variants import TORSOS

if TYPE_CHECKING:
    from keras_a3c.model.network import ActorCritic

TAU = 0.01  # how far the target critics move towards the critics in each gradient step
_INITIAL_TEMPERATURE = 0.01  # about one step's reward, once rewards are normalised
_WARM_UP_STEPS = 5000  # played before learning starts, or a tenth of the run if that is less
# A policy from `--load` is frozen for this many gradient steps, while its new critics learn.
_FROZEN_AFTER_LOADING = 2000
_REPLAY_BYTES = 2e9  # the most memory that the default `replay_size` takes
_ADAM_EPSILON = 1e-8  # one action changes the value little, so the actor's gradients are small
_SENT_COLUMNS = (
    *("observations", "first", "samples", "rewards", "terminated", "playing"),
    *("truncated", "final_observations", "stream"),
)


class SACSettings(AlgorithmSettings):
    """SAC's own flags."""

    replay_size: int = setting(
        parsers.integer(1), 1_000_000, "How many steps the replay memory holds.", auto=True
    )
    batch_size: int = setting(
        parsers.integer(1, 1_000_000), 256, "How many steps from replay are in a minibatch."
    )
    updates_per_step: float = setting(
        parsers.number(0, 1000, above=True),
        1.0,
        "How many gradient steps are taken for each step played. It may be a fraction.",
    )
    return_steps: int = setting(
        parsers.integer(1, 100), 1, "The n of n-step returns: the rewards in a critic's target."
    )


class SAC(Algorithm):
    """The run's network is the actor. The critics and the replay memory stay in the trainer."""

    Settings = SACSettings
    settings: SACSettings
    search_space: ClassVar[SearchSpace] = {
        **Algorithm.search_space,
        "return_steps": {"choices": [1, 3, 5]},
    }
    replay: Replay

    @classmethod
    def defaults(cls, kind: EnvKind) -> Defaults:
        return {
            "num_timesteps": 100_000,
            "envs_per_runner": 1,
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
    def workload(cls, config: ResolvedConfig, kind: EnvKind) -> Workload:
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
        settings, trajectory_steps = cls.Settings(config), kind.trajectory_steps(config)
        if settings.replay_size < 4 * trajectory_steps:
            raise ConfigError(
                f"--replay_size={settings.replay_size} is too small. It has to be at least "
                f"{4 * trajectory_steps:,}, to hold a few trajectories."
            )
        layout = _window_layout(config, settings)
        minibatch_steps = layout.windows_for(settings.batch_size) * sum(layout)
        gradient_steps = math.ceil(settings.updates_per_step * trajectory_steps)
        return Workload(
            trajectories=1,
            steps_per_gradient=minibatch_steps,
            gradient_steps=gradient_steps,
            waits_for_every_runner=False,
            steps_kept={
                "the replay memory (--replay_size)": settings.replay_size,
                "minibatches (--batch_size, --updates_per_step, --envs_per_runner)": (
                    2 * gradient_steps * minibatch_steps
                ),
            },
            fixed_settings=["clip_rewards", *(["num_local_steps"] if config.lstm_units else [])],
        )

    @classmethod
    def on_runner(cls, network: ActorCritic, config: ResolvedConfig) -> RunnerSide:
        def make_payload(steps: Steps) -> Steps:
            core_state = network.core_state(steps.initial_state[0])
            return steps.select(*_SENT_COLUMNS).with_columns(initial_state=core_state[None])

        return RunnerSide(make_payload, pink_noise)

    def __init__(self, network: ActorCritic, config: ResolvedConfig) -> None:
        import keras

        from keras_a3c.model.critics import build_critics

        super().__init__(network, config, epsilon=_ADAM_EPSILON)
        # Both are built from one seed, so the target critics start as copies.
        self.critics, self.targets = build_critics(network, config), build_critics(network, config)
        self.log_temperature = keras.Variable(math.log(_INITIAL_TEMPERATURE), dtype="float32")
        self._critic_weights = self.critics.named_weights()
        self._critic_weights["log_temperature"] = self.log_temperature
        self._critic_optimizer = Optimizer(
            self._critic_weights, config, self.critics.hidden_kernels(), _ADAM_EPSILON
        )
        self.replay = Replay(self.settings.replay_size, config.num_local_steps)
        self._layout = _window_layout(config, self.settings)
        self._gradient_steps_owed = 0.0

    def variables(self) -> dict[str, tf.Variable]:
        groups = {
            "critics": self._critic_weights,
            "targets": self.targets.named_weights(),
            "critics_optimizer": self._critic_optimizer.variables,
        }
        return self.optimizer.variables | {
            f"{group}.{name}": variable
            for group, variables in groups.items()
            for name, variable in variables.items()
        }

    def make_batch(self, payloads: Sequence[Steps]) -> tuple[np.int32, Steps] | None:
        """Stores the steps. Returns how many gradient steps are due, and their minibatches."""
        [steps], config, settings, replay = payloads, self.config, self.settings, self.replay
        replay.add(steps)
        if len(replay) >= min(_WARM_UP_STEPS, config.num_timesteps / 10, replay.capacity):
            self._gradient_steps_owed += settings.updates_per_step * int(steps.playing.sum())
        # The traced update has fixed shapes, so it always gets as many minibatches as a full
        # trajectory could need, and uses only the first `due` of them.
        max_due = math.ceil(settings.updates_per_step * steps.playing.size)
        if not (due := min(max_due, int(self._gradient_steps_owed + 1e-6))):
            return None
        self._gradient_steps_owed -= due
        random = np.random.default_rng(derive_seeds(config.seed, Stream.MINIBATCHES, 2, replay.end))
        size = self._layout.windows_for(settings.batch_size)
        minibatches = draw_minibatches(replay, self._layout, max_due, size, config.gamma, random)
        shape = (max_due, 2, self._layout.learned, size, self.network.distribution.size)
        noise = random.random(shape, np.float32)
        return np.int32(due), minibatches.with_columns(noise=noise[:, 0], next_noise=noise[:, 1])

    def update(self, batch: tuple[tf.Tensor, Steps], remaining: tf.Tensor) -> Metrics:
        due, minibatches = batch

        def step(index: tf.Tensor) -> Metrics:
            return self._step(minibatches.map(lambda column: tf.gather(column, index)), remaining)

        return repeat_steps(step, due)

    def _step(self, steps: Steps, remaining: tf.Tensor) -> Metrics:
        """Takes one gradient step for the actor, and one for the critics and the temperature."""
        with tf.GradientTape(persistent=True) as tape:
            metrics = self.losses(steps)
            actor_loss = metrics["policy_loss"] + metrics["value_loss"]
            critic_loss = metrics["critic_loss"] + metrics["temperature_loss"]
        frozen_for = _FROZEN_AFTER_LOADING if self.config.load else 0
        actor_enabled = self.optimizer.variables["iterations"] >= frozen_for
        actor_metrics = self.optimizer.minimize(tape, actor_loss, remaining, actor_enabled)
        critic_metrics = self._critic_optimizer.minimize(tape, critic_loss, remaining)
        targets = self.targets.named_trainable_weights()
        for name, weight in self.critics.named_trainable_weights().items():
            targets[name].assign_add(TAU * (weight - targets[name]))
        skipped = tf.maximum(actor_metrics["skipped"], critic_metrics["skipped"])
        return metrics | actor_metrics | {"loss": actor_loss + critic_loss, "skipped": skipped}

    def losses(self, steps: Steps) -> Metrics:
        """Runs the networks over a minibatch's windows, and returns `soft_losses`."""
        network, critics, layout = self.network, self.critics, self._layout
        blank_state = tf.zeros((steps.first.shape[1], network.state_size))
        inputs = network.encode(
            steps.observations, steps.clears_history, blank_state, steps.samples
        )
        inputs, first, samples = tf.nest.map_structure(
            lambda x: x[layout.history :], (inputs, steps.first, steps.samples)
        )

        def learned_steps(x: tf.Tensor) -> tf.Tensor:
            return x[layout.burn_in : layout.burn_in + layout.learned]

        def bootstrap_steps(x: tf.Tensor) -> tf.Tensor:
            by_row = tf.gather(_swap_axes(x), _swap_axes(steps.bootstrap_index), batch_dims=1)
            return tf.stop_gradient(_swap_axes(by_row))

        def outputs_at(pick: Any, model: Callable[..., Any], *state: tf.Tensor) -> Any:
            """Returns a model's outputs at the picked steps. Only with a core are all computed."""
            if network.core is None:
                return model(*tf.nest.map_structure(pick, (inputs, first)), *state)
            return tf.nest.map_structure(pick, model(inputs, first, *state))

        parameters, values = outputs_at(learned_steps, network.policy, steps.core_state[0])
        actions, log_probs = self._act(parameters, steps.noise)
        features = outputs_at(learned_steps, critics.features)
        next_parameters, _ = outputs_at(bootstrap_steps, network.policy, steps.core_state[0])
        next_actions, next_log_probs = self._act(next_parameters, steps.next_noise)
        next_features = outputs_at(bootstrap_steps, self.targets.features)
        return soft_losses(
            q_taken=critics.values(features, tf.tanh(learned_steps(samples))),
            q_policy=critics.values(tf.stop_gradient(features), actions),
            next_q=self.targets.values(next_features, next_actions),
            log_probs=log_probs,
            next_log_probs=next_log_probs,
            values=values,
            rewards=network.scale_rewards(steps.returns),
            discounts=steps.discounts,
            weights=steps.weights,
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


def _default_replay_size(config: Any, kind: EnvKind) -> int:
    # A frame that is resized is stored as a grey square, at one byte a pixel.
    stored_bytes = config.frame_size**2 if config.frame_size else kind.observation_bytes
    return min(1_000_000, int(_REPLAY_BYTES / stored_bytes))


def _window_layout(config: ResolvedConfig, settings: SACSettings) -> WindowLayout:
    """Returns how a window from replay is divided.

    With a core, the burn-in begins at the start of a segment, the only place with a stored state.
    Final observations can make a segment twice `num_local_steps` long. The learned part has that
    length too, so that every step is learned from in some window.
    """
    history = max(config.frame_stack - 1, int(config.previous_action))
    segment = config.num_local_steps
    if not config.lstm_units:
        return WindowLayout(history, 0, 1, settings.return_steps)
    return WindowLayout(history, segment, 2 * segment, settings.return_steps)


def _swap_axes(x: tf.Tensor) -> tf.Tensor:
    """Turns `[T, B, ...]` into `[B, T, ...]`, or back."""
    return tf.transpose(x, [1, 0, *range(2, len(x.shape))])
