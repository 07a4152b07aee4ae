"""What any algorithm needs to learn from whole trajectories. Arrays are `[T, B]`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from keras_a3c.algorithms.steps import Steps
from keras_a3c.model.backend import tf

if TYPE_CHECKING:
    from keras_a3c.model.network import ActorCritic, Unrolled


def learning_rewards(network: ActorCritic, steps: Steps) -> tf.Tensor:
    """Returns the scaled rewards, plus the bootstrap value wherever an episode was truncated.

    That value is already on the scale of the network's values, so it is not scaled again.
    """
    return (
        network.scale_rewards(steps.rewards) + steps.truncation_values + steps.get("bonuses", 0.0)
    )


def step_weights(steps: Steps) -> tf.Tensor:
    """Returns weights that turn a mean over all steps into a mean over those that were played."""
    playing = tf.cast(steps.playing, tf.float32)
    return playing / tf.reduce_mean(playing)


def unroll(network: ActorCritic, steps: Steps) -> Unrolled:
    """Runs the network, with its current weights, over trajectories that runners played."""
    state = steps.initial_state[0]
    inputs = network.encode(steps.observations, steps.first, state, steps.samples)
    return network.unroll(inputs, steps.first, network.core_state(state), steps.samples)
