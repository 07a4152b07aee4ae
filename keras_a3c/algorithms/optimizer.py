"""Clips gradients and applies them with Adam, RMSprop or Muon."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

from keras_a3c.algorithms.hooks import UpdateHooks
from keras_a3c.algorithms.muon import orthogonalized
from keras_a3c.model.backend import tf
from keras_a3c.settings.resolved import ResolvedConfig

Metrics = dict[str, Any]  # scalar tensors, by name

_BETA_1, _BETA_2 = 0.9, 0.999  # Adam's decay rates
_RHO = 0.99  # RMSprop's decay rate


def scheduled(value: float | tf.Variable, schedule: str, remaining: tf.Tensor) -> tf.Tensor:
    """Returns `value` as its schedule has it when `remaining` of the run is to come."""
    if schedule == "inverse":
        return value / (10 - 9 * remaining)
    return value * remaining if schedule == "linear" else tf.convert_to_tensor(value)


def gradient_of(
    weights: Mapping[str, tf.Variable], tape: tf.GradientTape, loss: tf.Tensor
) -> list[tf.Tensor]:
    """Returns each weight's gradient. A loss that is not finite makes the first one NaN."""
    variables = list(weights.values())
    gradients = tape.gradient(loss, variables, unconnected_gradients=tf.UnconnectedGradients.ZERO)
    first, *others = map(tf.convert_to_tensor, gradients)  # an embedding's gradient is sparse
    return [first + tf.where(tf.math.is_finite(loss), 0.0, float("nan")), *others]


def norm_of(gradients: Iterable[tf.Tensor]) -> tf.Tensor:
    return tf.sqrt(2 * tf.add_n([tf.nn.l2_loss(gradient) for gradient in gradients]))


def repeat_steps(step: Callable[[tf.Tensor], Metrics], count: tf.Tensor | int) -> Metrics:
    """Calls `step(index)` `count` times in a loop inside the graph. Returns the metrics' means."""
    traced = tf.function(step, autograph=False).get_concrete_function(tf.constant(0))
    _, totals = tf.while_loop(
        lambda index, _: index < count,
        lambda index, totals: (index + 1, tf.nest.map_structure(tf.add, totals, traced(index))),
        (0, dict.fromkeys(traced.structured_outputs, 0.0)),
        parallel_iterations=1,
    )
    return {name: total / tf.cast(count, tf.float32) for name, total in totals.items()}


