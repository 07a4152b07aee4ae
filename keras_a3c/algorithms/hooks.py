"""The ways in which something outside an algorithm may change its updates."""

from typing import Any, NamedTuple

from keras_a3c.algorithms.steps import Steps

Gradients = dict[str, Any]  # tensors, by their weights' names


class Restraint(NamedTuple):
    """Holds the next update back. Where several are asked for, the largest value of each counts.

    Attributes:
        rate_divisor: the learning rate is this many times lower.
        holds_policy: the policy is not to change, while its value is learned.
        steers_policy: something else moves the policy too, so its entropy says little.
        freezes_inputs: the observations' normalisers stay as they are.
    """

    rate_divisor: float = 1.0
    holds_policy: bool = False
    steers_policy: bool = False
    freezes_inputs: bool = False


class UpdateHooks:
    """Changes nothing, unless a subclass overrides a method."""

    def change_steps(self, steps: Steps) -> Steps:
        """Returns the steps to learn from, as NumPy columns. Replay calls it on each draw."""
        return steps

    def change_gradients(self, gradients: Gradients) -> Gradients:
        """Returns the gradients to apply, before any clipping. It is traced once, in the update."""
        return gradients

    def restraint(self) -> Restraint:
        return Restraint()
