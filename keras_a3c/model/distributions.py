"""The policy's distribution over an action space of any supported kind.

The caller supplies the randomness, as uniform noise between 0 and 1. Sampling is therefore a pure
function, and a seed fixes an episode whatever else is in the batch. Noise of 0.5 gives the greedy
action.

A *sample* is a float32 vector in the distribution's own terms: the index of each choice, or a
normal variate. An *action* is a sample converted to the space's shape, dtype and bounds.
"""

import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from gymnasium import spaces

from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.leaves import Leaf
from keras_a3c.model import portable
from keras_a3c.model.normalizers import CLIP

_NOISE_MARGIN = 1e-7  # keeps noise away from 0 and 1, where the inverse CDFs are infinite
# In units in which the action's bounds are ±1. With a standard deviation of 1, so many samples are
# clipped that learning drives the mean past the bounds.
_INITIAL_STD = 0.5
_LOG_STD_RANGE = (-5.0, 2.0)  # of the squashed Gaussian
_UNIT_NORMAL_ENTROPY = 0.5 * math.log(2 * math.pi * math.e)
MASKED_LOGIT = -1e9  # the logit of a masked choice. With -inf, the entropy's p log(p) would be NaN.


class RowBlock(NamedTuple):
    """The columns of an output that belong to a set: `width` for each of `rows`, from `start`."""

    start: int
    rows: int
    width: int


