"""Behaviour cloning: its loss, its own gradient steps, and its part in an algorithm's steps."""

import dataclasses
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from keras_a3c.algorithms.hooks import Gradients
from keras_a3c.algorithms.interface import Algorithm
from keras_a3c.algorithms.optimizer import Optimizer, gradient_of, norm_of
from keras_a3c.algorithms.steps import Steps
from keras_a3c.extensions.imitation.demonstrations import DemonstrationBuffer
from keras_a3c.model.architecture import GREEDY_NOISE
from keras_a3c.model.compiling.tracing import TracedOnce
from keras_a3c.model.distributions import ActionDistribution

_LEARNING_RATE = 3e-3
# A rule never varies, but its clone has to explore. So a Box is taught this standard deviation, in
# units of half its range, and the logits of choices are softened to this share of the most entropy.
_SPREAD, _ENTROPY_SHARE = 0.15, 0.35
_MINIBATCHES_FOR_ENTROPY = 4


class Fit(NamedTuple):
    """How closely a greedy policy follows its expert. A side that the action lacks has None."""

    loss: float
    agreement: float | None  # the share of the discrete choices that are the same
    box_error: float | None  # the root mean square of the difference, as a share of the range

    def described(self) -> str:
        facts = []
        if self.agreement is not None:
            facts.append(f"made the same choice {self.agreement:.1%} of the time")
        if self.box_error is not None:
            facts.append(
                f"was off by {self.box_error:.1%} of the action's range (root mean square)"
            )
        return " and ".join(facts)


def cloning_losses(
    distribution: ActionDistribution, parameters: tf.Tensor, labels: tf.Tensor, smoothing: float
) -> tf.Tensor:
    """Returns -log pi(label), as if a Box's labels had noise of `smoothing * _SPREAD`.

    A normal's log-density is quadratic. So its mean over label - s and label + s equals its mean
    over labels with noise of the standard deviation s.
    """
    shift = np.float32(smoothing * _SPREAD * distribution.sample_is_box)
    log_probs = [distribution.log_prob(parameters, labels + sign * shift) for sign in (-1, 1)]
    return -tf.add_n(log_probs) / 2


