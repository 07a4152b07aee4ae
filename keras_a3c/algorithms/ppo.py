"""PPO (Schulman et al. 2017): epochs of clipped minibatch steps on each batch."""

import math
from typing import NamedTuple

import tensorflow as tf

from keras_a3c.algorithms.losses import Metrics, clipped_surrogate_loss, policy_weights, total_loss
from keras_a3c.algorithms.optimizer import Optimizer, gradient_of, scheduled
from keras_a3c.algorithms.returns import gae
from keras_a3c.algorithms.trajectory import Trajectory, learning_rewards
from keras_a3c.model.encoder import Tensors
from keras_a3c.model.network import ActorCritic
from keras_a3c.settings.config import Config
from keras_a3c.settings.seeds import Stream, derive_seeds

_METRICS = (
    "loss",
    "policy_loss",
    "value_loss",
    "entropy",
    "kl",
    "explained_variance",
    "clip_fraction",
    "gradient_norm",
    "learning_rate",
    "skipped",
)


class _Batch(NamedTuple):
    """Sequences side by side, `[T, N, ...]`."""

    inputs: Tensors
    first: tf.Tensor
    samples: tf.Tensor
    log_probs: tf.Tensor
    advantages: tf.Tensor
    targets: tf.Tensor


def update(
    network: ActorCritic,
    optimizer: Optimizer,
    config: Config,
    trajectory: Trajectory,
    remaining: tf.Tensor,
) -> Metrics:
    batch, memory = _sequences(network, config, trajectory)
    clip_range = scheduled(config.clip_range, config.clip_schedule, remaining)
    minibatches = minibatch_indices(config, batch.first.shape[1], optimizer.variables["iterations"])

    def step(index: tf.Tensor, totals: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        rows = minibatches[index]
        part = tf.nest.map_structure(lambda x: tf.gather(x, rows, axis=1), batch)
        with tf.GradientTape() as tape:
            now = network.assess(part.inputs, part.first, tf.gather(memory, rows), part.samples)
            # Against the runner's probabilities, so that the clip also bounds the effect of lag.
            log_ratios = now.log_probs - part.log_probs
            policy_loss = clipped_surrogate_loss(log_ratios, part.advantages, clip_range)
            metrics = total_loss(policy_loss, now, part.targets, part.log_probs, config)
        clipped = tf.abs(tf.math.expm1(log_ratios)) > clip_range
        metrics["clip_fraction"] = tf.reduce_mean(tf.cast(clipped, tf.float32))
        metrics |= optimizer.apply(gradient_of(network, tape, metrics["loss"]), remaining)
        return index + 1, totals + tf.stack([metrics[name] for name in _METRICS])

    count = minibatches.shape[0]
    _, totals = tf.while_loop(
        lambda index, _: index < count, step, (0, tf.zeros(len(_METRICS))), parallel_iterations=1
    )
    return dict(zip(_METRICS, tf.unstack(totals / count), strict=True))


def minibatch_indices(config: Config, sequences: int, iteration: tf.Tensor) -> tf.Tensor:
    """Returns `[epochs * minibatches, size]`: each epoch deals out every sequence, shuffled.

    Where the count does not divide, an epoch's last minibatch is filled up from its first.
    """
    size = math.ceil(sequences / config.num_minibatches)
    seed = tf.stack(
        [tf.constant(derive_seeds(config.seed, Stream.MINIBATCHES, 1)[0], tf.int64), iteration]
    )
    orders = tf.argsort(tf.random.stateless_uniform([config.num_epochs, sequences], seed))
    filled = tf.concat([orders, orders], axis=1)[:, : size * config.num_minibatches]
    return tf.reshape(filled, [config.num_epochs * config.num_minibatches, size])


def _sequences(
    network: ActorCritic, config: Config, trajectory: Trajectory
) -> tuple[_Batch, tf.Tensor]:
    """Returns the batch, and the LSTM's memory `[N, ...]` at the start of each sequence."""
    advantages, targets = gae(
        learning_rewards(network, trajectory),
        trajectory.discounts,
        trajectory.values,
        trajectory.bootstrap_value,
        config.gae_lambda,
    )
    advantages = policy_weights(advantages, config)
    inputs = network.encode(trajectory.observations, trajectory.first, trajectory.initial_state)
    batch = _Batch(
        inputs, trajectory.first, trajectory.samples, trajectory.log_probs, advantages, targets
    )
    if config.lstm_units:
        return batch, network.memory(trajectory.initial_state)
    # With no memory each step stands alone, and shuffling steps mixes minibatches better.
    batch = tf.nest.map_structure(lambda x: tf.reshape(x, [1, -1, *x.shape[2:]]), batch)
    return batch, tf.zeros((batch.first.shape[1], 0))
