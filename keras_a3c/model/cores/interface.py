"""What the network knows of a recurrent core."""

import abc
from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf


class Core(keras.layers.Layer, abc.ABC):
    """Maps features to `units` outputs, and carries a state vector. Zeros begin an episode.

    A subclass makes its weights in `build(features_shape)`, whose last number is `F`.
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units

    @property
    def state_size(self) -> int:
        return self.units

    @abc.abstractmethod
    def step(self, features: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Takes `[B, F]` and `[B, state_size]`. Returns outputs `[B, units]` and the next state.

        The export is made of this, so it should have no loop and nothing that needs XLA.
        """

    def unroll(
        self, features: tf.Tensor, first: tf.Tensor, state: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Takes `[T, B, F]`, and clears a row's state before each step where `first`, `[T, B]`.

        Returns outputs `[T, B, units]` and the last state. This traces `step` T times, which is
        right but slow. A subclass does better with `scan`, or with a formula of its own.
        """
        outputs = []
        for now, kept in zip(tf.unstack(features), tf.unstack(keep_mask(first)), strict=True):
            output, state = self.step(now, state * kept)
            outputs.append(output)
        return tf.stack(outputs), state

    def call(
        self, features: tf.Tensor, first: tf.Tensor, state: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        if features.shape[0] > 1:
            return self.unroll(features, first, state)
        outputs, state = self.step(features[0], state * keep_mask(first)[0])
        return outputs[None], state


def keep_mask(first: tf.Tensor) -> tf.Tensor:
    """Returns `[T, B, 1]`: 0 where an episode starts, and 1 where the state carries on."""
    return 1 - tf.cast(first, tf.float32)[..., None]


def project(features: tf.Tensor, kernel: Any, bias: Any) -> tf.Tensor:
    """A dense layer over all the steps of `[T, B, F]` in one product."""
    projected = tf.nn.bias_add(tf.reshape(features, [-1, features.shape[-1]]) @ kernel, bias)
    return tf.reshape(projected, [features.shape[0], -1, kernel.shape[-1]])


def previous_states(initial: tf.Tensor, states: tf.Tensor, keep: tf.Tensor) -> tf.Tensor:
    """Returns the state that each step started from, `[T, B, ...]`."""
    return tf.concat([initial[None], states[:-1]], axis=0) * keep


def scan(
    transition: Callable[..., tf.Tensor],
    inputs: tf.Tensor,
    first: tf.Tensor,
    state: tf.Tensor,
    weights: Sequence[Any],
) -> tf.Tensor:
    """Returns every state `[T, B, S]` of `state = transition(inputs[t], state, *weights)`.

    `transition` may use no variable but `weights`. The loops are compiled, because their
    operations are so small that dispatch outweighs them. Automatic gradients cannot leave a
    compiled loop, so a second one runs backwards and differentiates each step.
    """
    keep = keep_mask(first)

    @tf.custom_gradient
    def differentiable(inputs: tf.Tensor, state: tf.Tensor, *weights: tf.Tensor) -> Any:
        # Hidden from the tape, which would otherwise trace a gradient of its own for the loop.
        states = _forward(transition, keep, *map(tf.stop_gradient, (inputs, state, *weights)))
        before = previous_states(state, states, keep)
        return states, lambda d_states: _backward(
            transition, d_states, keep, inputs, before, *weights
        )

    return differentiable(inputs, state, *map(tf.convert_to_tensor, weights))


@tf.function(jit_compile=True, autograph=False)
def _forward(
    transition: Any, keep: tf.Tensor, inputs: tf.Tensor, state: tf.Tensor, *weights: tf.Tensor
) -> tf.Tensor:
    return tf.scan(
        lambda last, now: transition(now[0], last * now[1], *weights), (inputs, keep), state
    )


@tf.function(jit_compile=True, autograph=False)
def _backward(
    transition: Any,
    d_states: tf.Tensor,
    keep: tf.Tensor,
    inputs: tf.Tensor,
    before: tf.Tensor,
    *weights: tf.Tensor,
) -> list[tf.Tensor]:
    def pull_back(d_after: tf.Tensor, arguments: list[tf.Tensor], wanted: slice) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(arguments[wanted])
            after = transition(*arguments)
        return tape.gradient(after, arguments[wanted], d_after, tf.UnconnectedGradients.ZERO)

    def retreat(later: Any, now: Any) -> Any:
        d_state, kept, *arguments = now
        d_after = d_state + later[1]
        return d_after, pull_back(d_after, [*arguments, *weights], slice(1, 2))[0] * kept

    zeros = tf.zeros_like(d_states[0])
    d_after, d_before = tf.scan(
        retreat, (d_states, keep, inputs, before), (zeros, zeros), reverse=True
    )
    # With each state's whole gradient known, the steps are independent, and go as one batch.
    d_after, *steps = (tf.reshape(x, [-1, x.shape[-1]]) for x in (d_after, inputs, before))
    d_inputs, _, *d_weights = pull_back(d_after, [*steps, *weights], slice(None))
    return [tf.reshape(d_inputs, tf.shape(inputs)), d_before[0], *d_weights]
