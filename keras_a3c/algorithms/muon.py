"""Muon's step: about the same length along each of a kernel's singular directions."""

from __future__ import annotations

import math

from keras_a3c.model.backend import compiled, tf

_ITERATIONS = 5
_A, _B, _C = 3.4445, -4.7750, 2.0315  # Newton-Schulz: a singular value s becomes As + Bs^3 + Cs^5
_BLOCK = 64  # outputs that are orthogonalised together. The cost grows with its square
_ADAMS_STEP = 0.2  # a typical root mean square, so that the two share a learning rate
_EPSILON = 1e-7


@compiled
def orthogonalized(kernels: list[tf.Tensor]) -> list[tf.Tensor]:
    """Returns a step for each direction `[..., outputs]`, taken as a matrix."""
    return [_orthogonalized(kernel) for kernel in kernels]


def _orthogonalized(kernel: tf.Tensor) -> tf.Tensor:
    inputs, outputs = math.prod(kernel.shape[:-1]), kernel.shape[-1]
    width = min(outputs, _BLOCK)
    matrix = tf.pad(tf.reshape(kernel, [inputs, outputs]), [(0, 0), (0, -outputs % width)])
    blocks = tf.transpose(tf.reshape(matrix, [inputs, -1, width]), [1, 0, 2])
    blocks /= tf.norm(blocks, axis=(1, 2), keepdims=True) + _EPSILON
    # Iterates on the small Gram matrix, so that the tall one is multiplied only twice.
    gram, product = tf.matmul(blocks, blocks, transpose_a=True), None
    for _ in range(_ITERATIONS):
        factor = _A * tf.eye(width) + _B * gram + _C * (gram @ gram)
        product = factor if product is None else product @ factor
        gram = factor @ gram @ factor
    steps = (blocks @ product) * (_ADAMS_STEP * math.sqrt(max(inputs, width)))
    joined = tf.reshape(tf.transpose(steps, [1, 0, 2]), [inputs, -1])
    return tf.reshape(joined[:, :outputs], kernel.shape)
