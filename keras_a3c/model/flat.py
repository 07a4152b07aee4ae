"""Packs a list of tensors into one float32 vector, and unpacks it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from keras_a3c.model.backend import tf


def flatten(tensors: Sequence[Any]) -> tf.Tensor:
    return tf.concat([tf.reshape(tf.cast(tensor, tf.float32), [-1]) for tensor in tensors], axis=0)


def unflatten(vector: tf.Tensor, like: Sequence[Any]) -> list[tf.Tensor]:
    """Splits `vector` into tensors that have the shapes of the tensors in `like`."""
    pieces = tf.split(vector, [math.prod(tensor.shape) for tensor in like])
    return [tf.reshape(piece, tensor.shape) for piece, tensor in zip(pieces, like, strict=True)]
