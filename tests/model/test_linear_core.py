import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_a3c.model.cores.linear import LinearRecurrence, linear_scan


@settings(max_examples=15)
@given(st.integers(2, 70), st.floats(0, 0.5), st.integers(0, 99))
def test_the_scan_equals_a_loop_with_random_resets_in_values_and_gradients(steps, resets, seed):
    random = np.random.default_rng(seed)

    def drawn(*shape):
        return tf.constant(random.normal(size=(*shape, 2)) @ [1, 1j], tf.complex64)

    factor = tf.constant(np.exp(-random.random(3) / 9 + 6j * random.random(3)), tf.complex64)
    inputs, initial, cost = drawn(steps, 2, 3), drawn(2, 3), drawn(steps, 2, 3)
    keep = tf.constant(random.random((steps, 2, 1)) >= resets, tf.float32)

    def loop(factor, inputs, keep, state):
        states = []
        for now, kept in zip(inputs, keep, strict=True):
            states.append(state := tf.where(kept > 0, factor * state, 0) + now)
        return tf.stack(states)

    def results(function):
        with tf.GradientTape() as tape:
            tape.watch([factor, inputs, initial])
            states = function(factor, inputs, keep, initial)
            loss = tf.reduce_sum(tf.math.real(states * cost))
        return [states, *tape.gradient(loss, [factor, inputs, initial])]

    for ours, expected in zip(results(linear_scan), results(loop), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-5 * max(1, np.abs(expected).max()))


@pytest.mark.parametrize("log_rate", [None, -100, 10])
def test_one_episode_of_100_000_steps_stays_finite(log_rate):
    core = LinearRecurrence(16)
    core.build((1, 1, 3))
    if log_rate is not None:  # it never forgets, or at once
        core.log_rate.assign(tf.fill([16], float(log_rate)))
    features = np.float32(5 + np.random.default_rng(0).normal(size=(100_000, 1, 3)))
    with tf.GradientTape() as tape:
        outputs, state = core.unroll(features, tf.zeros((100_000, 1), tf.bool), tf.zeros((1, 32)))
        loss = tf.reduce_mean(outputs)
    for values in (outputs, state, *tape.gradient(loss, core.trainable_weights)):
        assert np.isfinite(values).all()
    assert 0 < np.abs(outputs[-1]).max() < 1000
