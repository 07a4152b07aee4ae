"""The LSTM (Hochreiter and Schmidhuber 1997), whose state can be reset in each row at any step."""

from typing import Any

import keras
import tensorflow as tf

from keras_a3c.model.cores.interface import Core, keep_mask, previous_states, project


class LSTM(Core):
    """An LSTM core, with the same weights as `keras.layers.LSTM`. Its state is h followed by c."""

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(units, **kwargs)
        self.cell = keras.layers.LSTMCell(units, kernel_initializer="orthogonal")

    @property
    def state_size(self) -> int:
        return 2 * self.units

    def build(self, features_shape: tuple[int, ...]) -> None:
        self.cell.build(features_shape[1:])

    def step(self, features: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        projected = tf.nn.bias_add(features @ self.cell.kernel, self.cell.bias)
        h, c = tf.split(state, 2, axis=1)
        h, c, _ = _step(projected, h, c, self.cell.recurrent_kernel)
        return h, tf.concat([h, c], axis=1)

    def unroll(
        self, features: tf.Tensor, first: tf.Tensor, state: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        outputs, last_c = _unroll(
            project(features, self.cell.kernel, self.cell.bias),
            keep_mask(first),
            *tf.split(state, 2, axis=1),
            tf.convert_to_tensor(self.cell.recurrent_kernel),
        )
        return outputs, tf.concat([outputs[-1], last_c], axis=1)


def _step(projected: tf.Tensor, h: tf.Tensor, c: tf.Tensor, recurrent: tf.Tensor) -> Any:
    """Returns the next h, the next c, and the input, forget, candidate and output gates."""
    i, f, g, o = tf.split(projected + h @ recurrent, 4, axis=-1)
    i, f, g, o = tf.sigmoid(i), tf.sigmoid(f), tf.tanh(g), tf.sigmoid(o)
    c = f * c + i * g
    return o * tf.tanh(c), c, (i, f, g, o)


@tf.custom_gradient
def _unroll(
    projected: tf.Tensor, keep: tf.Tensor, h: tf.Tensor, c: tf.Tensor, recurrent: tf.Tensor
) -> Any:
    """Returns every h, `[T, B, units]`, and the last c.

    This does the job of `interface.scan`, but its backward pass is written by hand, so that it
    reuses the gates of the forward pass instead of computing them again. With `scan`, a whole PPO
    update on vector observations takes 20% to 40% more CPU time.
    """
    # Without `stop_gradient`, the tape would also trace its own gradient of the loop.
    hs, cs, gates = _forward(*map(tf.stop_gradient, (projected, keep, h, c, recurrent)))

    def gradient(d_hs: tf.Tensor, d_last_c: tf.Tensor) -> Any:
        d_projected, d_h, d_c = _backward(d_hs, d_last_c, keep, c, cs, gates, recurrent)
        d_recurrent = tf.matmul(
            tf.reshape(previous_states(h, hs, keep), [-1, h.shape[-1]]),
            tf.reshape(d_projected, [-1, recurrent.shape[-1]]),
            transpose_a=True,
        )
        return d_projected, None, d_h, d_c, d_recurrent

    return (hs, cs[-1]), gradient


@tf.function(jit_compile=True, autograph=False)
def _forward(
    projected: tf.Tensor, keep: tf.Tensor, h: tf.Tensor, c: tf.Tensor, recurrent: tf.Tensor
) -> Any:
    def forward_step(carry: Any, step: Any) -> Any:
        (h, c, _), (projected_t, keep_t) = carry, step
        return _step(projected_t, h * keep_t, c * keep_t, recurrent)

    # The initial gates are never read. They only give `tf.scan` the shapes of its results.
    return tf.scan(forward_step, (projected, keep), (h, c, (h, h, h, h)))


@tf.function(jit_compile=True, autograph=False)
def _backward(
    d_hs: tf.Tensor,
    d_last_c: tf.Tensor,
    keep: tf.Tensor,
    initial_c: tf.Tensor,
    cs: tf.Tensor,
    gates: Any,
    recurrent: tf.Tensor,
) -> Any:
    """Backpropagates through time. `d_x` stands for the gradient of the loss with respect to `x`.

    Returns the gradients of the projected inputs, of the initial h and of the initial c.
    """
    i, f, g, o = gates
    tanh_c = tf.tanh(cs)
    # The derivatives of c with respect to the pre-activations of i, f and g, then of h for o's.
    derivatives = tf.concat(
        [
            g * i * (1 - i),
            previous_states(initial_c, cs, keep) * f * (1 - f),
            i * (1 - g * g),
            tanh_c * o * (1 - o),
        ],
        axis=-1,
    )
    transposed = tf.transpose(recurrent)

    def backward_step(carry: Any, step: Any) -> Any:
        d_output, derivatives_t, dh_dc, forget, keep_t = step
        d_h = carry[1] + d_output
        d_c = carry[2] + d_h * dh_dc
        d_gates = derivatives_t * tf.concat([d_c, d_c, d_c, d_h], axis=-1)
        return d_gates, (d_gates @ transposed) * keep_t, d_c * forget * keep_t

    d_projected, d_h, d_c = tf.scan(
        backward_step,
        (d_hs, derivatives, o * (1 - tanh_c * tanh_c), f, keep),
        (tf.zeros_like(derivatives[0]), tf.zeros_like(d_last_c), d_last_c),
        reverse=True,
    )
    return d_projected, d_h[0], d_c[0]
