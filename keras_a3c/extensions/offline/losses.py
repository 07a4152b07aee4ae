"""The maths of learning from a log. Every array has a row for each of `N` steps.

The policy pi is kept near the clone beta of the log's controller, by a penalty on their divergence
(Wu et al. 2019, "Behavior Regularized Offline Reinforcement Learning"). As in TD3+BC, its
continuous side is deterministic. Its discrete side leaves out the choices that the controller
hardly ever made, as in discrete BCQ (Fujimoto et al. 2019).
"""

from __future__ import annotations

import math
from typing import NamedTuple

from keras_a3c.model.action_values import ActionValues, Choices
from keras_a3c.model.backend import tf

RARE = 0.01  # a choice is left out if the clone finds it less likely than this
FAR = 2.0  # a number counts as leaving the log if it is this many of the clone's deviations away
_FORBIDDEN = -1e9


class Behaviour(NamedTuple):
    """What a network does in `N` states. A side that the action lacks has no columns."""

    means: tf.Tensor  # [N, A], of the continuous side, in [-1, 1]
    deviations: tf.Tensor  # [N, A], around those means
    log_probs: tf.Tensor  # [N, C], of every discrete choice


def negative_log_likelihoods(
    clone: Behaviour, boxes: tf.Tensor, chosen: tf.Tensor, power: float = 0.0
) -> tf.Tensor:
    """Returns -log beta(action), less a constant. `chosen` is one-hot.

    Each number's term is weighted by its deviation to the `power`. With 1, the mean is also fitted
    where the actions are hard to predict (Seitzer et al. 2022, "On the Pitfalls of Heteroscedastic
    Uncertainty Estimation").
    """
    terms = tf.square((boxes - clone.means) / clone.deviations) / 2 + tf.math.log(clone.deviations)
    weighted = tf.stop_gradient(clone.deviations**power) * terms
    return tf.reduce_sum(weighted, axis=1) - tf.reduce_sum(chosen * clone.log_probs, axis=1)


def box_divergences(boxes: tf.Tensor, clone: Behaviour) -> tf.Tensor:
    """Returns the KL divergence between the clone's normal and the same normal around `boxes`."""
    return tf.reduce_sum(tf.square((boxes - clone.means) / clone.deviations), axis=1) / 2


def best_choices(
    choices: Choices, values: tf.Tensor, clone: Behaviour, penalty: tf.Tensor
) -> tf.Tensor:
    """Returns the log-probabilities that maximise mean value - penalty * KL(pi, beta).

    They are pi ~ beta exp(value / penalty), among the choices that are not rare.
    """
    logits = clone.log_probs + values / penalty
    return choices.log_softmax(tf.where(is_rare(choices, clone), _FORBIDDEN, logits))


def is_rare(choices: Choices, clone: Behaviour) -> tf.Tensor:
    """Returns `[N, C]`. A choice that is as likely as in uniform play is never rare."""
    counts = choices.repeat_by_choice(choices.sum_by_part(tf.ones_like(clone.log_probs)))
    return clone.log_probs < tf.minimum(math.log(RARE), -tf.math.log(2 * counts))


def choice_divergences(log_probs: tf.Tensor, clone: Behaviour) -> tf.Tensor:
    return tf.reduce_sum(tf.exp(log_probs) * (log_probs - clone.log_probs), axis=1)


def value_of(
    critics: list[ActionValues], probabilities: tf.Tensor, pessimism: tf.Tensor | float = 0.0
) -> tf.Tensor:
    """Returns the mean of the two critics or, with a `pessimism` of 1, the lower one."""
    first, second = (critic.mean(probabilities) for critic in critics)
    return (first + second - pessimism * tf.abs(first - second)) / 2
