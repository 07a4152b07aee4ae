"""What a runner plays, and what the learning targets are made of."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from keras_a3c.model.backend import tf

if TYPE_CHECKING:
    from keras_a3c.model.network import ActorCritic, Unrolled


class Trajectory(NamedTuple):
    """`T` steps of `B` environments, as arrays or tensors: `[T, B]` unless noted."""

    observations: dict[str, Any]  # [T, B, ...], single frames
    first: Any  # this observation begins an episode, and clears the state
    samples: Any  # [T, B, sample_size], the actions before bounds and offsets
    log_probs: Any  # under the runner's weights, as are all the values below
    values: Any
    rewards: Any  # clipped if asked for, not yet scaled
    discounts: Any  # gamma, or 0 where this step ends the return
    truncation_values: Any  # gamma * V(final observation) where truncated, else 0
    playing: Any  # False where a row only waits, with a reward and a discount of 0
    bootstrap_value: Any  # [B], of the observation after the last step
    initial_state: Any  # [B, state_size], from before the first step


class Truncations(NamedTuple):
    """The steps that a time limit cut off, for an algorithm that bootstraps for itself."""

    where: np.ndarray  # [T, B]
    final_observations: dict[str, np.ndarray]  # [K, ...], in the order of `np.nonzero(where)`


def join(trajectories: Sequence[Trajectory]) -> Trajectory:
    """Joins trajectories side by side, along the batch axis."""
    if len(trajectories) == 1:
        return trajectories[0]
    fields = {}
    for name, parts in zip(Trajectory._fields, zip(*trajectories, strict=True), strict=True):
        axis = 0 if name in ("bootstrap_value", "initial_state") else 1
        fields[name] = tf.nest.map_structure(
            lambda *xs, axis=axis: np.concatenate(xs, axis), *parts
        )
    return Trajectory(**fields)


def learning_rewards(network: ActorCritic, trajectory: Trajectory) -> tf.Tensor:
    """Scaled rewards, plus the value that a time limit cut off, which scaling must not touch."""
    return network.scale_rewards(trajectory.rewards) + trajectory.truncation_values


def step_weights(trajectory: Trajectory) -> tf.Tensor:
    """`[T, B]`, by which a mean over all steps becomes one over those that were played."""
    playing = tf.cast(trajectory.playing, tf.float32)
    return playing / tf.reduce_mean(playing)


def unroll(network: ActorCritic, trajectory: Trajectory) -> Unrolled:
    """Replays a whole trajectory through the network as it is now."""
    state = trajectory.initial_state
    inputs = network.encode(trajectory.observations, trajectory.first, state, trajectory.samples)
    return network.unroll(inputs, trajectory.first, network.core_state(state), trajectory.samples)
