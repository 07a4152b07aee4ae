"""Robust scaling: standardises observations that have outliers, or very large or small units.

`envs/spaces/typical_values.py` estimates each feature's centre and scale. This module has the layer
that applies those estimates, and the class that keeps them up to date during training.
"""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_a3c.envs.spaces.typical_values import ValueSample
from keras_a3c.model import portable

# A standardised value within ±_LINEAR_RANGE passes unchanged. The excess beyond that goes through
# two saturating terms, which add at most _TAIL_RANGE and _OUTLIER_RANGE, for a total of 10. The
# first term resolves an ordinary tail. The second saturates much later, and keeps outliers distinct
# from each other in case they matter to the task.
_LINEAR_RANGE, _TAIL_RANGE, _OUTLIER_RANGE = 4.0, 1.5, 4.5
_MIN_EXTREME_DISTANCE = 20.0  # also the initial `extreme_distance`, before any outlier is seen
_MAX_Z_SCORE = 1e30  # keeps the float32 arithmetic finite
_MIN_SCALE = 1e-36  # keeps the inverse of the scale finite in float32
_NEARLY_ZERO = 2e-38  # about the least that float32 holds at full precision
# A fit sorts the whole sample, so it waits until the observation count has grown by this factor.
_REFIT_GROWTH = 1.04
# As a policy gets good, its observations vary less. A scale that followed them would keep raising
# the policy's gain, and a falling learning rate could not make up for that. So scales shrink only
# while this much of the schedule remains.
_SHRINKS_WHILE = 0.4


class RobustScaler(keras.layers.Layer):
    """Standardises each feature by a robust centre and scale, and softly limits the result to ±10.

    A feature that has never varied comes out as 0 whatever its value, because the network has had
    no chance to learn what a change in that feature means.

    Attributes:
        count: how many observations had been seen when the other weights were fitted.
        centre_parts: `[3, *shape]`. Weights are float32, so each float64 centre is stored as three
            float32 numbers that add up to it.
        inverse_scale: 1 / scale, or 0 for a feature that has never varied.
        extreme_distance: the median distance of outliers from the centre, in units of the scale.
            The term for outliers reaches half of its range when the excess is this large.
    """

    def __init__(self, shape: tuple[int, ...], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.count = self.add_weight(shape=(), initializer="zeros", trainable=False)
        self.centre_parts = self.add_weight(shape=(3, *shape), initializer="zeros", trainable=False)
        self.inverse_scale = self.add_weight(shape=shape, initializer="ones", trainable=False)
        initial = keras.initializers.Constant(_MIN_EXTREME_DISTANCE)
        self.extreme_distance = self.add_weight(shape=shape, initializer=initial, trainable=False)
        self.built = True

    def standardize(self, values: tf.Tensor) -> tf.Tensor:
        """Scales values of any dtype to float32 values between -10 and 10.

        Float64 values are centred before they are cast, so that a large offset costs no precision.
        """
        dtype = tf.float64 if values.dtype == tf.float64 else tf.float32
        coarse, fine, finest = tf.unstack(tf.cast(self.centre_parts, dtype))
        inverse = tf.cast(self.inverse_scale, dtype)
        if portable.is_tracing():
            # LiteRT's converter replaces a product with zeros by a constant, of a fixed size.
            inverse = tf.maximum(inverse, _NEARLY_ZERO)
        # With a single product, a graph optimiser would add up the centre's parts first, and
        # rounding that sum would lose the fine parts.
        scaled = (tf.cast(values, dtype) - coarse) * inverse - (fine + finest) * inverse
        scaled = tf.clip_by_value(tf.cast(scaled, tf.float32), -_MAX_Z_SCORE, _MAX_Z_SCORE)
        linear = tf.clip_by_value(scaled, -_LINEAR_RANGE, _LINEAR_RANGE)
        excess = scaled - linear
        distance = tf.abs(excess)
        tail_gain = _TAIL_RANGE / (_TAIL_RANGE + distance)
        return linear + excess * (tail_gain + _OUTLIER_RANGE / (self.extreme_distance + distance))

    def centre_and_scale(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns each feature's centre and scale in float64. A constant feature has scale 0."""
        inverse = np.asarray(self.inverse_scale.numpy(), np.float64)
        scale = np.divide(1, inverse, out=np.zeros_like(inverse), where=inverse > 0)
        return np.asarray(self.centre_parts.numpy().sum(axis=0, dtype=np.float64)), scale


class ScalerFitter:
    """Keeps a reservoir sample of observations in the trainer, and fits a `RobustScaler` to it.

    A resumed run passes the checkpoint's sample as `stored`. If the scaler has been fitted but no
    sample is stored, as after `--load`, the fitter starts from a synthetic sample that has the
    scaler's centre and scale.
    """

    def __init__(
        self, scaler: RobustScaler, stored: Mapping[str, np.ndarray] | None = None
    ) -> None:
        self._scaler, self._shape = scaler, tuple(scaler.inverse_scale.shape)
        self._sample = ValueSample(int(np.prod(self._shape)))
        self._count_at_last_fit = int(scaler.count.numpy())
        if stored:
            self._sample.restore(stored)
        elif self._count_at_last_fit:
            self._sample.stand_in_for(self._count_at_last_fit, *scaler.centre_and_scale())

    def arrays(self) -> dict[str, np.ndarray]:
        """Returns the sample of observations, for a checkpoint."""
        return self._sample.arrays()

    def update(self, batches: list[np.ndarray], remaining: float = 1.0) -> bool:
        """Adds observations `[..., *shape]`, and returns whether the scaler was fitted again."""
        for batch in batches:
            self._sample.add(batch)
        if self._sample.count < max(1, _REFIT_GROWTH * self._count_at_last_fit):
            return False
        centre, scale, _, _, extreme_distance = self._sample.typical()
        if remaining < _SHRINKS_WHILE and self._count_at_last_fit:
            old_centre, old_scale = map(np.ravel, self._scaler.centre_and_scale())
            centre = np.where(scale < old_scale, old_centre, centre)
            scale = np.maximum(scale, old_scale)
        parts, residual = [], centre
        for _ in range(3):
            parts.append(residual.astype(np.float32))
            residual = residual - parts[-1]
        inverse = (scale > 0) / np.maximum(scale, _MIN_SCALE)
        self._count_at_last_fit = self._sample.count
        self._scaler.count.assign(np.float32(self._count_at_last_fit))
        self._scaler.centre_parts.assign(np.reshape(parts, (3, *self._shape)))
        self._scaler.inverse_scale.assign(inverse.astype(np.float32).reshape(self._shape))
        # A feature with no outliers in the sample keeps its previous distance. Otherwise the
        # synthetic sample, which has no outliers, would erase the distances of a loaded policy.
        distance = np.clip(extreme_distance * inverse, _MIN_EXTREME_DISTANCE, _MAX_Z_SCORE)
        previous = np.ravel(self._scaler.extreme_distance.numpy())
        distance = np.where(extreme_distance > 0, distance, previous)
        self._scaler.extreme_distance.assign(distance.astype(np.float32).reshape(self._shape))
        return True
