"""The base class of the recurrent cores, and the functions that they share for unrolling.

In shapes, `T` is the number of steps, `B` the batch size and `F` the number of input features.
"""

import abc
from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf


class Core(keras.layers.Layer, abc.ABC):
    """A recurrent layer that maps features to `units` outputs, and carries one state vector.

    The state is all zeros at the start of an episode. A subclass implements `step`, and creates its
    weights in `build(features_shape)`, where `features_shape` is `(T, B, F)`.
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units

    @property
    def state_size(self) -> int:
        return self.units

    @abc.abstractmethod
    def step(self, features: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Advances one step, from features `[B, F]` and a state `[B, state_size]`.

        Returns the outputs `[B, units]` and the next state. Exports are traced from this method, so
        it should contain no loop and nothing that needs XLA.
        """

    def unroll(
        self, features: tf.Tensor, first: tf.Tensor, state: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Runs over features `[T, B, F]`, and returns outputs `[T, B, units]` and the last state.

        A row's state is zeroed before each step at which `first`, `[T, B]`, is true.

        This default traces `step` T times, which is correct but slow. For speed, a subclass
        overrides it with `scan` or with a formula of its own.
        """
        outputs = []
        for x, keep in zip(tf.unstack(features), tf.unstack(keep_mask(first)), strict=True):
            output, state = self.step(x, state * keep)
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
    """Returns `features @ kernel + bias` for every step of `[T, B, F]`, in one matrix product."""
    projected = tf.nn.bias_add(tf.reshape(features, [-1, features.shape[-1]]) @ kernel, bias)
    return tf.reshape(projected, [features.shape[0], -1, kernel.shape[-1]])


def previous_states(initial: tf.Tensor, states: tf.Tensor, keep: tf.Tensor) -> tf.Tensor:
    """Returns the state that each step started from, `[T, B, ...]`, given the state after each."""
    return tf.concat([initial[None], states[:-1]], axis=0) * keep


def scan(
    transition: Callable[..., tf.Tensor],
    inputs: tf.Tensor,
    first: tf.Tensor,
    state: tf.Tensor,
    weights: Sequence[Any],
) -> tf.Tensor:
    """Repeats `state = transition(inputs[t], state, *weights)`, and returns every state.

    The result is `[T, B, state_size]`. A row's state is zeroed before each step at which `first` is
    true. `transition` must read no variable other than `weights`.

    XLA compiles the loop, because its operations are so small that dispatching them would cost more
    than computing them. TensorFlow cannot differentiate a compiled loop from outside it, so the
    gradient is a second compiled loop, which runs backwards and differentiates one step at a time.
    """
    keep = keep_mask(first)

    @tf.custom_gradient
    def differentiable(inputs: tf.Tensor, state: tf.Tensor, *weights: tf.Tensor) -> Any:
        # Without `stop_gradient`, the tape would also trace its own gradient of the loop.
        states = _forward(transition, keep, *map(tf.stop_gradient, (inputs, state, *weights)))
        previous = previous_states(state, states, keep)
        return states, lambda d_states: _backward(
            transition, d_states, keep, inputs, previous, *weights
        )

    return differentiable(inputs, state, *map(tf.convert_to_tensor, weights))


@tf.function(jit_compile=True, autograph=False)
def _forward(
    transition: Any, keep: tf.Tensor, inputs: tf.Tensor, state: tf.Tensor, *weights: tf.Tensor
) -> tf.Tensor:
    def forward_step(previous: tf.Tensor, step: Any) -> tf.Tensor:
        input_t, keep_t = step
        return transition(input_t, previous * keep_t, *weights)

    return tf.scan(forward_step, (inputs, keep), state)


@tf.function(jit_compile=True, autograph=False)
def _backward(
    transition: Any,
    d_states: tf.Tensor,
    keep: tf.Tensor,
    inputs: tf.Tensor,
    previous: tf.Tensor,
    *weights: tf.Tensor,
) -> list[tf.Tensor]:
    """Backpropagates through time. `d_x` stands for the gradient of the loss with respect to `x`.

    Returns the gradients of the inputs, of the initial state and of each weight.
    """

    def vjp(d_next: tf.Tensor, arguments: list[tf.Tensor], wanted: slice) -> Any:
        """Returns the gradients of `arguments[wanted]`, from the gradient of the next state."""
        with tf.GradientTape() as tape:
            tape.watch(arguments[wanted])
            next_state = transition(*arguments)
        return tape.gradient(next_state, arguments[wanted], d_next, tf.UnconnectedGradients.ZERO)

    def backward_step(carry: Any, step: Any) -> Any:
        d_state_t, keep_t, input_t, previous_t = step
        d_total = d_state_t + carry[1]  # the direct gradient, plus the one through later steps
        [d_previous] = vjp(d_total, [input_t, previous_t, *weights], slice(1, 2))
        return d_total, d_previous * keep_t

    zeros = tf.zeros_like(d_states[0])
    d_total, d_previous = tf.scan(
        backward_step, (d_states, keep, inputs, previous), (zeros, zeros), reverse=True
    )
    # Once every state's total gradient is known, the steps are independent of each other. The
    # gradients of the inputs and the weights are therefore computed for all steps in one batch.
    d_total, *steps = (tf.reshape(x, [-1, x.shape[-1]]) for x in (d_total, inputs, previous))
    d_inputs, _, *d_weights = vjp(d_total, [*steps, *weights], slice(None))
    return [tf.reshape(d_inputs, tf.shape(inputs)), d_previous[0], *d_weights]
