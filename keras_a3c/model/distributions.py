"""The policy's distribution over an action space of any supported kind.

Randomness comes in as uniform noise, so the graph is a pure function: a seed fixes an
episode whatever else is in the batch. Noise of 0.5 gives the most likely action.
"""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from gymnasium import spaces

from keras_a3c.envs.spaces import EnvSpaces, Leaf
from keras_a3c.model import portable
from keras_a3c.model.normalizers import CLIP

_NOISE_MARGIN = 1e-7  # keeps noise off 0 and 1, where the inverse distributions are infinite
# Of half the range. At 1 so many samples are clipped that the mean is driven past the bounds.
_INITIAL_DEVIATION = 0.5
_LOG_DEVIATIONS = (-5.0, 2.0)  # the range of a squashed normal's
EXCLUDED = -1e9  # a finite logit, so that 0 * log(0) is 0


class _Categorical:
    """Discrete, MultiDiscrete or MultiBinary: independent choices, padded to one width."""

    def __init__(self, leaf: Leaf) -> None:
        sizes, self._start = leaf.choices()
        self._leaf = leaf
        self._padding = np.where(np.arange(sizes.max()) < sizes[:, None], 0, EXCLUDED).astype(
            np.float32
        )
        self.sample_size, self.size = len(sizes), self._padding.size
        self.parameter_size = self.size

    def mask(self, parameters: tf.Tensor, allowed: tf.Tensor) -> tf.Tensor:
        if self._padding.any():  # the mask has no padding, so it is spread out to match
            places = np.cumsum(self._padding.ravel() == 0) - 1
            allowed = tf.gather(allowed, places, axis=1)
        return tf.where(allowed > 0, parameters, EXCLUDED)

    def sample(self, parameters: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
        gumbel = -tf.math.log(-tf.math.log(noise))
        return tf.cast(tf.argmax(self._logits(parameters + gumbel), axis=-1), tf.float32)

    def log_prob(self, parameters: tf.Tensor, sample: tf.Tensor) -> tf.Tensor:
        chosen = tf.one_hot(tf.cast(sample, tf.int32), self._padding.shape[1])
        return tf.reduce_sum(chosen * tf.nn.log_softmax(self._logits(parameters)), axis=[1, 2])

    def entropy(self, parameters: tf.Tensor) -> tf.Tensor:
        log_probs = tf.nn.log_softmax(self._logits(parameters))
        return -tf.reduce_sum(tf.exp(log_probs) * log_probs, axis=[1, 2])

    def to_action(self, sample: tf.Tensor) -> tf.Tensor:
        action = tf.cast(tf.cast(sample, tf.int64) + self._start, self._leaf.dtype)
        return tf.reshape(action, [-1, *self._leaf.shape])

    def as_input(self, sample: tf.Tensor) -> tf.Tensor:
        chosen = tf.equal(sample[..., None], np.arange(self._padding.shape[1], dtype=np.float32))
        return tf.reshape(tf.cast(chosen, tf.float32), [-1, self.size])

    def _logits(self, parameters: tf.Tensor) -> tf.Tensor:
        logits = tf.reshape(parameters, [-1, *self._padding.shape])
        return logits + self._padding if self._padding.any() else logits


class _Box:
    """Stretches a sample's [-1, 1] over a Box's bounds, and clips it to them."""

    def __init__(self, leaf: Leaf) -> None:
        self._leaf = leaf
        self._low, self._high = leaf.space.low.ravel(), leaf.space.high.ravel()
        self._centre, self._radius = leaf.centre_and_radius()
        self.sample_size = self.size = self.parameter_size = leaf.size

    def to_action(self, sample: tf.Tensor) -> tf.Tensor:
        wide, dtype = np.dtype(np.float64), self._leaf.dtype
        if portable.is_on():
            wide, dtype = portable.narrowed(wide), portable.narrowed(dtype)
        action = tf.cast(sample, wide) * self._radius.astype(wide) + self._centre.astype(wide)
        if dtype.kind != "f":
            action = tf.round(action)
        # The bounds are exact in the space's dtype, so the cast cannot round past them.
        action = tf.maximum(action, _rounded_up(self._low, wide))
        action = tf.minimum(action, -_rounded_up(-self._high.astype(np.float64), wide))
        return tf.reshape(tf.cast(action, dtype), [-1, *self._leaf.shape])


class _Gaussian(_Box):
    """A normal with a learned deviation. Probabilities are those of the sample before clipping."""

    def __init__(self, leaf: Leaf, log_std: keras.Variable) -> None:
        super().__init__(leaf)
        self._log_std = log_std

    def sample(self, parameters: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
        return _normal_sample(parameters, self._log_std, noise)

    def log_prob(self, parameters: tf.Tensor, sample: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(_normal_log_density(parameters, self._log_std, sample), axis=1)

    def entropy(self, parameters: tf.Tensor) -> tf.Tensor:
        each = self._log_std + 0.5 * math.log(2 * math.pi * math.e)
        return tf.zeros_like(parameters[:, 0]) + tf.reduce_sum(each)

    def as_input(self, sample: tf.Tensor) -> tf.Tensor:
        """The sample, clipped where the action is."""
        radius = np.where(self._radius > 0, self._radius, 1)
        low, high = (
            np.clip(bound - self._centre, -CLIP * radius, CLIP * radius) / radius
            for bound in (self._low, self._high)
        )
        return tf.minimum(tf.maximum(sample, np.float32(low)), np.float32(high))


class _SquashedGaussian(_Box):
    """The tanh of a normal, whose mean and deviation both come from the network.

    A sample is the value before the tanh. Probabilities are those of the value after it.
    """

    def __init__(self, leaf: Leaf) -> None:
        super().__init__(leaf)
        self.parameter_size = 2 * leaf.size

    def sample(self, parameters: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
        return _normal_sample(*self._normal(parameters), noise)

    def log_prob(self, parameters: tf.Tensor, sample: tf.Tensor) -> tf.Tensor:
        density = _normal_log_density(*self._normal(parameters), sample)
        return tf.reduce_sum(density - _log_tanh_slope(sample), axis=1)

    def entropy(self, parameters: tf.Tensor) -> tf.Tensor:
        """The tanh's share has no closed form, so it is found by Gauss-Hermite quadrature."""
        mean, log_std = self._normal(parameters)
        points, weights = np.array(np.polynomial.hermite_e.hermegauss(16), np.float32)
        slopes = _log_tanh_slope(mean[..., None] + tf.exp(log_std)[..., None] * points)
        squashing = tf.reduce_sum(slopes * weights / weights.sum(), axis=2)
        return tf.reduce_sum(log_std + 0.5 * math.log(2 * math.pi * math.e) + squashing, axis=1)

    def to_action(self, sample: tf.Tensor) -> tf.Tensor:
        return super().to_action(tf.tanh(sample))

    def as_input(self, sample: tf.Tensor) -> tf.Tensor:
        return tf.tanh(sample)

    def _normal(self, parameters: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Parameters of 0 give a deviation of 1, which spreads actions almost evenly."""
        (mean, raw), (low, high) = tf.split(parameters, 2, axis=1), _LOG_DEVIATIONS
        return mean, low + (high - low) * tf.sigmoid(raw + math.log(-low / high))


def _normal_sample(mean: tf.Tensor, log_std: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    return mean + tf.exp(log_std) * math.sqrt(2) * portable.erfinv(2 * noise - 1)


def _normal_log_density(mean: tf.Tensor, log_std: tf.Tensor, sample: tf.Tensor) -> tf.Tensor:
    z = (sample - mean) * tf.exp(-log_std)
    return -0.5 * z * z - log_std - 0.5 * math.log(2 * math.pi)


def _log_tanh_slope(x: tf.Tensor) -> tf.Tensor:
    """log(1 - tanh(x)^2), in a form that stays finite where the tanh rounds to 1."""
    return 2 * (math.log(2) - x - tf.math.softplus(-2 * x))


def _rounded_up(bounds: np.ndarray, dtype: np.dtype) -> np.ndarray:
    with np.errstate(over="ignore"):
        near = bounds.astype(dtype)
    return np.where(near < bounds, np.nextafter(near, dtype.type(np.inf)), near)


class ActionDistribution(keras.layers.Layer):
    """The product of one distribution for each leaf of the action space.

    Parameters are `[N, parameter_size]`, noise `[N, size]`, and a sample `[N, sample_size]`.
    """

    def __init__(self, env_spaces: EnvSpaces, squash: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._names = tuple(leaf.name for leaf in env_spaces.actions)
        self._parts = tuple(self._part(leaf, squash) for leaf in env_spaces.actions)
        self._mask_sizes = tuple(
            int(leaf.choices()[0].sum()) if leaf.is_categorical else 0
            for leaf in env_spaces.actions
        )
        self.size = sum(part.size for part in self._parts)
        self.parameter_size = sum(part.parameter_size for part in self._parts)
        self.sample_size = sum(part.sample_size for part in self._parts)
        self.built = True

    def mask(self, parameters: tf.Tensor, allowed: tf.Tensor) -> tf.Tensor:
        """Rules out the choices of the Discrete and MultiDiscrete parts where `allowed` is 0."""
        masks = iter(tf.split(allowed, [size for size in self._mask_sizes if size], axis=1))
        pieces = zip(self._parts, self._split(parameters), self._mask_sizes, strict=True)
        return tf.concat(
            [
                part.mask(own, next(masks)) if size and isinstance(part, _Categorical) else own
                for part, own, size in pieces
            ],
            axis=1,
        )

    def sample(self, parameters: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
        noise = tf.clip_by_value(noise, _NOISE_MARGIN, 1 - _NOISE_MARGIN)
        noises = tf.split(noise, [part.size for part in self._parts], axis=1)
        pieces = zip(self._parts, self._split(parameters), noises, strict=True)
        return tf.concat([part.sample(p, n) for part, p, n in pieces], axis=1)

    def log_prob(self, parameters: tf.Tensor, sample: tf.Tensor) -> tf.Tensor:
        pieces = zip(self._parts, self._split(parameters), self._split_sample(sample), strict=True)
        return tf.add_n([part.log_prob(p, s) for part, p, s in pieces])

    def entropy(self, parameters: tf.Tensor) -> tf.Tensor:
        pieces = zip(self._parts, self._split(parameters), strict=True)
        return tf.add_n([part.entropy(p) for part, p in pieces])

    def to_actions(self, sample: tf.Tensor) -> dict[str, tf.Tensor]:
        """Returns each leaf's action, valid for `env.step`."""
        pieces = zip(self._names, self._parts, self._split_sample(sample), strict=True)
        return {name: part.to_action(s) for name, part, s in pieces}

    def as_input(self, sample: tf.Tensor) -> tf.Tensor:
        """Returns `[N, size]`, for a network to see what it did: one-hot, or scaled to [-1, 1]."""
        pieces = zip(self._parts, self._split_sample(sample), strict=True)
        return tf.concat([part.as_input(s) for part, s in pieces], axis=1)

    def _part(self, leaf: Leaf, squash: bool) -> _Categorical | _Gaussian | _SquashedGaussian:
        if not isinstance(leaf.space, spaces.Box):
            return _Categorical(leaf)
        if squash:
            return _SquashedGaussian(leaf)
        initial = keras.initializers.Constant(math.log(_INITIAL_DEVIATION))
        return _Gaussian(leaf, self.add_weight((math.prod(leaf.shape),), initial))

    def _split(self, parameters: tf.Tensor) -> Any:
        return tf.split(parameters, [part.parameter_size for part in self._parts], axis=1)

    def _split_sample(self, sample: tf.Tensor) -> Any:
        return tf.split(sample, [part.sample_size for part in self._parts], axis=1)
