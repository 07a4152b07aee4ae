import keras
import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from keras_a3c.model.moments import Moments
from keras_a3c.model.normalizers import RunningMoments
from keras_a3c.model.torsos import FoldedTimeDistributed, _elu

T, B = 6, 3


def normal(*shape, seed=0):
    return tf.constant(np.random.default_rng(seed).normal(size=shape), tf.float32)


def test_folding_time_equals_the_stock_time_distributed():
    convolution = keras.layers.Conv2D(4, 3, 2, "same", activation="elu")
    frames = normal(T, B, 9, 9, 2)
    stock = keras.layers.TimeDistributed(convolution)(tf.transpose(frames, [1, 0, 2, 3, 4]))
    np.testing.assert_allclose(
        FoldedTimeDistributed(convolution)(frames), np.swapaxes(stock, 0, 1), atol=1e-6
    )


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
