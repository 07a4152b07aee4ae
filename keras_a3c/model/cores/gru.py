"""The GRU (Cho et al. 2014), with the reset gate applied after the recurrent product."""

from typing import Any

import keras
import tensorflow as tf

from keras_a3c.model.cores.interface import Core, project, scan


class GRU(Core):
    """A GRU core, with the same weights as `keras.layers.GRU`. Its state is also its output."""

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(units, **kwargs)
        self.cell = keras.layers.GRUCell(units, kernel_initializer="orthogonal")

    def build(self, features_shape: tuple[int, ...]) -> None:
        self.cell.build(features_shape[1:])

    def step(self, features: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        input_bias, recurrent_bias = tf.unstack(self.cell.bias)
        projected = features @ self.cell.kernel + input_bias
        state = _transition(projected, state, self.cell.recurrent_kernel, recurrent_bias)
        return state, state

    def unroll(
        self, features: tf.Tensor, first: tf.Tensor, state: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        input_bias, recurrent_bias = tf.unstack(self.cell.bias)
        projected = project(features, self.cell.kernel, input_bias)
        weights = [self.cell.recurrent_kernel, recurrent_bias]
        states = scan(_transition, projected, first, state, weights)
        return states, states[-1]


def _transition(projected: tf.Tensor, h: tf.Tensor, kernel: Any, bias: tf.Tensor) -> tf.Tensor:
    """Returns the next state, z h + (1 - z) tanh(x_n + r h_n), for update gate z and reset gate r.

    The x terms are the projected input, and the h terms are the projected state.
    """
    x_z, x_r, x_n = tf.split(projected, 3, axis=-1)
    h_z, h_r, h_n = tf.split(h @ kernel + bias, 3, axis=-1)
    update, reset = tf.sigmoid(x_z + h_z), tf.sigmoid(x_r + h_r)
    return update * h + (1 - update) * tf.tanh(x_n + reset * h_n)
