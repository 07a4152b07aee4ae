"""The losses of soft actor-critic (Haarnoja et al. 2018, arXiv 1812.05905)."""

from __future__ import annotations

from collections.abc import Sequence

from keras_a3c.algorithms.losses import Metrics, explained_variance
from keras_a3c.algorithms.shapes import assert_sequences
from keras_a3c.model.backend import tf


def soft_losses(
    *,
    taken: Sequence[tf.Tensor],
    chosen: Sequence[tf.Tensor],
    later: Sequence[tf.Tensor],
    log_probs: tf.Tensor,
    later_log_probs: tf.Tensor,
    values: tf.Tensor,
    rewards: tf.Tensor,
    discounts: tf.Tensor,
    weights: tf.Tensor,
    temperature: tf.Tensor,
    target_entropy: float,
) -> Metrics:
    """The paper's equations 5, 7 and 18, as means over `[T, B]`. With alpha the temperature:

        critic_loss = sum over both critics of (Q(s, a) - y)^2 / 2
            y = r + d (min Q'(s', a') - alpha log pi(a' | s')),  a' from pi
        policy_loss = alpha log pi(a | s) - min Q(s, a),  a from pi
        temperature_loss = alpha (-log pi(a | s) - target_entropy)

    Where r sums several steps' rewards, it lacks the entropy of the steps between.

    `taken` and `chosen` are both critics' values of the stored action and of the policy's, and
    `later` their targets' values. `value_loss` teaches the export's value, which nothing here uses.
    """
    taken_by_name = {f"critic_{index}": each for index, each in enumerate(taken)}
    chosen_value, later_value = tf.minimum(*chosen), tf.minimum(*later)
    assert_sequences(
        **taken_by_name,
        chosen=chosen_value,
        later=later_value,
        log_probs=log_probs,
        later_log_probs=later_log_probs,
        values=values,
        rewards=rewards,
        discounts=discounts,
        weights=weights,
    )

    def mean(terms: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(weights * terms)

    alpha = tf.stop_gradient(temperature)
    targets = tf.stop_gradient(rewards + discounts * (later_value - alpha * later_log_probs))
    return {
        "critic_loss": tf.add_n([mean(tf.square(each - targets)) / 2 for each in taken]),
        "policy_loss": mean(alpha * log_probs - chosen_value),
        "temperature_loss": temperature * tf.stop_gradient(mean(-log_probs - target_entropy)),
        "value_loss": mean(tf.square(values - tf.stop_gradient(chosen_value))),
        "entropy": mean(-log_probs),
        "temperature": alpha,
        "action_value": mean(chosen_value),
        "explained_variance": explained_variance(targets - taken[0], targets, weights),
    }
