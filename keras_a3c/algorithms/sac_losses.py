"""The losses of soft actor-critic (Haarnoja et al. 2018, arXiv 1812.05905)."""

from __future__ import annotations

from collections.abc import Sequence

from keras_a3c.algorithms.optimizer import Metrics
from keras_a3c.algorithms.returns import explained_variance
from keras_a3c.algorithms.shapes import assert_sequences
from keras_a3c.model.backend import tf


def soft_losses(
    *,
    q_taken: Sequence[tf.Tensor],
    q_policy: Sequence[tf.Tensor],
    next_q: Sequence[tf.Tensor],
    log_probs: tf.Tensor,
    next_log_probs: tf.Tensor,
    values: tf.Tensor,
    rewards: tf.Tensor,
    discounts: tf.Tensor,
    weights: tf.Tensor,
    temperature: tf.Tensor,
    target_entropy: float,
) -> Metrics:
    """Returns the paper's equations 5, 7 and 18, as means over `[T, B]`.

    With alpha the temperature, and Q' a target critic:

        critic_loss = sum over both critics of (Q(s, a) - y)^2 / 2
            y = r + d (min Q'(s', a') - alpha log pi(a' | s')),  a' from pi
        policy_loss = alpha log pi(a | s) - min Q(s, a),  a from pi
        temperature_loss = alpha (-log pi(a | s) - target_entropy)

    Where r sums several steps' rewards, it lacks the entropy of the steps between. `value_loss`
    trains the value that an export reports, which the algorithm itself does not use.

    Args:
        q_taken: each critic's value of the stored action.
        q_policy: each critic's value of an action drawn from the current policy.
        next_q: each target critic's value of the policy's action in the next state.
        values: the outputs of the network's value head.
    """
    min_q_policy, min_next_q = tf.minimum(*q_policy), tf.minimum(*next_q)
    assert_sequences(
        **{f"q_taken_{index}": q for index, q in enumerate(q_taken)},
        q_policy=min_q_policy,
        next_q=min_next_q,
        log_probs=log_probs,
        next_log_probs=next_log_probs,
        values=values,
        rewards=rewards,
        discounts=discounts,
        weights=weights,
    )

    def mean(terms: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(weights * terms)

    alpha = tf.stop_gradient(temperature)
    targets = tf.stop_gradient(rewards + discounts * (min_next_q - alpha * next_log_probs))
    return {
        "critic_loss": tf.add_n([mean(tf.square(q - targets)) / 2 for q in q_taken]),
        "policy_loss": mean(alpha * log_probs - min_q_policy),
        "temperature_loss": temperature * tf.stop_gradient(mean(-log_probs - target_entropy)),
        "value_loss": mean(tf.square(values - tf.stop_gradient(min_q_policy))),
        "entropy": mean(-log_probs),
        "temperature": alpha,
        "action_value": mean(min_q_policy),
        "explained_variance": explained_variance(targets - q_taken[0], targets, weights),
    }
