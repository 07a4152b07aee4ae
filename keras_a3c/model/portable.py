"""Where the network is traced otherwise for ONNX and LiteRT, which lack some operations."""

import contextlib
import contextvars
import functools
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

_PORTABLE = contextvars.ContextVar("portable", default=False)
_FLOAT64 = contextvars.ContextVar("float64", default=True)
# The single-precision polynomials of Giles 2010, "Approximating the erfinv function".
_CENTRE = (
    *(2.81022636e-08, 3.43273939e-07, -3.5233877e-06, -4.39150654e-06, 0.00021858087),
    *(-0.00125372503, -0.00417768164, 0.246640727, 1.50140941),
)
_TAILS = (
    *(-0.000200214257, 0.000100950558, 0.00134934322, -0.00367342844, 0.00573950773),
    *(-0.0076224613, 0.00943887047, 1.00167406, 2.83297682),
)


@contextlib.contextmanager
def tracing(*, float64: bool = False) -> Iterator[None]:
    """With `float64`, observations are still centred in that precision."""
    token, precision = _PORTABLE.set(True), _FLOAT64.set(float64)
    try:
        yield
    finally:
        _PORTABLE.reset(token)
        _FLOAT64.reset(precision)


def is_on() -> bool:
    return _PORTABLE.get()


def has_float64() -> bool:
    return _FLOAT64.get()


def narrowed(dtype: np.dtype) -> np.dtype:
    """Returns the dtype that stands for `dtype` in such a graph."""
    return np.dtype(np.float32) if dtype == np.float64 else dtype


def erfinv(x: tf.Tensor) -> tf.Tensor:
    if not is_on():
        return tf.math.erfinv(x)
    w = -tf.math.log((1 - x) * (1 + x))
    tails = _polynomial(_TAILS, tf.sqrt(tf.maximum(w, 5.0)) - 3)
    return x * tf.where(w < 5, _polynomial(_CENTRE, w - 2.5), tails)


def _polynomial(coefficients: Sequence[float], x: tf.Tensor) -> tf.Tensor:
    return functools.reduce(lambda total, coefficient: total * x + coefficient, coefficients)
