"""Factories for the suite's tasks that have no Gymnasium id, or need a wrapper."""

import os
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers


def cliff_walking() -> gymnasium.Env:
    return gymnasium.make("CliffWalking-v1", max_episode_steps=200)


def control(name: str) -> gymnasium.Env:
    """DeepMind Control's episodes are truncated after 1,000 steps."""
    os.environ["MUJOCO_GL"] = "disable"
    return gymnasium.make(f"shimmy:dm_control/{name}-v0", max_episode_steps=1000)


def minigrid(name: str) -> gymnasium.Env:
    env = gymnasium.make(f"minigrid:MiniGrid-{name}-v0")
    return wrappers.FilterObservation(env, ["direction", "image"])


class MinAtar(gymnasium.Env):
    """A game with its minimal set of actions. MinAtar's own class would import seaborn."""

    def __init__(self, name: str) -> None:
        from minatar import Environment

        self._game = Environment(name)
        self._actions = self._game.minimal_action_set()
        self.action_space = spaces.Discrete(len(self._actions))
        self.observation_space = spaces.Box(0, 1, self._game.state_shape(), np.bool_)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._game.seed(seed)
        self._game.last_action = 0  # which sticky actions would repeat
        self._game.reset()
        return self._game.state(), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        reward, ended = self._game.act(self._actions[action])
        return self._game.state(), reward, ended, False, {}


def minatar(name: str) -> gymnasium.Env:
    return wrappers.TimeLimit(MinAtar(name), 2500)


class BSuite(gymnasium.Env):
    """A task of bsuite's, which takes its seed only as it is made."""

    def __init__(self, name: str) -> None:
        from bsuite.environments import catch, deep_sea, memory_chain, umbrella_chain

        self._make = {
            "catch": lambda seed: catch.Catch(seed=seed),
            "deep_sea": lambda seed: deep_sea.DeepSea(14, seed=seed, mapping_seed=42),
            "memory_chain": lambda seed: memory_chain.MemoryChain(40, seed=seed),
            "umbrella_chain": lambda seed: umbrella_chain.UmbrellaChain(30, 20, seed=seed),
        }[name]
        self._task = self._make(0)
        self.observation_space = spaces.Box(-np.inf, np.inf, self._task.observation_spec().shape)
        self.action_space = spaces.Discrete(self._task.action_spec().num_values)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._task = self._make(seed)
        return self._task.reset().observation, {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        step = self._task.step(action)
        return step.observation, step.reward, step.last(), False, {}
