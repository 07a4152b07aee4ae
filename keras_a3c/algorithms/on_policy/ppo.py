"""PPO (Schulman et al. 2017): epochs of clipped minibatch steps on each batch."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from keras_a3c.algorithms.hooks import Restraint
from keras_a3c.algorithms.interface import Algorithm, RunnerSide, SearchSpace, Workload
from keras_a3c.algorithms.on_policy import learning_rewards, step_weights
from keras_a3c.algorithms.on_policy.entropy_floor import EntropyFloor
from keras_a3c.algorithms.on_policy.policy_gradient import (
    PolicyGradientSettings,
    actor_critic_loss,
    normalized_advantages,
)
from keras_a3c.algorithms.on_policy.ppo_defaults import ppo_defaults
from keras_a3c.algorithms.optimizer import Metrics, repeat_steps, scheduled
from keras_a3c.algorithms.returns import gae
from keras_a3c.algorithms.shapes import assert_sequences
from keras_a3c.algorithms.steps import Steps
from keras_a3c.errors import ConfigError
from keras_a3c.model.backend import tf
from keras_a3c.seeds import Stream, derive_seeds
from keras_a3c.settings import parsers
from keras_a3c.settings.defaults import Defaults, EnvKind
from keras_a3c.settings.option import setting
from keras_a3c.settings.resolved import ResolvedConfig

if TYPE_CHECKING:
    from keras_a3c.model.network import ActorCritic

# Early play can cost a hundred times what later play does, so the rewards' scale is a moving
# average, over this share of the run so far.
_RECENT_SHARE = 0.1
_MAX_IMPORTANCE = 2.0  # importance weights are truncated here, to bound their variance


class PPOSettings(PolicyGradientSettings):
    """PPO's own flags."""

    entropy_schedule: str = setting(
        parsers.schedule,
        "constant",
        "Like --lr_schedule, for --entropy_coef and --min_entropy.",
        auto=True,
    )
    clip_range: float = setting(
        parsers.number(0, above=True), 0.2, "How far a probability ratio may move from 1."
    )
    num_epochs: int = setting(
        parsers.integer(1, 1000), 4, "How many passes are made over each batch.", auto=True
    )
    num_minibatches: int = setting(
        parsers.integer(1, 65_536),
        4,
        "How many gradient steps each epoch takes, though never more than the batch has sequences.",
        auto=True,
    )
    log_barrier: float = setting(
        parsers.number(0),
        0.0,
        "Adds this many times the choices' mean log-probability to the entropy in its bonus. That "
        "keeps a choice in play although it is mostly punished.",
        auto=True,
    )
    min_entropy: float = setting(
        parsers.number(0, 1),
        0.0,
        "The entropy bonus grows while the choices' entropy is below this share of the largest "
        "possible.",
        fixed=True,
        auto=True,
    )
    magnet_coef: float = setting(
        parsers.number(0),
        0.0,
        "The weight of a penalty on the KL divergence from a slowly moving copy of the policy. It "
        "keeps self-play from going round in circles.",
        fixed=True,
        auto=True,
    )


