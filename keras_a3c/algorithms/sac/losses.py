"""The losses of soft actor-critic (Haarnoja et al. 2018, arXiv 1812.05905), for any action.

An action has a continuous side u, a discrete side c, or both. The continuous side follows the
paper. The discrete side is never sampled, because its expectations can be computed exactly. Every
array has a row for each of a minibatch's `N` steps, and every loss is a mean weighted by `weights`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from keras_a3c.algorithms.optimizer import Metrics
from keras_a3c.algorithms.returns import explained_variance
from keras_a3c.model.action_values import ActionValues, Choices
from keras_a3c.model.backend import tf

_FORBIDDEN = -1e9  # the value that a softmax is given for a masked choice

# For each number of the continuous side. The paper's -1 explores less, and learned more slowly.
_TARGET_ENTROPY = -0.5


class Decisions(NamedTuple):
    """What the policy does in `N` states. A side that the action lacks has no columns."""

    boxes: tf.Tensor  # [N, A], a sample of the continuous side, in [-1, 1]
    box_log_probs: tf.Tensor  # [N], of that sample
    log_probs: tf.Tensor  # [N, C], of every discrete choice
    allowed: tf.Tensor  # [N, C], False for a choice that is masked
    box_count: tf.Tensor | int  # [N], how many of `boxes` count, where some belong to other roles


def critic_losses(
    *,
    critics: Sequence[ActionValues],
    chosen: tf.Tensor,
    next_critics: Sequence[ActionValues],
    next_policy: Decisions,
    rewards: tf.Tensor,
    discounts: tf.Tensor,
    weights: tf.Tensor,
    temperature: tf.Tensor,
) -> Metrics:
    """Returns the paper's equations 5 and 18. With alpha the temperature:

        critic_loss = sum over both critics of (Q(s, u, c) - y)^2 / 2
            y = r + d (V'(s', u') - alpha log pi(u' | s')),  u' from pi
        temperature_loss = alpha (-log pi(u' | s') - target entropy)

    V' is `_policy_value` by the target critics. The entropy of the discrete side is in no target,
    because it would pay the agent for making an episode last.

    Args:
        critics: each critic's outputs for the stored state and the stored continuous action.
        chosen: the stored discrete choices, one-hot.
        next_critics: each target critic's outputs for the next state and `next_policy.boxes`.
    """
    alpha, log_probs = tf.stop_gradient(temperature), next_policy.box_log_probs
    next_values = _policy_value(next_critics, next_policy) - alpha * log_probs
    targets = tf.stop_gradient(rewards + discounts * next_values)
    errors = [critic.mean(chosen) - targets for critic in critics]
    target_entropy = _TARGET_ENTROPY * next_policy.box_count
    excess_entropy = tf.stop_gradient(_mean(-log_probs - target_entropy, weights))
    return {
        "critic_loss": tf.add_n([_mean(tf.square(error), weights) / 2 for error in errors]),
        "temperature_loss": temperature * excess_entropy,
        "explained_variance": explained_variance(errors[0], targets, weights),
    }


def actor_losses(
    *,
    critics: Sequence[ActionValues],
    policy: Decisions,
    values: tf.Tensor,
    weights: tf.Tensor,
    temperature: tf.Tensor,
    discrete_temperature: tf.Tensor,
) -> Metrics:
    """Returns the paper's equation 7, and a cross-entropy for the discrete side:

        policy_loss = alpha log pi(u | s) - V(s, u) - sum over choices of p(c) log pi(c | s)
            p = softmax(Q(s, u, c) / discrete_temperature), within each part,  u from pi

    V is `_policy_value`, and Q is the mean of the two critics. Unlike the paper's KL divergence, a
    cross-entropy has a gradient for a choice that the policy has come to rule out.

    `value_loss` trains the value that an export reports, which the algorithm itself does not use.
    `entropy_share` is the entropy of p, as a share of the most that the masks allow.

    Args:
        critics: each critic's outputs for the stored state and `policy.boxes`.
        values: the outputs of the network's value head.
    """
    value = _policy_value(critics, policy)
    policy_loss = temperature * policy.box_log_probs - value
    entropy, metrics = -policy.box_log_probs, {}
    if (choices := critics[0].choices).size:
        probabilities = tf.exp(policy.log_probs)
        q = tf.add_n([critic.of_each_choice(probabilities) for critic in critics]) / len(critics)
        logits = tf.where(policy.allowed, q, _FORBIDDEN) / discrete_temperature
        wanted = tf.stop_gradient(choices.log_softmax(logits))
        policy_loss += _cross_entropy(wanted, policy.log_probs, policy.allowed)
        entropy += _cross_entropy(policy.log_probs, policy.log_probs, policy.allowed)
        metrics["entropy_share"] = _entropy_share(choices, wanted, policy.allowed, weights)
    return metrics | {
        "policy_loss": _mean(policy_loss, weights),
        "value_loss": _mean(tf.square(values - tf.stop_gradient(value)), weights),
        "entropy": _mean(entropy, weights),
        "action_value": _mean(value, weights),
    }


def _policy_value(critics: Sequence[ActionValues], policy: Decisions) -> tf.Tensor:
    """Returns the two critics' value of the policy, averaged over its discrete choices.

    With a continuous side it is the lower of the two, because the policy seeks out a critic's
    errors among actions that were never tried. Otherwise it is their mean.
    """
    probabilities = tf.stop_gradient(tf.exp(policy.log_probs))
    first, second = (critic.mean(probabilities) for critic in critics)
    return tf.minimum(first, second) if policy.boxes.shape[1] else (first + second) / 2


def _cross_entropy(log_p: tf.Tensor, log_q: tf.Tensor, allowed: tf.Tensor) -> tf.Tensor:
    return -tf.reduce_sum(tf.where(allowed, tf.exp(log_p) * log_q, 0.0), axis=1)


def _entropy_share(
    choices: Choices, log_probs: tf.Tensor, allowed: tf.Tensor, weights: tf.Tensor
) -> tf.Tensor:
    """Returns the mean entropy over the mean of the largest possible. It is -1 if that is 0."""
    counts = choices.sum_by_part(tf.cast(allowed, tf.float32))
    largest = _mean(tf.reduce_sum(tf.math.log(tf.maximum(counts, 1)), axis=1), weights)
    entropy = _mean(_cross_entropy(log_probs, log_probs, allowed), weights)
    return tf.where(largest > 0, entropy / largest, -1.0)


def _mean(terms: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    # Broadcasting would silently give a wrong loss, so the shapes are checked while tracing.
    return tf.reduce_mean(weights * tf.ensure_shape(terms, weights.shape))
