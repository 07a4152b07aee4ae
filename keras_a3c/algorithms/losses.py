"""The terms of the actor-critic loss. Each is a mean over arrays of one shape."""

import tensorflow as tf

from keras_a3c.model.network import Assessment
from keras_a3c.settings.config import Config

Metrics = dict[str, tf.Tensor]


def policy_weights(advantages: tf.Tensor, config: Config) -> tf.Tensor:
    """The advantages, standardised over the batch if `normalize_advantages` is on."""
    if not config.normalize_advantages or advantages.shape.num_elements() == 1:
        return advantages
    return (advantages - tf.reduce_mean(advantages)) / (tf.math.reduce_std(advantages) + 1e-8)


def policy_gradient_loss(log_probs: tf.Tensor, advantages: tf.Tensor) -> tf.Tensor:
    """-mean(A log pi)."""
    return -tf.reduce_mean(log_probs * advantages)


def clipped_surrogate_loss(
    log_ratios: tf.Tensor, advantages: tf.Tensor, clip_range: tf.Tensor
) -> tf.Tensor:
    """-mean(min(r A, clip(r, 1 - e, 1 + e) A)), with r = pi / mu (Schulman et al. 2017)."""
    ratios = tf.exp(log_ratios)
    clipped = tf.clip_by_value(ratios, 1 - clip_range, 1 + clip_range)
    return -tf.reduce_mean(tf.minimum(ratios * advantages, clipped * advantages))


def total_loss(
    policy_loss: tf.Tensor,
    now: Assessment,
    targets: tf.Tensor,
    old_log_probs: tf.Tensor,
    config: Config,
) -> Metrics:
    """Returns `loss` = policy + value_loss_coef * squared error - entropy_coef * entropy.

    With it come its terms, and the diagnostics that every algorithm logs.
    """
    value_loss = tf.reduce_mean(tf.square(targets - now.values))
    entropy = tf.reduce_mean(now.entropies)
    log_ratios = now.log_probs - old_log_probs
    unexplained = tf.math.reduce_variance(targets - now.values) / (
        tf.math.reduce_variance(targets) + 1e-8
    )
    return {
        "loss": policy_loss + config.value_loss_coef * value_loss - config.entropy_coef * entropy,
        "policy_loss": policy_loss,
        "value_loss": value_loss,
        "entropy": entropy,
        # An estimate of KL(runner || trainer) that is unbiased and never negative.
        "kl": tf.reduce_mean(tf.math.expm1(log_ratios) - log_ratios),
        "explained_variance": tf.maximum(1 - unexplained, -1.0),
    }
