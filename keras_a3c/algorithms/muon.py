"""Muon's step: about the same length along each of a kernel's singular directions.

Muon is from Jordan et al. 2024, https://github.com/KellerJordan/Muon. Iterating on the Gram
matrix, with a restart, is from https://tridao.me/blog/2026/gram-newton-schulz.
"""

from __future__ import annotations

import math

from keras_a3c.model.backend import compiled, tf

# Five iterations, restarted after two. Rounding gives the Gram matrix small negative eigenvalues,
# which the iteration blows up: without the restart it diverges in a GPU's TF32 products.
_ROUNDS = (2, 3)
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
    for iterations in _ROUNDS:
        blocks = _newton_schulz(blocks, iterations)
    steps = blocks * (_ADAMS_STEP * math.sqrt(max(inputs, width)))
    joined = tf.reshape(tf.transpose(steps, [1, 0, 2]), [inputs, -1])
    return tf.reshape(joined[:, :outputs], kernel.shape)


def _newton_schulz(blocks: tf.Tensor, iterations: int) -> tf.Tensor:
    """Iterates on the small Gram matrix, so that the tall one is multiplied only twice."""
    gram, product = tf.matmul(blocks, blocks, transpose_a=True), None
    for _ in range(iterations):
        factor = _A * tf.eye(blocks.shape[-1]) + _B * gram + _C * tf.matmul(gram, gram)
        product = factor if product is None else tf.matmul(product, factor)
        gram = tf.matmul(tf.matmul(factor, gram), factor)
    return tf.matmul(blocks, product)
