"""Advantages and value targets. Arrays are `[T, B]`, and `bootstrap_value` is `[B]`.

A discount of 0 ends a return, so no later reward or value counts for the steps before it.
"""

from __future__ import annotations

from keras_a3c.algorithms.shapes import assert_sequences
from keras_a3c.model.backend import tf, xla_compiled


def gae(
    rewards: tf.Tensor,
    discounts: tf.Tensor,
    values: tf.Tensor,
    bootstrap_value: tf.Tensor,
    lambda_: float,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns GAE's advantages and value targets (Schulman et al. 2016).

        delta_t = r_t + d_t V_{t+1} - V_t
        A_t = delta_t + d_t lambda A_{t+1}

    The targets are A + V. With lambda = 1 they are the n-step returns.
    """
    assert_sequences(bootstrap_value, rewards=rewards, discounts=discounts, values=values)
    deltas = rewards + discounts * _next_values(values, bootstrap_value) - values
    advantages = _discounted_sums(deltas, discounts * lambda_)
    return advantages, advantages + values


def vtrace(
    rewards: tf.Tensor,
    discounts: tf.Tensor,
    values: tf.Tensor,
    bootstrap_value: tf.Tensor,
    log_ratios: tf.Tensor,
    lambda_: float,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns V-trace's advantages and value targets (Espeholt et al. 2018).

        rho_t = min(1, pi(a_t) / mu(a_t))
        v_t - V_t = rho_t (r_t + d_t V_{t+1} - V_t) + d_t lambda rho_t (v_{t+1} - V_{t+1})
        A_t = rho_t (r_t + d_t v_{t+1} - V_t)

    The targets are v. `log_ratios` is log pi - log mu, where mu is the runner's policy.
    """
    assert_sequences(
        bootstrap_value, rewards=rewards, discounts=discounts, values=values, log_ratios=log_ratios
    )
    rhos = tf.exp(tf.minimum(log_ratios, 0.0))
    deltas = rhos * (rewards + discounts * _next_values(values, bootstrap_value) - values)
    targets = values + _discounted_sums(deltas, discounts * lambda_ * rhos)
    return rhos * (rewards + discounts * _next_values(targets, bootstrap_value) - values), targets


def explained_variance(errors: tf.Tensor, targets: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """Returns 1 - var(errors) / var(targets), and at least -1: how well values fit targets."""

    def variance(terms: tf.Tensor) -> tf.Tensor:
        centre = tf.math.divide_no_nan(tf.reduce_sum(weights * terms), tf.reduce_sum(weights))
        return tf.reduce_mean(weights * tf.square(terms - centre))

    return tf.maximum(1 - variance(errors) / (variance(targets) + 1e-8), -1.0)


def _next_values(values: tf.Tensor, last: tf.Tensor) -> tf.Tensor:
    return tf.concat([values[1:], last[None]], axis=0)


@xla_compiled
def _discounted_sums(terms: tf.Tensor, decays: tf.Tensor) -> tf.Tensor:
    """Returns x_t = terms_t + decays_t x_{t+1}, computed backwards from x_T = 0."""
    return tf.scan(
        lambda next_x, term_and_decay: term_and_decay[0] + term_and_decay[1] * next_x,
        (terms, decays),
        tf.zeros_like(terms[0]),
        reverse=True,
    )
