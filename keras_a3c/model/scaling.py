"""The layer that brings each number of an observation to a size that a network can read."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_a3c.envs.typical_values import ValueSample

# Up to so many scales from the centre, a value is shown as it is. What lies beyond is squeezed
# into two further stretches, which bring the total to 10. The near one is for an ordinary tail, and
# the far one keeps extremes apart from each other, in case they are what matters.
_LINEAR, _NEAR, _FAR = 4.0, 1.5, 4.5
_NEAREST_EXTREMES = 20.0  # in scales: where the far stretch is half used, if none has been seen
_LARGEST = 1e30  # in scales, so that the sums stay finite
_GROWTH_BETWEEN_FITS = 1.04  # of the count. A fit sorts the sample, so it is not done every time
_SMALLEST_SCALE = 1e-36  # whose inverse float32 can still hold


class ReadingScaler(keras.layers.Layer):
    """Subtracts each number's typical value, and divides by its typical spread.

    A number that has never varied comes out as 0 whatever it is, because the network has had no
    chance to learn what a change in it means.

    Attributes:
        count: the observations behind the other weights.
        centre_parts: `[3, ...]`. Weights are float32, so a float64 centre is the sum of three.
        inverse_scale: 0 for a number that has never varied.
        extreme_distance: in scales, how far out an extreme value usually is.
    """

    def __init__(self, shape: tuple[int, ...], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.count = self.add_weight(shape=(), initializer="zeros", trainable=False)
        self.centre_parts = self.add_weight(shape=(3, *shape), initializer="zeros", trainable=False)
        self.inverse_scale = self.add_weight(shape=shape, initializer="ones", trainable=False)
        nearest = keras.initializers.Constant(_NEAREST_EXTREMES)
        self.extreme_distance = self.add_weight(shape=shape, initializer=nearest, trainable=False)
        self.built = True

    def standardize(self, values: tf.Tensor) -> tf.Tensor:
        """Takes any dtype, and returns float32 from -10 to 10. It centres before it narrows."""
        dtype = tf.float64 if values.dtype == tf.float64 else tf.float32
        coarse, fine, finest = tf.unstack(tf.cast(self.centre_parts, dtype))
        inverse = tf.cast(self.inverse_scale, dtype)
        # Two products, or a graph optimiser would add the parts up first, and round their sum.
        scaled = (tf.cast(values, dtype) - coarse) * inverse - (fine + finest) * inverse
        scaled = tf.clip_by_value(tf.cast(scaled, tf.float32), -_LARGEST, _LARGEST)
        linear = tf.clip_by_value(scaled, -_LINEAR, _LINEAR)
        beyond = scaled - linear
        size = tf.abs(beyond)
        return linear + beyond * (_NEAR / (_NEAR + size) + _FAR / (self.extreme_distance + size))

    def centre_and_scale(self) -> tuple[np.ndarray, np.ndarray]:
        inverse = np.asarray(self.inverse_scale.numpy(), np.float64)
        scale = np.divide(1, inverse, out=np.zeros_like(inverse), where=inverse > 0)
        return np.asarray(self.centre_parts.numpy().sum(axis=0, dtype=np.float64)), scale


class ScalerFitter:
    """The trainer's side of a `ReadingScaler`.

    It carries on from a checkpoint's sample. Without one, as after `--load`, it carries on from
    the weights that it finds.
    """

    def __init__(
        self, scaler: ReadingScaler, stored: Mapping[str, np.ndarray] | None = None
    ) -> None:
        self._scaler, self._shape = scaler, tuple(scaler.inverse_scale.shape)
        self._sample = ValueSample(int(np.prod(self._shape)))
        self._fitted_at = int(scaler.count.numpy())
        if stored:
            self._sample.restore(stored)
        elif self._fitted_at:
            self._sample.stand_in_for(self._fitted_at, *scaler.centre_and_scale())

    def arrays(self) -> dict[str, np.ndarray]:
        """Returns the sample of observations, for a checkpoint."""
        return self._sample.arrays()

    def absorb(self, batches: list[np.ndarray]) -> bool:
        """Takes observations `[..., *shape]`, and returns whether the scaler's weights changed."""
        for batch in batches:
            self._sample.add(batch)
        if self._sample.count < _GROWTH_BETWEEN_FITS * self._fitted_at:
            return False
        rest, scale, _, _, extreme_distance = self._sample.typical()
        parts = []
        for _ in range(3):
            parts.append(rest.astype(np.float32))
            rest = rest - parts[-1]
        inverse = (scale > 0) / np.maximum(scale, _SMALLEST_SCALE)
        self._fitted_at = self._sample.count
        self._scaler.count.assign(np.float32(self._fitted_at))
        self._scaler.centre_parts.assign(np.reshape(parts, (3, *self._shape)))
        self._scaler.inverse_scale.assign(inverse.astype(np.float32).reshape(self._shape))
        # A sample that stands in for a stored policy's has no extremes, and must not erase them.
        distance = np.clip(extreme_distance * inverse, _NEAREST_EXTREMES, _LARGEST)
        known = np.ravel(self._scaler.extreme_distance.numpy())
        distance = np.where(extreme_distance > 0, distance, known)
        self._scaler.extreme_distance.assign(distance.astype(np.float32).reshape(self._shape))
        return True
