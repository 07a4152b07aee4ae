"""Running statistics. They are weights of the model, so they travel wherever it goes."""

from typing import Any

import keras
import tensorflow as tf

from keras_a3c.model.moments import Moments

CLIP = 10.0
_EPSILON = 1e-8


class RunningMoments(keras.layers.Layer):
    """The mean and variance of everything that it has absorbed."""

    def __init__(self, shape: tuple[int, ...], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.count = self.add_weight(shape=(), initializer="zeros", trainable=False)
        self.mean = self.add_weight(shape=shape, initializer="zeros", trainable=False)
        self.variance = self.add_weight(shape=shape, initializer="ones", trainable=False)
        self.built = True

    def absorb(self, moments: Moments) -> None:
        count, mean, variance = (
            tf.cast(w, tf.float64) for w in (self.count, self.mean, self.variance)
        )
        batch_mean = moments.total / moments.samples
        batch_variance = tf.nn.relu(moments.squares / moments.samples - batch_mean**2)
        share, shift = moments.samples / (count + moments.samples), batch_mean - mean
        variance = (1 - share) * (variance + share * shift**2) + share * batch_variance
        self.count.assign(tf.cast(count + moments.samples, tf.float32))
        self.mean.assign(tf.cast(mean + share * shift, tf.float32))
        self.variance.assign(tf.cast(variance, tf.float32))

    def standardize(self, values: tf.Tensor) -> tf.Tensor:
        return _clip((values - self.mean) * tf.math.rsqrt(self.variance + _EPSILON))

    def compress(self, values: tf.Tensor) -> tf.Tensor:
        """Standardises, then takes a logarithm in place of the clip, so that rare sizes differ."""
        standard = (values - self.mean) * tf.math.rsqrt(self.variance + _EPSILON)
        size = tf.math.log(1 + tf.abs(standard))
        return tf.where(standard < 0, -size, size)

    def subtract_background(self, images: tf.Tensor) -> tf.Tensor:
        """Centres each pixel, and divides by its own variance plus the image's mean variance.

        So a small thing that moves, such as a ball, stands out from a large one that
        flickers, while a pixel that has never changed is not magnified without limit.
        """
        variance = self.variance + tf.reduce_mean(self.variance)
        return _clip((images - self.mean) * (0.5 * tf.math.rsqrt(variance + _EPSILON)))

    def scale(self, rewards: tf.Tensor) -> tf.Tensor:
        """Divides by the deviation. Centring or clipping would change which policy is best.

        Two floors under the deviation keep the result in range instead. One is the share that
        these rewards are about to add, for the first reward after a long wait. The other is a
        tenth of the mean, for returns that hardly vary.
        """
        size = tf.cast(tf.size(rewards), tf.float32)
        incoming = tf.math.reduce_variance(rewards) * size / (self.count + size)
        variance = tf.maximum(self.variance, tf.maximum(incoming, tf.square(self.mean / CLIP)))
        return rewards * tf.where(variance > 0, tf.math.rsqrt(variance), 1.0)


def _clip(values: tf.Tensor) -> tf.Tensor:
    return tf.clip_by_value(values, -CLIP, CLIP)
