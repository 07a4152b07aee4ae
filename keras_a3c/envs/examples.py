"""Environments that presets name."""

from typing import Any

import gymnasium
import numpy as np


def cartpole_no_velocity(**kwargs: Any) -> gymnasium.Env:
    """CartPole-v1 showing only position and angle, so that a policy has to remember."""
    env = gymnasium.make("CartPole-v1", **kwargs)
    space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))
    return gymnasium.wrappers.TransformObservation(env, lambda observation: observation[::2], space)
