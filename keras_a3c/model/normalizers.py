"""Normalises observations and rewards by their running mean and variance.

The statistics are non-trainable weights of the model, so runners, checkpoints and exports get them
together with the other weights.
"""

from typing import Any

import keras
import tensorflow as tf

from keras_a3c.model.moments import Moments

CLIP = 10.0  # the largest magnitude of a standardised value
_EPSILON = 1e-8


class RunningMoments(keras.layers.Layer):
    """Tracks the mean and variance of a stream of samples, and normalises values by them."""

    def __init__(self, shape: tuple[int, ...], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.count = self.add_weight(shape=(), initializer="zeros", trainable=False)
        self.mean = self.add_weight(shape=shape, initializer="zeros", trainable=False)
        self.variance = self.add_weight(shape=shape, initializer="ones", trainable=False)
        self.built = True

    def update(self, moments: Moments) -> None:
        """Merges a batch's moments into the running statistics, computing in float64."""
        count, mean, variance = (
            tf.cast(w, tf.float64) for w in (self.count, self.mean, self.variance)
        )
        samples = tf.maximum(moments.samples, 1)  # a set may have had no rows
        batch_mean = moments.total / samples
        batch_variance = tf.nn.relu(moments.squares / samples - batch_mean**2)
        fraction, delta = moments.samples / (count + samples), batch_mean - mean
        variance = (1 - fraction) * (variance + fraction * delta**2) + fraction * batch_variance
        self.count.assign(tf.cast(count + moments.samples, tf.float32))
        self.mean.assign(tf.cast(mean + fraction * delta, tf.float32))
        self.variance.assign(tf.cast(variance, tf.float32))

    def forget(self, samples: tf.Tensor, keep: tf.Tensor) -> None:
        """Lowers the count by `samples`, though not below `keep`, so that new data weighs more."""
        count = tf.convert_to_tensor(self.count)
        self.count.assign(tf.maximum(count - samples, tf.minimum(count, keep)))

    def standardize(self, values: tf.Tensor) -> tf.Tensor:
        """Returns the z-scores of `values`, clipped to ±`CLIP`."""
        return tf.clip_by_value(self._z_scores(values), -CLIP, CLIP)

    def symlog(self, values: tf.Tensor) -> tf.Tensor:
        """Returns the symlog of the z-scores, sign(z) log(1 + |z|).

        Unlike clipping, the logarithm keeps rare large values distinct from each other.
        """
        z = self._z_scores(values)
        magnitude = tf.math.log(1 + tf.abs(z))
        return tf.where(z < 0, -magnitude, magnitude)

    def subtract_background(self, images: tf.Tensor) -> tf.Tensor:
        """Returns (pixel - mean) / (2 sqrt(variance + mean variance of all pixels)), clipped.

        The pixel's own variance makes a small moving object, such as a ball, stand out from a large
        flickering one. The mean variance limits the gain of a pixel that has never changed.
        """
        variance = self.variance + tf.reduce_mean(self.variance)
        scaled = (images - self.mean) * (0.5 * tf.math.rsqrt(variance + _EPSILON))
        return tf.clip_by_value(scaled, -CLIP, CLIP)

    def scale(self, rewards: tf.Tensor, min_scale: tf.Tensor | float = 0.0) -> tf.Tensor:
        """Divides rewards by the running standard deviation, which is that of the returns.

        Centring or clipping the rewards would change which policy is best. `min_scale` and two
        other lower bounds on the standard deviation keep the result in range instead:

        - The variance that this batch is about to add to the statistics. This bound applies to the
          first reward after a long run of zeros.
        - A tenth of the mean. This bound applies when the returns hardly vary.
        """
        size = tf.cast(tf.size(rewards), tf.float32)
        from_batch = tf.math.reduce_variance(rewards) * size / (self.count + size)
        variance = tf.maximum(self.variance, tf.maximum(from_batch, tf.square(self.mean / CLIP)))
        variance = tf.maximum(variance, tf.square(min_scale))
        return rewards * tf.where(variance > 0, tf.math.rsqrt(variance), 1.0)

    def _z_scores(self, values: tf.Tensor) -> tf.Tensor:
        return (values - self.mean) * tf.math.rsqrt(self.variance + _EPSILON)
