"""What only the linear core has: its complex recurrence, and its stability over long episodes."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_a3c.model.cores.interface import scan
from keras_a3c.model.cores.linear import LinearRecurrence, _transition


@settings(max_examples=15)
@given(st.floats(0, 0.5), st.integers(0, 99))
def test_the_scan_has_the_values_and_gradients_of_a_complex_loop_with_resets(reset_rate, seed):
    random, steps, batch, units = np.random.default_rng(seed), 35, 2, 3
    eigenvalues = np.exp(-random.random(units) / 9 + 6j * random.random(units))
    a, b = tf.constant(eigenvalues.real, tf.float32), tf.constant(eigenvalues.imag, tf.float32)
    inputs, loss_weights = tf.constant(random.normal(size=(2, steps, batch, 2 * units)), tf.float32)
    initial = tf.constant(random.normal(size=(batch, 2 * units)), tf.float32)
    first = tf.constant(random.random((steps, batch)) < reset_rate)

    def as_complex(parts):
        return tf.complex(*tf.split(parts, 2, axis=-1))

    def complex_loop():
        factor, state, states = tf.complex(a, b), as_complex(initial), []
        for input_t, first_t in zip(as_complex(inputs), first, strict=True):
            state = tf.where(first_t[:, None], 0, factor * state) + input_t
            states.append(state)
        return tf.concat([tf.math.real(states), tf.math.imag(states)], axis=-1)

    def results(function):
        with tf.GradientTape() as tape:
            tape.watch([a, b, inputs, initial])
            states = function()
            loss = tf.reduce_sum(states * loss_weights)
        return [states, *tape.gradient(loss, [a, b, inputs, initial])]

    scanned = results(lambda: scan(_transition, inputs, first, initial, [a, b]))
    for actual, expected in zip(scanned, results(complex_loop), strict=True):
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