class PPO(Algorithm):
    """Computes advantages once, and reuses them in every epoch."""

    Settings = PPOSettings
    settings: PPOSettings
    input_settings = ("gae_lambda", "entropy_coef", "value_loss_coef", "clip_range")
    search_space: ClassVar[SearchSpace] = {
        **Algorithm.search_space,
        "gae_lambda": {"choices": [0.8, 0.9, 0.95, 0.98]},
        "entropy_coef": {"choices": [0.0, 0.001, 0.003, 0.01, 0.04]},
        "num_local_steps": {"choices": [16, 32, 64, 128]},
        "num_epochs": [2, 10],
    }

    @classmethod
    def defaults(cls, kind: EnvKind) -> Defaults:
        return ppo_defaults(kind)

    @classmethod
    def workload(cls, config: ResolvedConfig, kind: EnvKind) -> Workload:
        settings, whole_batch = cls.Settings(config), super().workload(config, kind)
        if settings.min_entropy and kind.continuous:
            raise ConfigError("--min_entropy needs an action that is all choices, with no Box.")
        rows = config.num_runners * config.envs_per_runner * kind.agents
        sequences = rows if config.lstm_units else rows * config.num_local_steps
        count = min(settings.num_minibatches, sequences)
        return whole_batch._replace(
            steps_per_gradient=whole_batch.steps_per_gradient // count,
            gradient_steps=settings.num_epochs * count,
        )

    @classmethod
    def on_runner(cls, network: ActorCritic, config: ResolvedConfig) -> RunnerSide:
        return super().on_runner(network, config)._replace(staggers_copies=True)

    def __init__(self, network: ActorCritic, config: ResolvedConfig) -> None:
        from keras_a3c.algorithms.on_policy.magnet import Magnet

        super().__init__(network, config)
        self._magnet = Magnet(network, config) if self.settings.magnet_coef else None
        self._floor = EntropyFloor()
        [seed] = derive_seeds(config.seed, Stream.MINIBATCHES, 1)
        self._seed = tf.Variable(seed, dtype=tf.int64)

    def restrain(self, restraint: Restraint) -> None:
        super().restrain(restraint)
        self._floor.restrain(restraint)

    def variables(self) -> dict[str, tf.Variable]:
        floor = {"entropy_floor": self._floor.coef} if self.settings.min_entropy else {}
        return super().variables() | floor | (self._magnet.variables() if self._magnet else {})

    def update(self, batch: Steps, remaining: tf.Tensor) -> Metrics:
        sequences = self._sequences(batch)
        if self._magnet:
            self._magnet.follow(batch)
        if self.network.return_statistics is not None:
            played = tf.reduce_sum(tf.cast(batch.playing, tf.float32))
            self.network.return_statistics.forget((1 - _RECENT_SHARE) * played, keep=4 * played)
        rows, row_weights = minibatches(
            sequences.first.shape[1],
            min(self.settings.num_minibatches, sequences.first.shape[1]),
            self.settings.num_epochs,
            tf.stack([self._seed, self.optimizer.variables["iterations"]]),
        )

        def step(index: tf.Tensor) -> Metrics:
            minibatch = sequences.map(lambda column: tf.gather(column, rows[index], axis=1))
            return self._step(minibatch, row_weights[index] * minibatch.weights, remaining)

        metrics = repeat_steps(step, rows.shape[0])
        if self.settings.min_entropy:
            share = scheduled(self.settings.min_entropy, self.settings.entropy_schedule, remaining)
            self._floor.follow(share, metrics["entropy"], metrics.pop("max_entropy"))
        return metrics

    def _step(self, steps: Steps, weights: tf.Tensor, remaining: tf.Tensor) -> Metrics:
        """Takes one gradient step on a minibatch."""
        settings = self.inputs
        clip_range = settings.clip_range
        entropy_coef = scheduled(settings.entropy_coef, settings.entropy_schedule, remaining)
        entropy_coef += self._floor.coef
        with tf.GradientTape() as tape:
            core_state = steps.core_state[0]
            outputs = self.network.unroll(steps.inputs, steps.first, core_state, steps.samples)
            log_ratios = outputs.log_probs - steps.log_probs
            metrics = actor_critic_loss(
                clipped_surrogate_losses(log_ratios, steps.advantages, clip_range),
                outputs,
                steps.targets,
                steps.log_probs,
                settings.value_loss_coef,
                entropy_coef,
                weights,
            )
            if settings.log_barrier:
                barrier = tf.reduce_mean(weights * outputs.mean_log_probs)
                metrics["loss"] -= entropy_coef * settings.log_barrier * barrier
        clipped = tf.cast(tf.abs(tf.math.expm1(log_ratios)) > clip_range, tf.float32)
        metrics["clip_fraction"] = tf.reduce_mean(weights * clipped)
        if settings.min_entropy:
            metrics["entropy_coef"] = entropy_coef
            metrics["max_entropy"] = tf.reduce_mean(weights * outputs.max_entropies)
        return metrics | self.optimizer.minimize(tape, metrics["loss"], remaining)

    def _sequences(self, steps: Steps) -> Steps:
        """Returns the sequences to shuffle, with the columns that stay the same in every epoch.

        Their `log_probs` are those of the proximal policy, around which the ratio is clipped. That
        is the runner's, unless the action has a Box. A Gaussian moves so far in one update that
        much of a lagging batch would be clipped from the start. So it gets the decoupled objective
        of Hilton et al. 2022, "Batch size-invariance for policy optimization": the current policy
        is the proximal one, and importance weights make up for the lag.
        """
        network, state, weights = self.network, steps.initial_state[0], step_weights(steps)
        inputs = network.encode(steps.observations, steps.first, state, steps.samples)
        log_probs, values = steps.log_probs, steps.state_values
        if network.distribution.has_box:
            current = network.unroll(inputs, steps.first, network.core_state(state), steps.samples)
            log_probs, values = current.log_probs, current.values
        advantages, targets = gae(
            learning_rewards(network, steps),
            steps.discounts,
            values,
            steps.bootstrap_value[0],
            self.inputs.gae_lambda,
        )
        if self.settings.normalize_advantages:
            advantages = normalized_advantages(advantages, weights)
        if self._magnet:
            advantages -= self.settings.magnet_coef * self._magnet.log_ratios(steps, inputs)
        importance = tf.minimum(tf.exp(log_probs - steps.log_probs), _MAX_IMPORTANCE)
        sequences = steps.select("first", "samples").with_columns(
            inputs=inputs,
            log_probs=log_probs,
            advantages=importance * advantages,
            targets=targets,
            weights=weights,
        )
        if network.core is not None:
            return sequences.with_columns(core_state=network.core_state(state)[None])
        # Without a core each step is a sequence of its own, which mixes minibatches better.
        single_steps = sequences.map(lambda column: tf.reshape(column, [1, -1, *column.shape[2:]]))
        return single_steps.with_columns(core_state=tf.zeros((*single_steps.first.shape, 0)))


def clipped_surrogate_losses(
    log_ratios: tf.Tensor, advantages: tf.Tensor, clip_range: float
) -> tf.Tensor:
    """Returns -min(r A, clip(r, 1 - clip_range, 1 + clip_range) A), with r = pi / mu."""
    assert_sequences(log_ratios=log_ratios, advantages=advantages)
    ratios = tf.exp(log_ratios)
    clipped = tf.clip_by_value(ratios, 1 - clip_range, 1 + clip_range)
    return -tf.minimum(ratios * advantages, clipped * advantages)


def minibatches(
    sequences: int, count: int, epochs: int, seed: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Splits the sequences into `count` minibatches, with a new shuffle for each epoch.

    Returns the sequences' indices and their weights, each `[epochs * count, size]`. If `count`
    does not divide `sequences`, some minibatches are padded with a sequence of weight 0. All the
    other weights are equal, so that each sequence counts once in an epoch.
    """
    size = math.ceil(sequences / count)
    slots = np.arange(size * count).reshape(size, count).T
    weights = np.float32((slots < sequences) * (slots.size / sequences))
    orders = tf.argsort(tf.random.stateless_uniform([epochs, sequences], seed))
    rows = tf.gather(orders, slots % sequences, axis=1)
    return tf.reshape(rows, [epochs * count, size]), tf.tile(weights, [epochs, 1])