class Cloner:
    """Fits an algorithm's network to demonstrations. Make it before the update is traced.

    Args:
        smoothing: 0 if the labels are sampled from the very policy that is to be kept, and else 1.
        softening: what `soften` returned, before the run resumed.
    """

    def __init__(
        self,
        algorithm: Algorithm,
        demonstrations: DemonstrationBuffer,
        smoothing: float,
        softening: float,
    ) -> None:
        self._softening = tf.Variable(softening)
        self.demonstrations, self._smoothing = demonstrations, smoothing
        self._network = algorithm.network
        network = self._network
        config = dataclasses.replace(
            algorithm.config, learning_rate=_LEARNING_RATE, lr_schedule="linear", max_grad_norm=1.0
        )
        value_names = network.value_weight_names()
        self._weights = {k: w for k, w in network.named_weights().items() if k not in value_names}
        self._optimizer = Optimizer(self._weights, config, network.hidden_kernels())
        self._traced_step = TracedOnce(self._step, jit_compile=False)
        self._traced_measure = TracedOnce(lambda steps: self._run(steps)[1:], jit_compile=False)
        self._loss_weight, self._may_move = tf.Variable(0.0), tf.Variable(1.0)
        # A minibatch that the update reads, with each column's own dtype.
        self._minibatch: dict[str, tuple[tf.Variable, np.dtype]] = {}

    def train(self, count: int, rate_share: float) -> Fit:
        """Takes `count` gradient steps, at a share of the full learning rate."""
        rate = np.float32(rate_share)
        return self._fit(self._traced_step(self.demonstrations.draw(), rate) for _ in range(count))

    def measure(self) -> Fit:
        """Measures the fit on the steps that a log holds back."""
        return self._fit(map(self._traced_measure, self.demonstrations.held_back()))

    def soften(self) -> float:
        """Scales the logits down, which leaves the greedy policy as it is. Returns the factor.

        Unlike a uniform choice, this tries the choices that the clone finds nearly as plausible.
        The cloning loss undoes the factor from then on, so that it does not sharpen them again.
        """
        network, distribution = self._network, self._network.distribution
        if not distribution.is_logit.any():
            return 1.0
        batches = [self.demonstrations.draw() for _ in range(_MINIBATCHES_FOR_ENTROPY)]
        parameters = np.concatenate([self._parameters(steps) for steps in batches])

        def entropy(factor: float) -> float:
            return float(np.mean(distribution.entropy(parameters * self._on_logits(factor))))

        least, most = entropy(1e4), entropy(1e-6)
        wanted = least + _ENTROPY_SHARE * (most - least)
        factor = next((f for f in np.geomspace(1, 1e-3, 100).tolist() if entropy(f) >= wanted), 1.0)
        network.scale_logits(factor)
        self._softening.assign(factor)
        return factor

    def weigh_loss(self, weight: float, *, holds_policy: bool) -> None:
        """Says how the algorithm's next update is to be changed.

        Args:
            weight: that of the cloning loss, whose gradient is added to the algorithm's. With 1 the
                two have the same norm, so a weight means the same for every algorithm and task.
            holds_policy: drop the algorithm's own gradient, except for the value's weights.
        """
        self._loss_weight.assign(weight)
        self._may_move.assign(float(not holds_policy))
        if weight or not self._minibatch:
            for name, column in self.demonstrations.draw().flat().items():
                # A GPU has no kernels for variables of int32, nor of some other integer types.
                stored = (
                    column.astype(np.int64)
                    if column.dtype.kind in "iu" and column.dtype != np.uint8
                    else column
                )
                if name not in self._minibatch:
                    self._minibatch[name] = tf.Variable(stored), column.dtype
                self._minibatch[name][0].assign(stored)

    def _on_logits(self, factor: Any) -> tf.Tensor:
        return tf.where(self._network.distribution.is_logit, factor, 1.0)

    def _parameters(self, steps: Steps) -> np.ndarray:
        tensors = steps.map(tf.convert_to_tensor)
        return np.asarray(self._follow(tensors)[0])[steps.playing.ravel()]

    def _follow(self, steps: Steps) -> tuple[tf.Tensor, tf.Tensor]:
        state = steps.initial_state[0]
        return self._network.follow(steps.observations, steps.first, state, steps.samples)

    def _fit(self, results: Iterable[Any]) -> Fit:
        sums = np.zeros(4)
        for last_states, each in results:
            self.demonstrations.pass_on(last_states.numpy())
            sums += each.numpy()
        loss, agreement, squared_error = (sums[1:] / max(sums[0], 1)).tolist()
        is_box = self._network.distribution.sample_is_box
        return Fit(
            loss, None if is_box.all() else agreement, squared_error**0.5 if is_box.any() else None
        )

    def _run(self, steps: Steps) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Returns the loss, the last states, and the number of steps with the sums for a `Fit`."""
        distribution = self._network.distribution
        parameters, last_states = self._follow(steps)
        parameters /= self._on_logits(self._softening)
        labels = tf.reshape(steps.labels, [-1, distribution.sample_size])
        weights = tf.reshape(tf.cast(steps.playing, tf.float32), [-1])
        losses = cloning_losses(distribution, parameters, labels, self._smoothing)
        noise = tf.fill([labels.shape[0], distribution.size], GREEDY_NOISE)
        greedy = distribution.sample(parameters, noise)
        errors = (distribution.encode_sample(greedy) - distribution.encode_sample(labels)) / 2
        same = tf.cast(tf.equal(greedy, labels), tf.float32)
        terms = [
            tf.ones_like(losses),
            losses,
            _mean_of_columns(same, ~distribution.sample_is_box),
            _mean_of_columns(tf.square(errors), ~distribution.is_discrete),
        ]
        sums = tf.reduce_sum(weights * tf.stack(terms), axis=1)
        return sums[1] / tf.maximum(sums[0], 1.0), last_states, sums

    def _step(self, steps: Steps, rate_share: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        with tf.GradientTape() as tape:
            loss, last_states, sums = self._run(steps)
        self._optimizer.minimize(tape, loss, rate_share)
        return last_states, sums

    def change_gradients(self, gradients: Gradients) -> Gradients:
        """Changes an update's gradients as `weigh_loss` last said."""
        weights = {name: self._weights[name].value for name in gradients if name in self._weights}
        own = [gradients[name] for name in weights]

        def with_cloning() -> list[tf.Tensor]:
            columns = {name: tf.cast(*pair) for name, pair in self._minibatch.items()}
            demonstration = Steps.from_flat(columns).map(tf.convert_to_tensor)
            with tf.GradientTape() as tape:
                loss = self._run(demonstration)[0]
            cloning = gradient_of(weights, tape, loss)
            scale = self._loss_weight * tf.math.divide_no_nan(norm_of(own), norm_of(cloning))
            return [gradient + scale * more for gradient, more in zip(own, cloning, strict=True)]

        adjusted = tf.cond(
            self._loss_weight > 0, with_cloning, lambda: [self._may_move * g for g in own]
        )
        return gradients | dict(zip(weights, adjusted, strict=True))


def _mean_of_columns(values: tf.Tensor, chosen: np.ndarray) -> tf.Tensor:
    return tf.reduce_sum(values * np.float32(chosen / max(1, chosen.sum())), axis=1)
