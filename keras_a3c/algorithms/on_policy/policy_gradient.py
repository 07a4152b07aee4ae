"""What PPO, A2C, A3C and IMPALA share: their settings and their loss. Arrays are `[T, B]`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from keras_a3c.algorithms.optimizer import Metrics
from keras_a3c.algorithms.returns import explained_variance
from keras_a3c.algorithms.shapes import assert_sequences
from keras_a3c.model.backend import tf
from keras_a3c.settings import parsers
from keras_a3c.settings.algorithm_settings import AlgorithmSettings
from keras_a3c.settings.option import setting

if TYPE_CHECKING:
    from keras_a3c.model.network import Unrolled

# A normal distribution's entropy has no upper bound, so continuous actions get no entropy bonus.
CONTINUOUS_DEFAULTS = {"entropy_coef": 0.0}


class PolicyGradientSettings(AlgorithmSettings):
    """The flags that PPO, A2C, A3C and IMPALA all have."""

    gae_lambda: float = setting(
        parsers.number(0, 1), 0.95, "The lambda of GAE or V-trace. 1: n-step returns.", auto=True
    )
    # Off by default: with one unclipped gradient step on each batch, as in A2C, normalised
    # advantages mostly magnify noise, and the policy can collapse.
    normalize_advantages: bool = setting(
        parsers.boolean,
        False,
        "Give each batch's advantages a mean of 0 and a standard deviation of 1.",
        auto=True,
    )
    entropy_coef: float = setting(
        parsers.number(0),
        0.01,
        "The weight of the entropy bonus, for exploration. PPO's --min_entropy can add to it.",
        auto=True,
    )
    value_loss_coef: float = setting(
        parsers.number(0), 0.5, "The weight of the value's squared error in the loss."
    )


def normalized_advantages(advantages: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """Returns (A - mean(A)) / std(A), under `weights` that average 1. A lone A is unchanged."""
    assert_sequences(advantages=advantages, weights=weights)
    if advantages.shape.num_elements() == 1:
        return advantages
    centred = advantages - tf.reduce_mean(weights * advantages)
    return centred / (tf.sqrt(tf.reduce_mean(weights * tf.square(centred))) + 1e-8)


def policy_gradient_losses(log_probs: tf.Tensor, advantages: tf.Tensor) -> tf.Tensor:
    """Returns -A log pi for each step."""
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

    The result also has the loss's terms, and diagnostics for TensorBoard. Every mean over the
    steps is weighted by `weights`.
    """
    assert_sequences(
        policy_losses=policy_losses,
        targets=targets,
        runner_log_probs=runner_log_probs,
        weights=weights,
        log_probs=unrolled.log_probs,
        entropies=unrolled.entropies,
        values=unrolled.values,
    )

    def mean(terms: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(weights * terms)

    errors = tf.stop_gradient(targets) - unrolled.values
    policy_loss, value_loss = mean(policy_losses), mean(tf.square(errors))
    entropy = mean(unrolled.entropies)
    log_ratios = unrolled.log_probs - runner_log_probs
    loss = policy_loss + value_loss_coef * value_loss - entropy_coef * entropy
    if unrolled.own_values is not unrolled.values:  # the value that an export reports
        loss += value_loss_coef * mean(tf.square(tf.stop_gradient(targets) - unrolled.own_values))
    return {
        "loss": loss,
        "policy_loss": policy_loss,
        "value_loss": value_loss,
        "entropy": entropy,
        # An estimate of KL(runner || trainer) that is unbiased and never negative.
        "kl": mean(tf.math.expm1(log_ratios) - log_ratios),
        "explained_variance": explained_variance(errors, targets, weights),
    }
