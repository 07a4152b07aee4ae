"""Muon's orthogonalised step, which is about equally long in each singular direction.

Muon is from Jordan et al. 2024, https://github.com/KellerJordan/Muon. Iterating on the Gram
matrix, with a restart, is from https://tridao.me/blog/2026/gram-newton-schulz.
"""

from __future__ import annotations

import math

from keras_a3c.model.backend import tf, xla_compiled

# There are five iterations, with a restart after two. Rounding gives the Gram matrix small negative
# eigenvalues, which each iteration magnifies. Without the restart, TF32 on a GPU would diverge.
_ROUNDS = (2, 3)
_A, _B, _C = 3.4445, -4.7750, 2.0315  # Newton-Schulz: a singular value s becomes As + Bs^3 + Cs^5
_BLOCK_SIZE = 64  # outputs that are orthogonalised together, at a cost that is quadratic in this
_ADAM_STEP_RMS = 0.2  # the typical RMS of Adam's step, so that Muon can share its learning rate
_EPSILON = 1e-7


@xla_compiled
def orthogonalized(kernels: list[tf.Tensor]) -> list[tf.Tensor]:
    """Orthogonalises each kernel's update `[..., outputs]`, as a matrix of inputs by outputs."""
    return [_orthogonalized(kernel) for kernel in kernels]


def _orthogonalized(kernel: tf.Tensor) -> tf.Tensor:
    inputs, outputs = math.prod(kernel.shape[:-1]), kernel.shape[-1]
    width = min(outputs, _BLOCK_SIZE)
    matrix = tf.pad(tf.reshape(kernel, [inputs, outputs]), [(0, 0), (0, -outputs % width)])
    blocks = tf.transpose(tf.reshape(matrix, [inputs, -1, width]), [1, 0, 2])
    blocks /= tf.norm(blocks, axis=(1, 2), keepdims=True) + _EPSILON
    for iterations in _ROUNDS:
        blocks = _newton_schulz(blocks, iterations)
    steps = blocks * (_ADAM_STEP_RMS * math.sqrt(max(inputs, width)))
    joined = tf.reshape(tf.transpose(steps, [1, 0, 2]), [inputs, -1])
    return tf.reshape(joined[:, :outputs], kernel.shape)


def _newton_schulz(blocks: tf.Tensor, iterations: int) -> tf.Tensor:
    """Runs Newton-Schulz on the small Gram matrix, so that `blocks` is multiplied only twice."""
    gram, product = tf.matmul(blocks, blocks, transpose_a=True), None
    for _ in range(iterations):
        factor = _A * tf.eye(blocks.shape[-1]) + _B * gram + _C * tf.matmul(gram, gram)
        product = factor if product is None else tf.matmul(product, factor)
        gram = tf.matmul(tf.matmul(factor, gram), factor)
    return tf.matmul(blocks, product)