class _Categorical:
    """Independent categorical choices, for a Discrete, MultiDiscrete or MultiBinary space.

    Every choice has as many logits as the widest one. The surplus logits are padding, and are never
    sampled.
    """

    def __init__(self, leaf: Leaf) -> None:
        sizes, self._start = leaf.choices()
        self._leaf = leaf
        is_real = np.arange(sizes.max()) < sizes[:, None]
        self._padding = np.where(is_real, 0, MASKED_LOGIT).astype(np.float32)  # [choices, widest]
        self.sample_size = len(sizes)
        self.size = self.parameter_size = self._padding.size
        self.shape = self._padding.shape

    def mask(self, parameters: tf.Tensor, allowed: tf.Tensor) -> tf.Tensor:
        if self._padding.any():  # `allowed` has no padding, so align its columns with the logits
            columns = np.cumsum(self._padding.ravel() == 0) - 1
            allowed = tf.gather(allowed, columns, axis=1)
        return tf.where(allowed > 0, parameters, MASKED_LOGIT)

    def sample(self, parameters: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
        gumbel = -tf.math.log(-tf.math.log(noise))
        return tf.cast(tf.argmax(self.logits(parameters + gumbel), axis=-1), tf.float32)

    def log_prob(self, parameters: tf.Tensor, sample: tf.Tensor) -> tf.Tensor:
        one_hot = tf.one_hot(tf.cast(sample, tf.int32), self._padding.shape[1])
        return tf.reduce_sum(one_hot * tf.nn.log_softmax(self.logits(parameters)), axis=[1, 2])

    def entropy(self, parameters: tf.Tensor) -> tf.Tensor:
        log_probs = tf.nn.log_softmax(self.logits(parameters))
        return -tf.reduce_sum(tf.exp(log_probs) * log_probs, axis=[1, 2])

    def to_action(self, sample: Any, ops: Any) -> Any:
        action = _cast(_cast(sample, np.int64) + self._start, self._leaf.dtype)
        return ops.reshape(action, [-1, *self._leaf.shape])

    def to_sample(self, action: np.ndarray, limit: float) -> np.ndarray:
        return np.asarray(action - self._start)

    def encode_sample(self, sample: tf.Tensor) -> tf.Tensor:
        one_hot = tf.equal(sample[..., None], np.arange(self._padding.shape[1], dtype=np.float32))
        return tf.reshape(tf.cast(one_hot, tf.float32), [-1, self.size])

    def logits(self, parameters: tf.Tensor) -> tf.Tensor:
        logits = tf.reshape(parameters, [-1, *self._padding.shape])
        return logits + self._padding if self._padding.any() else logits


class _Box:
    """The base of the distributions over a Box. It maps [-1, 1] to the Box's bounds, and clips."""

    def __init__(self, leaf: Leaf) -> None:
        self._leaf = leaf
        self._low, self._high = leaf.space.low.ravel(), leaf.space.high.ravel()
        self._centre, self._radius = leaf.centre_and_radius()
        self.sample_size = self.size = self.parameter_size = leaf.size
        self._constants = functools.cache(self._constants_in)

    def to_action(self, sample: Any, ops: Any) -> Any:
        precision, dtype = np.dtype(np.float64), self._leaf.dtype
        if portable.is_tracing():
            precision, dtype = portable.without_float64(precision), portable.without_float64(dtype)
        radius, centre, low, high = self._constants(precision)
        action = _cast(sample, precision) * radius + centre
        if dtype.kind != "f":
            action = ops.round(action)
        action = ops.minimum(ops.maximum(action, low), high)
        return ops.reshape(_cast(action, dtype), [-1, *self._leaf.shape])

    def _constants_in(self, precision: np.dtype) -> tuple[np.ndarray, ...]:
        """Returns the radius, the centre and the bounds.

        The bounds are rounded inwards to `precision`. They are exact in the space's dtype, so a
        cast to that cannot round an action past them either.
        """
        low = _cast_rounding_up(self._low, precision)
        high = -_cast_rounding_up(-self._high.astype(np.float64), precision)
        return self._radius.astype(precision), self._centre.astype(precision), low, high

    def to_sample(self, action: np.ndarray, limit: float) -> np.ndarray:
        return np.asarray((action - self._centre) / np.where(self._radius > 0, self._radius, 1))


class _Gaussian(_Box):
    """A diagonal Gaussian whose standard deviation is learned, but does not depend on the state.

    Log-probabilities and the entropy are those of the sample before it is clipped to the bounds.
    """

    def __init__(self, leaf: Leaf, log_std: keras.Variable) -> None:
        super().__init__(leaf)
        self._log_std = log_std

    def sample(self, parameters: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
        return _normal_sample(parameters, self._log_std, noise)

    def log_prob(self, parameters: tf.Tensor, sample: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(_normal_log_density(parameters, self._log_std, sample), axis=1)

    def entropy(self, parameters: tf.Tensor) -> tf.Tensor:
        entropies = self._log_std + _UNIT_NORMAL_ENTROPY
        return tf.zeros_like(parameters[:, 0]) + tf.reduce_sum(entropies)

    def encode_sample(self, sample: tf.Tensor) -> tf.Tensor:
        """Returns the sample clipped to the bounds of the action, and to at most ±`CLIP`."""
        radius = np.where(self._radius > 0, self._radius, 1)
        low, high = (
            np.clip(bound - self._centre, -CLIP * radius, CLIP * radius) / radius
            for bound in (self._low, self._high)
        )
        return tf.minimum(tf.maximum(sample, np.float32(low)), np.float32(high))


class _SquashedGaussian(_Box):
    """The tanh of a diagonal Gaussian, whose mean and standard deviation come from the network.

    A sample is the value before the tanh. Log-probabilities and the entropy are those of the value
    after the tanh.
    """

    def __init__(self, leaf: Leaf) -> None:
        super().__init__(leaf)
        self.parameter_size = 2 * leaf.size

    def sample(self, parameters: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
        return _normal_sample(*self.mean_and_log_std(parameters), noise)

    def log_prob(self, parameters: tf.Tensor, sample: tf.Tensor) -> tf.Tensor:
        log_density = _normal_log_density(*self.mean_and_log_std(parameters), sample)
        return tf.reduce_sum(log_density - _log_tanh_derivative(sample), axis=1)

    def entropy(self, parameters: tf.Tensor) -> tf.Tensor:
        """Returns the Gaussian's entropy plus the expected log-derivative of the tanh.

        That expectation has no closed form, so it is computed by Gauss-Hermite quadrature.
        """
        mean, log_std = self.mean_and_log_std(parameters)
        nodes, weights = np.array(np.polynomial.hermite_e.hermegauss(16), np.float32)
        at_nodes = _log_tanh_derivative(mean[..., None] + tf.exp(log_std)[..., None] * nodes)
        correction = tf.reduce_sum(at_nodes * weights / weights.sum(), axis=2)
        return tf.reduce_sum(log_std + _UNIT_NORMAL_ENTROPY + correction, axis=1)

    def to_action(self, sample: Any, ops: Any) -> Any:
        return super().to_action(ops.tanh(sample), ops)

    def to_sample(self, action: np.ndarray, limit: float) -> np.ndarray:
        return np.arctanh(np.clip(super().to_sample(action, limit), -limit, limit))

    def encode_sample(self, sample: tf.Tensor) -> tf.Tensor:
        return tf.tanh(sample)

    def mean_and_log_std(self, parameters: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Splits the parameters, and confines the log standard deviation to `_LOG_STD_RANGE`.

        A parameter of 0 gives a standard deviation of 1, which makes actions nearly uniform.
        """
        (mean, raw), (low, high) = tf.split(parameters, 2, axis=1), _LOG_STD_RANGE
        return mean, low + (high - low) * tf.sigmoid(raw + math.log(-low / high))


class _OfOneRole(_Box):
    """Makes a Box count for nothing in other roles' rows, whose parameters are `MASKED_LOGIT`."""

    def sample(self, parameters: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
        return _where_owned(super().sample, parameters, noise)  # type: ignore[misc]

    def log_prob(self, parameters: tf.Tensor, sample: tf.Tensor) -> tf.Tensor:
        return _where_owned(super().log_prob, parameters, sample)  # type: ignore[misc]

    def entropy(self, parameters: tf.Tensor) -> tf.Tensor:
        return _where_owned(super().entropy, parameters)  # type: ignore[misc]


class _GaussianOfOneRole(_OfOneRole, _Gaussian): ...


class _SquashedOfOneRole(_OfOneRole, _SquashedGaussian): ...


def _where_owned(method: Any, parameters: tf.Tensor, *others: tf.Tensor) -> tf.Tensor:
    is_owned = tf.cast(parameters[:, :1] > MASKED_LOGIT / 2, tf.float32)
    result = method(is_owned * parameters, *others)
    return result * (is_owned if len(result.shape) == 2 else is_owned[:, 0])


def _normal_sample(mean: tf.Tensor, log_std: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    return mean + tf.exp(log_std) * math.sqrt(2) * portable.erfinv(2 * noise - 1)


def _normal_log_density(mean: tf.Tensor, log_std: tf.Tensor, sample: tf.Tensor) -> tf.Tensor:
    z = (sample - mean) * tf.exp(-log_std)
    return -0.5 * z * z - log_std - 0.5 * math.log(2 * math.pi)


def _log_tanh_derivative(x: tf.Tensor) -> tf.Tensor:
    """Returns log(1 - tanh(x)^2), in a form that stays finite where the tanh rounds to 1."""
    return 2 * (math.log(2) - x - tf.math.softplus(-2 * x))


def _cast(values: Any, dtype: Any) -> Any:
    return values.astype(dtype) if isinstance(values, np.ndarray) else tf.cast(values, dtype)


def _cast_rounding_up(bounds: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Returns the smallest values of `dtype` that are not below `bounds`."""
    with np.errstate(over="ignore"):
        nearest = bounds.astype(dtype)
    return np.where(nearest < bounds, np.nextafter(nearest, dtype.type(np.inf)), nearest)


class ActionDistribution(keras.layers.Layer):
    """The product of independent distributions, one for each leaf of the action space.

    The layer is stateless apart from a Gaussian's standard deviation: each method takes the policy
    head's output as `parameters`. With `squash`, a Box gets a tanh-squashed Gaussian.

    Attributes:
        parameter_size: the width of `parameters`, which are `[N, parameter_size]`.
        sample_size: the width of a sample, which is `[N, sample_size]`.
        size: the width of the noise, and of what `encode_sample` returns.
        is_discrete: `[size]`, which of those columns stand for a choice, and not a Box's number.
        has_box: whether some part of the action is a Box.
        sample_is_box: `[sample_size]`, which of a sample's columns are a Box's numbers.
        is_logit: `[parameter_size]`, which of the parameters are the logits of choices.
        discrete_shapes: for each discrete leaf, its number of parts and its most choices in one.
        row_blocks: under `--pick_from`, the runs of parameters that belong to the set's rows.
    """

    def __init__(self, env_spaces: EnvSpaces, squash: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._names = tuple(leaf.name for leaf in env_spaces.actions)
        self._has_owners = bool(env_spaces.owners)
        self._parts = tuple(self._make_part(leaf, squash) for leaf in env_spaces.actions)
        self._mask_sizes = tuple(
            int(leaf.choices()[0].sum()) if leaf.is_categorical else 0
            for leaf in env_spaces.actions
        )
        self.size = sum(part.size for part in self._parts)
        self.parameter_size = sum(part.parameter_size for part in self._parts)
        self.sample_size = sum(part.sample_size for part in self._parts)
        self.is_discrete = np.concatenate(
            [np.full(part.size, isinstance(part, _Categorical)) for part in self._parts]
        )
        self.has_box = not self.is_discrete.all()
        self.sample_is_box = np.concatenate(
            [np.full(part.sample_size, isinstance(part, _Box)) for part in self._parts]
        )
        self.is_logit = np.concatenate(
            [np.full(part.parameter_size, isinstance(part, _Categorical)) for part in self._parts]
        )
        self.discrete_shapes = tuple(p.shape for p in self._parts if isinstance(p, _Categorical))
        owned = np.array([env_spaces.is_owner(name) for name in self._names], np.float32).T
        self._owned = owned.repeat([part.parameter_size for part in self._parts], axis=1)
        self.row_blocks: tuple[RowBlock, ...] = ()
        if (picking := env_spaces.picking).rows and (action := picking.action):
            index, rows = self._names.index(action.name), picking.rows.capacity or 0
            start, part = sum(x.parameter_size for x in self._parts[:index]), self._parts[index]
            width = part.size // picking.most_rows
            # A squashed Gaussian has all its means, and then all its deviations.
            starts = range(start, start + part.parameter_size, part.size)
            self.row_blocks = tuple(RowBlock(each, rows, width) for each in starts)
        self.built = True

    def mask(self, parameters: tf.Tensor, allowed: tf.Tensor) -> tf.Tensor:
        """Rules out the choices of the Discrete and MultiDiscrete parts where `allowed` is 0."""
        masks = iter(tf.split(allowed, [size for size in self._mask_sizes if size], axis=1))
        pieces = zip(self._parts, self._split(parameters), self._mask_sizes, strict=True)
        return tf.concat(
            [
                part.mask(p, next(masks)) if size and isinstance(part, _Categorical) else p
                for part, p, size in pieces
            ],
            axis=1,
        )

    def for_roles(self, parameters: tf.Tensor, roles: tf.Tensor) -> tf.Tensor:
        """Rules out the parts of the action that belong to other roles. `roles` is one-hot.

        Such a part's sample is always 0, and it adds nothing to a log-probability or an entropy.
        """
        if not self._has_owners:
            return parameters
        idle = [np.full((part.sample_size, 1), MASKED_LOGIT) for part in self._parts]
        for index, part in enumerate(self._parts):
            idle[index] = idle[index].repeat(part.parameter_size // part.sample_size, axis=1)
            idle[index][:, 0] *= isinstance(part, _Box)  # the first choice stays allowed
        constants = np.concatenate(idle, axis=None, dtype=np.float32)
        return tf.where(roles @ self._owned > 0.5, parameters, constants)

    def box_count(self, parameters: tf.Tensor) -> tf.Tensor | int:
        """Returns how many numbers of Boxes each row's action has."""
        if not self._has_owners:
            return int(self.sample_is_box.sum())
        pieces = zip(self._parts, self._split(parameters), strict=True)
        boxes = [(x.size, p[:, 0] > MASKED_LOGIT / 2) for x, p in pieces if isinstance(x, _Box)]
        return sum(size * tf.cast(is_owned, tf.float32) for size, is_owned in boxes)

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

    def mean_log_prob(self, parameters: tf.Tensor) -> tf.Tensor:
        """Returns the mean log-probability of a discrete part's allowed choices, summed over parts.

        As a bonus it is a log barrier (Agarwal et al. 2021, "On the Theory of Policy Gradient
        Methods"). Unlike the entropy's, its gradient does not vanish as a choice becomes rare.
        """
        total = tf.zeros_like(parameters[:, 0])
        for part, own in zip(self._parts, self._split(parameters), strict=True):
            if isinstance(part, _Categorical):
                logits = part.logits(own)
                allowed = tf.cast(logits > MASKED_LOGIT / 2, tf.float32)
                shares = allowed / tf.maximum(tf.reduce_sum(allowed, axis=2, keepdims=True), 1.0)
                total += tf.reduce_sum(shares * tf.nn.log_softmax(logits), axis=[1, 2])
        return total

    def max_entropy(self, parameters: tf.Tensor) -> tf.Tensor:
        """Returns the entropy that the discrete parts have if all allowed choices are as likely."""
        total = tf.zeros_like(parameters[:, 0])
        for part, own in zip(self._parts, self._split(parameters), strict=True):
            if isinstance(part, _Categorical):
                allowed = tf.reduce_sum(tf.cast(part.logits(own) > MASKED_LOGIT / 2, tf.float32), 2)
                total += tf.reduce_sum(tf.math.log(tf.maximum(allowed, 1.0)), axis=1)
        return total

    def to_actions(self, sample: Any, ops: Any = tf) -> dict[str, Any]:
        """Returns each leaf's action, valid for `env.step`. `ops` is `tensorflow` or `numpy`."""
        actions, end = {}, 0
        for name, part in zip(self._names, self._parts, strict=True):
            start, end = end, end + part.sample_size
            actions[name] = part.to_action(sample[:, start:end], ops)
        return actions

    def to_samples(self, actions: Mapping[str, np.ndarray], limit: float = 0.98) -> np.ndarray:
        """The inverse of `to_actions`, in NumPy, for actions that the network did not choose.

        A tanh never gets to a bound, so an action there counts as `limit` of the way.
        """
        samples = [
            part.to_sample(actions[name].reshape(-1, part.sample_size), limit)
            for name, part in zip(self._names, self._parts, strict=True)
        ]
        return np.concatenate(samples, axis=1, dtype=np.float32)

    def encode_sample(self, sample: tf.Tensor) -> tf.Tensor:
        """Encodes a sample as a network's input: choices one-hot, and a Box's bounds at ±1."""
        pieces = zip(self._parts, self._split_sample(sample), strict=True)
        return tf.concat([part.encode_sample(s) for part, s in pieces], axis=1)

    def logits_by_name(self, parameters: tf.Tensor) -> dict[str, tf.Tensor]:
        """Returns the parameters of each discrete leaf of the action."""
        pieces = zip(self._names, self._parts, self._split(parameters), strict=True)
        return {name: own for name, part, own in pieces if isinstance(part, _Categorical)}

    def discrete_logits(self, parameters: tf.Tensor) -> tf.Tensor:
        """Returns the logits of all the discrete parts, with `MASKED_LOGIT` for the padding too."""
        logits = [
            tf.reshape(part.logits(p), [-1, part.size])
            for part, p in zip(self._parts, self._split(parameters), strict=True)
            if isinstance(part, _Categorical)
        ]
        return tf.concat([parameters[:, :0], *logits], axis=1)

    def sample_boxes(self, parameters: tf.Tensor, noise: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Samples only the Boxes, differentiably. Returns them encoded, and their log-probability.

        Args:
            noise: has a column for each number of the Boxes.
        """
        noise = tf.clip_by_value(noise, _NOISE_MARGIN, 1 - _NOISE_MARGIN)
        encoded, log_prob = [parameters[:, :0]], tf.zeros_like(parameters[:, 0])
        for part, p in zip(self._parts, self._split(parameters), strict=True):
            if not isinstance(part, _Categorical):
                sample, noise = part.sample(p, noise[:, : part.size]), noise[:, part.size :]
                encoded.append(part.encode_sample(sample))
                log_prob += part.log_prob(p, sample)
        return tf.concat(encoded, axis=1), log_prob

    def box_moments(self, parameters: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the squashed Boxes' greedy actions, encoded, and their standard deviations."""
        means, log_stds = [parameters[:, :0]], [parameters[:, :0]]
        for part, own in zip(self._parts, self._split(parameters), strict=True):
            if isinstance(part, _SquashedGaussian):
                mean, log_std = part.mean_and_log_std(own)
                means, log_stds = [*means, tf.tanh(mean)], [*log_stds, log_std]
        return tf.concat(means, axis=1), tf.exp(tf.concat(log_stds, axis=1))

    def _make_part(self, leaf: Leaf, squash: bool) -> _Categorical | _Gaussian | _SquashedGaussian:
        if not isinstance(leaf.space, spaces.Box):
            return _Categorical(leaf)
        if squash:
            return (_SquashedOfOneRole if self._has_owners else _SquashedGaussian)(leaf)
        initial = keras.initializers.Constant(math.log(_INITIAL_STD))
        kind = _GaussianOfOneRole if self._has_owners else _Gaussian
        return kind(leaf, self.add_weight((leaf.size,), initial))

    def _split(self, parameters: tf.Tensor) -> Any:
        return tf.split(parameters, [part.parameter_size for part in self._parts], axis=1)

    def _split_sample(self, sample: tf.Tensor) -> Any:
        return tf.split(sample, [part.sample_size for part in self._parts], axis=1)
