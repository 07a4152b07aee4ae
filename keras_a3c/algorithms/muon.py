"""Muon's orthogonalised step, which is about equally long in each singular direction.

Muon is from Jordan et al. 2024, https://github.com/KellerJordan/Muon. Iterating on the Gram
matrix, with a restart, is from https://tridao.me/blog/2026/gram-newton-schulz.
"""

from __future__ import annotations

import functools
import math

import numpy as np

from keras_a3c.model.backend import tf

# There are five iterations, with a restart after two. Rounding gives the Gram matrix small negative
# eigenvalues, which each iteration magnifies. Without the restart, TF32 on a GPU would diverge.
_ROUNDS = (2, 3)
_A, _B, _C = 3.4445, -4.7750, 2.0315  # Newton-Schulz: a singular value s becomes As + Bs^3 + Cs^5
_BLOCK_SIZE = 64  # outputs that are orthogonalised together, at a cost that is quadratic in this
_ADAM_STEP_RMS = 0.2  # the typical RMS of Adam's step, so that Muon can share its learning rate
_EPSILON = 1e-7


def orthogonalized(kernel: tf.Tensor) -> tf.Tensor:
    """Orthogonalises a kernel's update `[..., outputs]`, as a matrix of inputs by outputs."""
    inputs, outputs = math.prod(kernel.shape[:-1]), kernel.shape[-1]
    matrix = tf.reshape(kernel, [inputs, outputs])
    if outputs <= min(inputs, _BLOCK_SIZE):
        step = _step_of(matrix)
    elif inputs <= _BLOCK_SIZE:
        step = tf.transpose(_step_of(tf.transpose(matrix)))
    else:
        padded = tf.pad(matrix, [(0, 0), (0, -outputs % _BLOCK_SIZE)])
        blocks = tf.transpose(tf.reshape(padded, [inputs, -1, _BLOCK_SIZE]), [1, 0, 2])
        step = tf.reshape(tf.transpose(_step_of(blocks), [1, 0, 2]), [inputs, -1])[:, :outputs]
    return tf.reshape(step, kernel.shape)


def _step_of(blocks: tf.Tensor) -> tf.Tensor:
    """Takes a matrix, or a batch of them, with at least as many rows as columns."""
    blocks /= tf.sqrt(tf.reduce_sum(tf.square(blocks), axis=(-2, -1), keepdims=True)) + _EPSILON
    for iterations in _ROUNDS:
        blocks = _newton_schulz(blocks, iterations)
    return blocks * (_ADAM_STEP_RMS * math.sqrt(blocks.shape[-2]))


def _newton_schulz(blocks: tf.Tensor, iterations: int) -> tf.Tensor:
    """Runs Newton-Schulz on the small Gram matrix, so that `blocks` is multiplied only twice."""
    gram = tf.matmul(blocks, blocks, transpose_a=True)
    diagonal = np.float32(_A * np.eye(blocks.shape[-1]))
    factors: list[tf.Tensor] = []
    for _ in range(iterations):
        if factors:
            gram = tf.matmul(tf.matmul(factors[-1], gram), factors[-1])
        factors.append(diagonal + _B * gram + _C * tf.matmul(gram, gram))
    return tf.matmul(blocks, functools.reduce(tf.matmul, factors))