class Optimizer:
    """The optimizer that `--optimizer` names, with gradient clipping and a learning rate schedule.

    It uses TensorFlow's fused kernels, which take one operation for each variable, where a Keras
    optimizer takes a dozen.

    Attributes:
        variables: its state, by the names that a checkpoint stores.
    """

    def __init__(
        self,
        weights: Mapping[str, Any],
        config: ResolvedConfig,
        hidden_kernels: Collection[str] = (),
        epsilon: float = 1e-5,
    ) -> None:
        """Trains those Keras `weights` that are trainable, with their regularisers and constraints.

        Args:
            hidden_kernels: the names of the weights that Muon updates. Adam updates the rest.
        """
        trained = {name: weight for name, weight in weights.items() if weight.trainable}
        self._weights = {name: weight.value for name, weight in trained.items()}
        self._regularizers = [(w.value, w.regularizer) for w in trained.values() if w.regularizer]
        self._constraints = [(w.value, w.constraint) for w in trained.values() if w.constraint]
        self._config, self._hidden_kernels, self._epsilon = config, hidden_kernels, epsilon
        self._hooks, self._rate = UpdateHooks(), tf.Variable(float(config.learning_rate))
        self.variables = {"iterations": tf.Variable(0, dtype=tf.int64)}
        for name, weight in self._weights.items():
            for slot in ("momentum", "square"):
                self.variables[f"{slot}.{name}"] = tf.Variable(tf.zeros_like(weight))

    def attach(self, hooks: UpdateHooks) -> None:
        """Lets `hooks` change the gradients. Call it before the first step is traced."""
        self._hooks = hooks

    def divide_rate(self, divisor: float) -> None:
        self._rate.assign(self._config.learning_rate / divisor)

    def minimize(self, tape: tf.GradientTape, loss: tf.Tensor, remaining: tf.Tensor) -> Metrics:
        """Differentiates `loss`, and passes the gradient to `apply`."""
        return self.apply(gradient_of(self._weights, tape, loss), remaining)

    def apply(self, gradients: Sequence[tf.Tensor], remaining: tf.Tensor) -> Metrics:
        """Takes one step. A gradient that is not finite changes no weight, and counts as `skipped`.

        Args:
            gradients: one for each trainable weight. They are never joined into one vector, because
                on several threads XLA can take longer over that than over a small network.
        """
        metrics = {}
        if self._regularizers:
            with tf.GradientTape() as tape:
                penalty = tf.add_n([penalize(weight) for weight, penalize in self._regularizers])
            gradients = list(map(tf.add, gradients, gradient_of(self._weights, tape, penalty)))
            metrics["regularization_loss"] = penalty
        gradients = list(
            self._hooks.change_gradients(dict(zip(self._weights, gradients, strict=True))).values()
        )
        norm = norm_of(gradients)
        finite = tf.math.is_finite(norm)
        if (limit := self._config.max_grad_norm) is not None:
            scale = limit / tf.maximum(norm, limit)
            gradients = [gradient * scale for gradient in gradients]
        rate = scheduled(self._rate, self._config.lr_schedule, remaining)
        gradients = [tf.where(finite, gradient, 0.0) for gradient in gradients]
        self._step(dict(zip(self._weights, gradients, strict=True)), tf.where(finite, rate, 0.0))
        for weight, constraint in self._constraints:
            weight.assign(constraint(weight))
        return metrics | {
            "gradient_norm": norm,
            "learning_rate": rate,
            "skipped": 1 - tf.cast(finite, tf.float32),
        }

    def _step(self, gradients: dict[str, tf.Tensor], rate: tf.Tensor) -> None:
        count = tf.cast(self.variables["iterations"].assign_add(1), tf.float32)
        adam = {"beta1": _BETA_1, "beta2": _BETA_2}
        adam |= {"beta1_power": _BETA_1**count, "beta2_power": _BETA_2**count}
        # RMSprop gets Adam's bias correction, because its mean square starts at 0 too.
        rmsprop = {"lr": rate * tf.sqrt(1 - _RHO**count), "rho": _RHO, "momentum": 0.0}
        if self._config.optimizer == "muon":
            hidden = [name for name in gradients if name in self._hidden_kernels]
            self._muon_step({name: gradients.pop(name) for name in hidden}, rate)
        for name, piece in gradients.items():
            momentum = self.variables[f"momentum.{name}"].handle
            square = self.variables[f"square.{name}"].handle
            shared = {"var": self._weights[name].handle, "grad": piece}
            if self._config.optimizer != "rmsprop":
                tf.raw_ops.ResourceApplyAdam(
                    **shared, **adam, m=momentum, v=square, lr=rate, epsilon=self._epsilon
                )
            else:  # this kernel adds epsilon inside the square root
                tf.raw_ops.ResourceApplyRMSProp(
                    **shared, **rmsprop, ms=square, mom=momentum, epsilon=self._epsilon**2
                )

    def _muon_step(self, gradients: dict[str, tf.Tensor], rate: tf.Tensor) -> None:
        for name, gradient in gradients.items():
            momentum = self.variables[f"momentum.{name}"]
            # Nesterov momentum adds the current gradient a second time.
            direction = gradient + _BETA_1 * momentum.assign(_BETA_1 * momentum + gradient)
            self._weights[name].assign_sub(rate * orthogonalized(direction))
