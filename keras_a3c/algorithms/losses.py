"""The terms of the actor-critic loss. Arrays are `[T, B]`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from keras_a3c.algorithms.shapes import assert_sequences
from keras_a3c.model.backend import tf

if TYPE_CHECKING:
    from keras_a3c.model.network import Unrolled

Metrics = dict[str, Any]  # scalar tensors


def normalized_advantages(advantages: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """(A - mean(A)) / std(A), under `weights` that average 1. A single one stays as it is."""
    assert_sequences(advantages=advantages, weights=weights)
    if advantages.shape.num_elements() == 1:
        return advantages
    centred = advantages - tf.reduce_mean(weights * advantages)
    return centred / (tf.sqrt(tf.reduce_mean(weights * tf.square(centred))) + 1e-8)


def explained_variance(errors: tf.Tensor, targets: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """1 - var(errors) / var(targets), and at least -1."""

    def variance(terms: tf.Tensor) -> tf.Tensor:
        centre = tf.math.divide_no_nan(tf.reduce_sum(weights * terms), tf.reduce_sum(weights))
        return tf.reduce_mean(weights * tf.square(terms - centre))

    return tf.maximum(1 - variance(errors) / (variance(targets) + 1e-8), -1.0)


def policy_gradient_losses(log_probs: tf.Tensor, advantages: tf.Tensor) -> tf.Tensor:
    """-A log pi, for each step."""
    assert_sequences(log_probs=log_probs, advantages=advantages)
    return -log_probs * tf.stop_gradient(advantages)


def actor_critic_loss(
    policy_losses: tf.Tensor,
    unrolled: Unrolled,
    targets: tf.Tensor,
    runner_log_probs: tf.Tensor,
    value_loss_coef: float,
    entropy_coef: float | tf.Tensor,
    weights: tf.Tensor,
) -> Metrics:
    """Returns `loss` = mean(policy + value_loss_coef * (target - V)^2 - entropy_coef * entropy).

    With it come its terms, and the diagnostics that every algorithm logs. `weights` multiply
    the steps inside each mean.
    """
    assert_sequences(
        policy_losses=policy_losses,
        targets=targets,
        runner_log_probs=runner_log_probs,
        weights=weights,
        **unrolled._asdict(),
    )

    def mean(terms: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(weights * terms)

    errors = tf.stop_gradient(targets) - unrolled.values
    policy_loss, value_loss = mean(policy_losses), mean(tf.square(errors))
    entropy = mean(unrolled.entropies)
    log_ratios = unrolled.log_probs - runner_log_probs
    return {
        "loss": policy_loss + value_loss_coef * value_loss - entropy_coef * entropy,
        "policy_loss": policy_loss,
        "value_loss": value_loss,
        "entropy": entropy,
        # An estimate of KL(runner || trainer) that is unbiased and never negative.
        "kl": mean(tf.math.expm1(log_ratios) - log_ratios),
        "explained_variance": explained_variance(errors, targets, weights),
    }
