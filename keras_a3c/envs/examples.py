"""Environments that presets name."""

from typing import Any

import gymnasium
import numpy as np


def cartpole_no_velocity(**kwargs: Any) -> gymnasium.Env:
    """CartPole-v1 showing only position and angle, so that a policy has to remember."""
    env = gymnasium.make("CartPole-v1", **kwargs)
    space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))
    return gymnasium.wrappers.TransformObservation(env, lambda observation: observation[::2], space)


def pendulum_no_velocity(**kwargs: Any) -> gymnasium.Env:
    """Pendulum-v1 showing only its angle."""
    env = gymnasium.make("Pendulum-v1", **kwargs)
    space = gymnasium.spaces.Box(-1, 1, (2,))
    return gymnasium.wrappers.TransformObservation(env, lambda observation: observation[:2], space)


def cartpoles(num_envs: int, **kwargs: Any) -> gymnasium.vector.VectorEnv:
    """CartPole-v1 as Gymnasium's `VectorEnv`, which steps all its copies with NumPy."""
    return gymnasium.make_vec("CartPole-v1", num_envs, "vector_entry_point", **kwargs)
