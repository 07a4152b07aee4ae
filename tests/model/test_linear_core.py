"""What only the linear core has: its parallel scan, and its stability over long episodes."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_a3c.model.cores.linear import LinearRecurrence, linear_scan


@settings(max_examples=15)
@given(st.integers(2, 70), st.floats(0, 0.5), st.integers(0, 99))
def test_the_scan_has_the_values_and_gradients_of_a_loop_with_resets(steps, reset_rate, seed):
    random = np.random.default_rng(seed)

    def complex_normal(*shape):
        return tf.constant(random.normal(size=(*shape, 2)) @ [1, 1j], tf.complex64)

    factor = tf.constant(np.exp(-random.random(3) / 9 + 6j * random.random(3)), tf.complex64)
    inputs, initial = complex_normal(steps, 2, 3), complex_normal(2, 3)
    loss_weights = complex_normal(steps, 2, 3)
    keep = tf.constant(random.random((steps, 2, 1)) >= reset_rate, tf.float32)

    def loop(factor, inputs, keep, state):
        states = []
        for input_t, keep_t in zip(inputs, keep, strict=True):
            states.append(state := tf.where(keep_t > 0, factor * state, 0) + input_t)
        return tf.stack(states)

    def results(function):
        with tf.GradientTape() as tape:
            tape.watch([factor, inputs, initial])
            states = function(factor, inputs, keep, initial)
            loss = tf.reduce_sum(tf.math.real(states * loss_weights))
        return [states, *tape.gradient(loss, [factor, inputs, initial])]

    for actual, expected in zip(results(linear_scan), results(loop), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5 * max(1, np.abs(expected).max()))


@pytest.mark.parametrize("log_rate", [None, -100, 10])
def test_one_episode_of_100_000_steps_stays_finite(log_rate):
    core = LinearRecurrence(16)
    core.build((1, 1, 3))
    if log_rate is not None:  # at -100 the state never decays, and at 10 it decays in one step
        core.log_rate.assign(tf.fill([16], float(log_rate)))
    features = np.float32(5 + np.random.default_rng(0).normal(size=(100_000, 1, 3)))
    with tf.GradientTape() as tape:
        outputs, state = core.unroll(features, tf.zeros((100_000, 1), tf.bool), tf.zeros((1, 32)))
        loss = tf.reduce_mean(outputs)
    for values in (outputs, state, *tape.gradient(loss, core.trainable_weights)):
        assert np.isfinite(values).all()
    assert 0 < np.abs(outputs[-1]).max() < 1000
