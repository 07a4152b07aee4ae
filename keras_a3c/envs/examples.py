"""Variants of Gymnasium's environments, which presets and stored runs refer to by name."""

from typing import Any

import gymnasium
import numpy as np


def cartpole_no_velocity(**kwargs: Any) -> gymnasium.Env:
    """Returns CartPole-v1 with only position and angle observed, so that a policy needs memory."""
    env = gymnasium.make("CartPole-v1", **kwargs)
    space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))
    return gymnasium.wrappers.TransformObservation(env, lambda observation: observation[::2], space)


def pendulum_no_velocity(**kwargs: Any) -> gymnasium.Env:
    """Returns Pendulum-v1 with only its angle observed, so that a policy needs memory."""
    env = gymnasium.make("Pendulum-v1", **kwargs)
    space = gymnasium.spaces.Box(-1, 1, (2,))
    return gymnasium.wrappers.TransformObservation(env, lambda observation: observation[:2], space)


def cartpoles(num_envs: int, **kwargs: Any) -> gymnasium.vector.VectorEnv:
    """Returns CartPole-v1 as Gymnasium's `VectorEnv`, which steps all its copies with NumPy."""
    return gymnasium.make_vec("CartPole-v1", num_envs, "vector_entry_point", **kwargs)
