"""Clips gradients and applies them with Adam, RMSprop or Muon."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from keras_a3c.algorithms.losses import Metrics
from keras_a3c.algorithms.muon import orthogonalized
from keras_a3c.model.backend import tf
from keras_a3c.model.flat import flatten, unflatten
from keras_a3c.settings.config import Config

_BETA_1, _BETA_2 = 0.9, 0.999
_RHO = 0.99
_EPSILON = 1e-5


class OptimizerSettings(NamedTuple):
    optimizer: str
    learning_rate: float
    lr_schedule: str
    max_grad_norm: float | None

    @classmethod
    def of(cls, config: Config) -> OptimizerSettings:
        return cls(*(getattr(config, name) for name in cls._fields))


def scheduled(value: float, schedule: str, remaining: tf.Tensor) -> tf.Tensor:
    """`remaining` is the share of `num_timesteps` that is still to come."""
    if schedule == "inverse":
        return value / (10 - 9 * remaining)
    return value * remaining if schedule == "linear" else tf.constant(value)


def gradient_of(
    weights: Mapping[str, tf.Variable], tape: tf.GradientTape, loss: tf.Tensor
) -> tf.Tensor:
    """Returns the gradient as one vector. A loss that is not finite makes all of it NaN."""
    variables = list(weights.values())
    gradients = tape.gradient(loss, variables, unconnected_gradients=tf.UnconnectedGradients.ZERO)
    return flatten(gradients) + tf.where(tf.math.is_finite(loss), 0.0, float("nan"))


class Optimizer:
    """Uses TensorFlow's fused kernels: one operation for a variable, where Keras has a dozen.

    Attributes:
        variables: its state, by the names that a checkpoint stores.
    """

    def __init__(
        self, weights: Mapping[str, Any], settings: OptimizerSettings, epsilon: float = _EPSILON
    ) -> None:
        """Trains Keras's `weights` where trainable, with their regularisers and constraints."""
        trained = {name: weight for name, weight in weights.items() if weight.trainable}
        self._weights = {name: weight.value for name, weight in trained.items()}
        self._regularizers = [(w.value, w.regularizer) for w in trained.values() if w.regularizer]
        self._constraints = [(w.value, w.constraint) for w in trained.values() if w.constraint]
        self._settings, self._epsilon = settings, epsilon
        self.variables = {"iterations": tf.Variable(0, dtype=tf.int64)}
        for name, weight in self._weights.items():
            for slot in ("momentum", "square"):
                self.variables[f"{slot}.{name}"] = tf.Variable(tf.zeros_like(weight))

    def minimize(
        self, tape: tf.GradientTape, loss: tf.Tensor, remaining: tf.Tensor, moves: Any = True
    ) -> Metrics:
        return self.apply(gradient_of(self._weights, tape, loss), remaining, moves)

    def apply(self, gradient: tf.Tensor, remaining: tf.Tensor, moves: Any = True) -> Metrics:
        """Takes one step. A gradient that is not finite moves nothing, and counts as `skipped`."""
        metrics = {}
        if self._regularizers:
            with tf.GradientTape() as tape:
                penalty = tf.add_n(
                    [regularizer(weight) for weight, regularizer in self._regularizers]
                )
            gradient += gradient_of(self._weights, tape, penalty)
            metrics["regularization_loss"] = penalty
        norm = tf.norm(gradient)
        finite = tf.math.is_finite(norm)
        if (limit := self._settings.max_grad_norm) is not None:
            gradient *= limit / tf.maximum(norm, limit)
        rate = scheduled(self._settings.learning_rate, self._settings.lr_schedule, remaining)
        self._step(tf.where(finite, gradient, 0.0), tf.where(finite & moves, rate, 0.0))
        for weight, constraint in self._constraints:
            weight.assign(constraint(weight))
        return metrics | {
            "gradient_norm": norm,
            "learning_rate": rate,
            "skipped": 1 - tf.cast(finite, tf.float32),
        }

    def _step(self, gradient: tf.Tensor, rate: tf.Tensor) -> None:
        count = tf.cast(self.variables["iterations"].assign_add(1), tf.float32)
        powers = {"beta1_power": _BETA_1**count, "beta2_power": _BETA_2**count}
        # RMSprop gets Adam's correction for a mean square that starts at 0.
        corrected_rate = rate * tf.sqrt(1 - _RHO**count)
        pieces = unflatten(gradient, list(self._weights.values()))
        gradients = dict(zip(self._weights, pieces, strict=True))
        if self._settings.optimizer == "muon":
            hidden = [n for n, w in self._weights.items() if w.shape.rank > 1 and "_head." not in n]
            self._muon_step({name: gradients.pop(name) for name in hidden}, rate)
        for name, piece in gradients.items():
            weight = self._weights[name]
            momentum = self.variables[f"momentum.{name}"].handle
            square = self.variables[f"square.{name}"].handle
            if self._settings.optimizer != "rmsprop":
                tf.raw_ops.ResourceApplyAdam(
                    var=weight.handle,
                    m=momentum,
                    v=square,
                    grad=piece,
                    lr=rate,
                    beta1=_BETA_1,
                    beta2=_BETA_2,
                    epsilon=self._epsilon,
                    **powers,
                )
            else:
                tf.raw_ops.ResourceApplyRMSProp(
                    var=weight.handle,
                    ms=square,
                    mom=momentum,
                    grad=piece,
                    lr=corrected_rate,
                    rho=_RHO,
                    momentum=0.0,
                    epsilon=self._epsilon**2,  # it is added under the root
                )

    def _muon_step(self, gradients: dict[str, tf.Tensor], rate: tf.Tensor) -> None:
        directions = []
        for name, gradient in gradients.items():
            momentum = self.variables[f"momentum.{name}"]
            # Nesterov's form: the gradient counts once more.
            directions.append(gradient + _BETA_1 * momentum.assign(_BETA_1 * momentum + gradient))
        for name, step in zip(gradients, orthogonalized(directions), strict=True):
            self._weights[name].assign_sub(rate * step)
