"""The layers for sets: they treat every row alike, so that neither order nor padding matters.

A set is summarised as in Zaheer et al. 2017, "Deep Sets", and a row is picked as in Vinyals et al.
2015, "Pointer Networks". The cost of both grows in proportion to the rows.
"""

from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.model.encoder import Tensors, count_rows
from keras_a3c.model.torsos import Shapes, dense


class RowLayer(keras.layers.Layer):
    """A dense layer that all rows share. Beside its own row, each sees the same context."""

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.of_row, self.of_context = dense(units, gain=1.0), dense(units, gain=1.0)
        self.built = True

    def apply(self, rows: tf.Tensor, context: tf.Tensor | None = None) -> tf.Tensor:
        """Maps rows `[B, N, F]` and a context `[B, C]` to `[B, N, units]`."""
        sums = on_each_row(self.of_row, rows)
        return tf.nn.relu(sums if context is None else sums + self.of_context(context)[:, None])


class SetLayers(keras.layers.Layer):
    """Replaces each set among the encoded inputs by a summary, which a torso reads as a vector.

    Attributes:
        output_shapes: the inputs' shapes after that.
    """

    def __init__(self, shapes: Shapes, env_spaces: EnvSpaces, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._names = tuple(each.name for each in env_spaces.sets)
        self._picked = env_spaces.picking.rows.name if env_spaces.picking.rows else None
        self._vectors = tuple(name for name, shape in shapes.items() if len(shape) == 1)
        self.stacks = [[RowLayer(units), RowLayer(units)] for _ in self._names]
        self.output_shapes = tuple(
            (name, (2 * units + 1,) if name in self._names else shape)
            for name, shape in shapes.items()
        )
        self.built = True

    def apply(self, inputs: Mapping[str, tf.Tensor]) -> tuple[Tensors, tf.Tensor | None]:
        """Takes `[T, B, ...]`. Also returns the features `[T * B, N, units]` of the picked set."""
        outputs, picked = dict(inputs), None
        for name, (first, second) in zip(self._names, self.stacks, strict=True):
            encoded = inputs[name]
            rows = tf.reshape(encoded, [-1, count_rows(encoded, 2), encoded.shape[3]])
            features = second.apply(first.apply(rows, self._context(inputs))) * rows[..., -1:]
            summary = _summary(features, tf.reduce_sum(rows[..., -1:], axis=1))
            outputs[name] = tf.reshape(summary, [encoded.shape[0], -1, summary.shape[1]])
            picked = features if name == self._picked else picked
        return outputs, picked

    def _context(self, inputs: Mapping[str, tf.Tensor]) -> tf.Tensor | None:
        if not self._vectors:
            return None
        vectors = tf.concat([inputs[name] for name in self._vectors], axis=2)
        return tf.reshape(vectors, [-1, vectors.shape[2]])


def _summary(features: tf.Tensor, counts: tf.Tensor) -> tf.Tensor:
    """Returns the rows' mean, their maximum and the logarithm of their number.

    Unlike a sum, these stay in range for more rows than training had. The features of padding are
    0, and no other is negative, so the maximum needs no mask.
    """
    mean = tf.reduce_sum(features, axis=1) / tf.maximum(counts, 1.0)
    return tf.concat([mean, tf.reduce_max(features, axis=1), tf.math.log(1 + counts) / 2], axis=1)


def on_each_row(layer: keras.Layer, rows: tf.Tensor) -> tf.Tensor:
    """Folds the rows into the batch for `layer`, since a batched product is far slower."""
    outputs = layer(tf.reshape(rows, [-1, rows.shape[2]]))
    return tf.reshape(outputs, [-1, count_rows(rows, 1), outputs.shape[1]])


def padded_to(rows: tf.Tensor, capacity: int) -> tf.Tensor:
    """Returns `[B, N, F]` as `[B, capacity, F]`. That is for an export, which takes any padding."""
    if rows.shape[1] == capacity:
        return rows
    padded = tf.pad(rows, [[0, 0], [0, capacity], [0, 0]])[:, :capacity]
    return tf.reshape(padded, [-1, capacity, rows.shape[2]])


def with_row_outputs(
    outputs: tf.Tensor, start: int, capacity: int, of_rows: tf.Tensor
) -> tf.Tensor:
    """Overwrites the columns of `outputs` `[B, W]` that belong to the choices of rows.

    Those are `K` columns for each of `capacity` rows, from `start`. `of_rows` is `[B, N, K]`.
    """
    of_rows = padded_to(of_rows, capacity)
    end = start + capacity * of_rows.shape[2]
    parts = [outputs[:, :start], tf.reshape(of_rows, [-1, end - start]), outputs[:, end:]]
    # Empty parts are left out, because LiteRT reads the slice [:0] as the whole axis.
    return tf.concat([part for part in parts if part.shape[1]], axis=1)
