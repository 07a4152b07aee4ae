"""Fast, time-major forms of Keras's `TimeDistributed` and `LSTM`."""

from typing import Any

import keras
import tensorflow as tf

Memory = tuple[tf.Tensor, tf.Tensor]  # the LSTM's h and c, each [B, units]


class FoldedTimeDistributed(keras.layers.TimeDistributed):
    """Applies a layer to `[T, B, ...]` in one call, by folding time into the batch.

    The stock layer loops over time in Python, which makes an update several times slower.
    """

    def build(self, input_shape: Any) -> None:
        """The wrapped layer builds itself on its first call, also for nested inputs."""

    def call(self, inputs: Any) -> tf.Tensor:
        steps = tf.nest.flatten(inputs)[0].shape[0]
        folded = tf.nest.map_structure(lambda x: tf.reshape(x, [-1, *x.shape[2:]]), inputs)
        # Never in training mode: runners, the trainer and the export must compute one function.
        outputs = self.layer(folded, training=False)
        return tf.reshape(outputs, [steps, -1, *outputs.shape[1:]])


class ResettingLSTM(keras.layers.Layer):
    """An LSTM over `[T, B, features]` that clears one row's memory wherever `keep` is 0.

    Its weights are those of `keras.layers.LSTM`, which can only reset all rows together.
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.cell = keras.layers.LSTMCell(units, kernel_initializer="orthogonal")

    def build(self, inputs_shape: tuple[int, ...]) -> None:
        self.cell.build(inputs_shape[1:])

    def call(self, inputs: tf.Tensor, keep: tf.Tensor, memory: Memory) -> tuple[tf.Tensor, Memory]:
        """Returns the outputs `[T, B, units]` and the last memory. `keep` is `[T, B, 1]`."""
        steps, cell = inputs.shape[0], self.cell
        recurrent = tf.convert_to_tensor(cell.recurrent_kernel)
        projected = tf.nn.bias_add(
            tf.reshape(inputs, [-1, inputs.shape[-1]]) @ cell.kernel, cell.bias
        )
        if steps == 1:  # no loop and no XLA, so that the export needs neither
            h, c, _ = _step(projected, memory[0] * keep[0], memory[1] * keep[0], recurrent)
            return h[None], (h, c)
        projected = tf.reshape(projected, [steps, -1, 4 * cell.units])
        outputs, last_c = _unroll(projected, keep, *memory, recurrent)
        return outputs, (outputs[-1], last_c)


def _step(projected: tf.Tensor, h: tf.Tensor, c: tf.Tensor, recurrent: tf.Tensor) -> Any:
    i, f, g, o = tf.split(projected + h @ recurrent, 4, axis=-1)
    i, f, g, o = tf.sigmoid(i), tf.sigmoid(f), tf.tanh(g), tf.sigmoid(o)
    c = f * c + i * g
    return o * tf.tanh(c), c, (i, f, g, o)


# The loops are compiled because their operations are so small that dispatch outweighs them.
# Automatic gradients cannot leave a compiled loop, so the backward one is written out.
@tf.custom_gradient
def _unroll(
    projected: tf.Tensor, keep: tf.Tensor, h: tf.Tensor, c: tf.Tensor, recurrent: tf.Tensor
) -> Any:
    # Hidden from the tape, which would otherwise trace a gradient of its own for the loop.
    hs, cs, gates = _forward(*map(tf.stop_gradient, (projected, keep, h, c, recurrent)))

    def gradient(d_hs: tf.Tensor, d_last_c: tf.Tensor) -> Any:
        d_projected, d_h, d_c = _backward(d_hs, d_last_c, keep, c, cs, gates, recurrent)
        d_recurrent = tf.matmul(
            tf.reshape(_before(h, hs, keep), [-1, h.shape[-1]]),
            tf.reshape(d_projected, [-1, recurrent.shape[-1]]),
            transpose_a=True,
        )
        return d_projected, None, d_h, d_c, d_recurrent

    return (hs, cs[-1]), gradient


def _before(initial: tf.Tensor, sequence: tf.Tensor, keep: tf.Tensor) -> tf.Tensor:
    """What each step started from."""
    return tf.concat([initial[None], sequence[:-1]], axis=0) * keep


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
            _before(first_c, cs, keep) * f * (1 - f),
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
