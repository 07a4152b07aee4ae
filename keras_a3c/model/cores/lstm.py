"""The LSTM (Hochreiter and Schmidhuber 1997), with a reset for each row."""

from typing import Any

import keras
import tensorflow as tf

from keras_a3c.model.cores.interface import Core, keep_mask, previous_states, project


class LSTM(Core):
    """Its state is h, then c. Its weights are those of `keras.layers.LSTM`."""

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
    i, f, g, o = tf.split(projected + h @ recurrent, 4, axis=-1)
    i, f, g, o = tf.sigmoid(i), tf.sigmoid(f), tf.tanh(g), tf.sigmoid(o)
    c = f * c + i * g
    return o * tf.tanh(c), c, (i, f, g, o)


# As `interface.scan`, but with the backward loop written out, so that it reuses the forward
# loop's gates in place of computing them again.
@tf.custom_gradient
def _unroll(
    projected: tf.Tensor, keep: tf.Tensor, h: tf.Tensor, c: tf.Tensor, recurrent: tf.Tensor
) -> Any:
    # Hidden from the tape, which would otherwise trace a gradient of its own for the loop.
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
    def advance(last: Any, now: Any) -> Any:
        return _step(now[0], last[0] * now[1], last[1] * now[1], recurrent)

    return tf.scan(advance, (projected, keep), (h, c, (h, h, h, h)))


@tf.function(jit_compile=True, autograph=False)
def _backward(
    d_hs: tf.Tensor,
    d_last_c: tf.Tensor,
    keep: tf.Tensor,
    first_c: tf.Tensor,
    cs: tf.Tensor,
    gates: Any,
    recurrent: tf.Tensor,
) -> Any:
    i, f, g, o = gates
    squashed = tf.tanh(cs)
    # Each gate's input moves c (or h, for the last) by these factors.
    slopes = tf.concat(
        [
            g * i * (1 - i),
            previous_states(first_c, cs, keep) * f * (1 - f),
            i * (1 - g * g),
            squashed * o * (1 - o),
        ],
        axis=-1,
    )
    transposed = tf.transpose(recurrent)

    def retreat(later: Any, now: Any) -> Any:
        d_output, slope, h_by_c, forget, kept = now
        d_h = later[1] + d_output
        d_c = later[2] + d_h * h_by_c
        d_gates = slope * tf.concat([d_c, d_c, d_c, d_h], axis=-1)
        return d_gates, (d_gates @ transposed) * kept, d_c * forget * kept

    d_projected, d_h, d_c = tf.scan(
        retreat,
        (d_hs, slopes, o * (1 - squashed * squashed), f, keep),
        (tf.zeros_like(slopes[0]), tf.zeros_like(d_last_c), d_last_c),
        reverse=True,
    )
    return d_projected, d_h[0], d_c[0]
