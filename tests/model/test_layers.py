import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from keras_a3c.model.layers import FoldedTimeDistributed, ResettingLSTM
from keras_a3c.model.normalizers import Moments, RunningMoments
from keras_a3c.model.torsos import _elu

T, B, FEATURES, UNITS = 6, 3, 5, 4


def normal(*shape, seed=0):
    return tf.constant(np.random.default_rng(seed).normal(size=shape), tf.float32)


def test_folding_time_equals_the_stock_time_distributed():
    convolution = keras.layers.Conv2D(4, 3, 2, "same", activation="elu")
    frames = normal(T, B, 9, 9, 2)
    stock = keras.layers.TimeDistributed(convolution)(tf.transpose(frames, [1, 0, 2, 3, 4]))
    np.testing.assert_allclose(
        FoldedTimeDistributed(convolution)(frames), np.swapaxes(stock, 0, 1), atol=1e-6
    )


@pytest.mark.parametrize("chunk", [1, 3])
def test_the_lstm_equals_the_stock_stateful_lstm(chunk):
    stock = keras.layers.LSTM(UNITS, return_sequences=True, stateful=True)
    stock.build((B, chunk, FEATURES))
    ours = ResettingLSTM(UNITS)
    ours.build((chunk, B, FEATURES))
    ours.set_weights(stock.get_weights())
    memory = (tf.zeros((B, UNITS)),) * 2
    for inputs in tf.split(normal(T, B, FEATURES), T // chunk):
        outputs, memory = ours(inputs, tf.ones((chunk, B, 1)), memory)
        np.testing.assert_allclose(
            outputs, np.swapaxes(stock(tf.transpose(inputs, [1, 0, 2])), 0, 1), atol=1e-6
        )


def test_the_written_out_gradient_equals_automatic_differentiation_across_resets():
    lstm = ResettingLSTM(UNITS)
    lstm.build((T, B, FEATURES))
    inputs, start = normal(T, B, FEATURES), (normal(B, UNITS, seed=1), normal(B, UNITS, seed=2))
    keep = tf.cast(normal(T, B, 1, seed=3) > -0.5, tf.float32)
    assert 0 < np.mean(keep) < 1

    def by_stock_cell(inputs, keep, memory):
        outputs = []
        for step, kept in zip(inputs, keep, strict=True):
            output, memory = lstm.cell(step, [part * kept for part in memory])
            outputs.append(output)
        return tf.stack(outputs), memory

    def gradients(unroll):
        with tf.GradientTape() as tape:
            tape.watch([inputs, start])
            outputs, (h, c) = unroll(inputs, keep, start)
            loss = tf.reduce_sum(outputs * normal(T, B, UNITS, seed=4)) + tf.reduce_sum(
                h * 2 + c * c
            )
        return tape.gradient(loss, [inputs, *start, *lstm.trainable_weights])

    for ours, expected in zip(gradients(lstm), gradients(by_stock_cell), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-5)


@given(st.lists(st.integers(1, 20), min_size=1, max_size=5), st.floats(-1000, 1000))
def test_running_moments_are_those_of_all_the_batches_together(sizes, offset):
    random = np.random.default_rng(0)
    batches = [random.normal(offset + index, 2, (size, 2, 3)) for index, size in enumerate(sizes)]
    running = RunningMoments((3,))
    for batch in batches:
        running.absorb(Moments.of(batch))
    everything = np.concatenate(batches).reshape(-1, 3)
    np.testing.assert_allclose(running.mean.numpy(), everything.mean(axis=0), atol=1e-3)
    np.testing.assert_allclose(running.variance.numpy(), everything.var(axis=0), rtol=1e-3)


def test_the_fusable_elu_has_the_stock_values_and_gradient():
    x = normal(50)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        ours, stock = _elu(x) ** 2, keras.activations.elu(x) ** 2
    np.testing.assert_array_equal(ours, stock)
    np.testing.assert_allclose(tape.gradient(ours, x), tape.gradient(stock, x), atol=1e-6)
