"""The torso's faster replacements for Keras layers, compared with the originals."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_a3c.model.torsos import FoldedTimeDistributed, _avoiding_batch_of_one, _elu

T, B = 6, 3


def normal(*shape, seed=0):
    return tf.constant(np.random.default_rng(seed).normal(size=shape), tf.float32)


def test_folding_time_equals_keras_time_distributed():
    convolution = keras.layers.Conv2D(4, 3, 2, "same", activation="elu")
    frames = normal(T, B, 9, 9, 2)
    expected = keras.layers.TimeDistributed(convolution)(tf.transpose(frames, [1, 0, 2, 3, 4]))
    np.testing.assert_allclose(
        FoldedTimeDistributed(convolution)(frames), np.swapaxes(expected, 0, 1), atol=1e-6
    )


def test_the_fusable_elu_has_the_values_and_gradient_of_keras_elu():
    x = normal(50)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        actual, expected = _elu(x) ** 2, keras.activations.elu(x) ** 2
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_allclose(tape.gradient(actual, x), tape.gradient(expected, x), atol=1e-6)


@pytest.mark.parametrize(("size", "convolved"), [(1, 2), (2, 2), (3, 3)])
def test_a_convolution_never_gets_a_batch_of_one_and_the_result_is_the_same(size, convolved):
    seen = tf.Variable(0)

    def convolve(inputs):
        seen.assign(tf.shape(inputs["image"])[0])
        return inputs["image"] * inputs["gain"]

    specs = {"image": tf.TensorSpec((None, 4)), "gain": tf.TensorSpec((None, 1))}
    graph = tf.function(lambda x: _avoiding_batch_of_one(convolve, x), [specs], autograph=False)
    image, gain = normal(size, 4), normal(size, 1, seed=1)
    np.testing.assert_array_equal(graph({"image": image, "gain": gain}), image * gain, strict=True)
    assert seen == convolved
