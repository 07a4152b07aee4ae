"""Replaces the operations that ONNX and LiteRT lack, while the network is traced for those formats.

The exporter traces the network inside `tracing()`. A layer that has to compute differently there
asks `is_tracing()` or `has_float64()`.
"""

import contextlib
import contextvars
import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

_PORTABLE = contextvars.ContextVar("portable", default=False)
_FLOAT64 = contextvars.ContextVar("float64", default=True)
# The single-precision polynomials of Giles 2010, "Approximating the erfinv function".
# The coefficient of the highest power comes first.
_ERFINV_CENTRAL = (
    *(2.81022636e-08, 3.43273939e-07, -3.5233877e-06, -4.39150654e-06, 0.00021858087),
    *(-0.00125372503, -0.00417768164, 0.246640727, 1.50140941),
)
_ERFINV_TAILS = (
    *(-0.000200214257, 0.000100950558, 0.00134934322, -0.00367342844, 0.00573950773),
    *(-0.0076224613, 0.00943887047, 1.00167406, 2.83297682),
)


@contextlib.contextmanager
def tracing(*, float64: bool = False) -> Iterator[None]:
    """Makes the code inside the block use only operations that ONNX and LiteRT have.

    Float32 then replaces float64 everywhere, with one exception: if `float64` is set, observations
    that float32 would round are still centred in float64.
    """
    portable_token, float64_token = _PORTABLE.set(True), _FLOAT64.set(float64)
    try:
        yield
    finally:
        _PORTABLE.reset(portable_token)
        _FLOAT64.reset(float64_token)


def is_tracing() -> bool:
    """Returns whether the network is being traced for ONNX or LiteRT."""
    return _PORTABLE.get()


def has_float64() -> bool:
    """Returns whether observations may be centred in float64, as they may outside `tracing()`."""
    return _FLOAT64.get()


def without_float64(dtype: np.dtype) -> np.dtype:
    """Returns float32 in place of float64, and any other dtype unchanged."""
    return np.dtype(np.float32) if dtype == np.float64 else dtype


def erfinv(x: tf.Tensor) -> tf.Tensor:
    """Returns the inverse error function, from a polynomial approximation inside `tracing()`."""
    if not is_tracing():
        return tf.math.erfinv(x)
    w = -tf.math.log((1 - x) * (1 + x))
    tails = _polynomial(_ERFINV_TAILS, tf.sqrt(tf.maximum(w, 5.0)) - 3)
    return x * tf.where(w < 5, _polynomial(_ERFINV_CENTRAL, w - 2.5), tails)


def count_not_finite(x: tf.Tensor) -> tf.Tensor:
    """Returns, for each row of the batch, how many of its numbers are not finite.

    This uses only operations that ONNX and LiteRT have. The comparison has to be `<`, because `<=`
    is converted to "not greater" in ONNX, which is true of NaN.
    """
    numbers = tf.reshape(tf.cast(x, tf.float32), [-1, math.prod(x.shape[1:])])
    return tf.reduce_sum(1 - tf.cast(tf.abs(numbers) < np.inf, tf.float32), 1)


def _polynomial(coefficients: Sequence[float], x: tf.Tensor) -> tf.Tensor:
    return functools.reduce(lambda total, coefficient: total * x + coefficient, coefficients)
