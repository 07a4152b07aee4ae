"""Vector environments and teams whose right answers are known."""

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from pettingzoo import ParallelEnv

from tests.tasks import Spaced, Trail


def trails(num_envs, mode="NextStep"):
    return SyncVectorEnv([Trail] * num_envs, autoreset_mode=mode)


def three_trails():
    return trails(3)


def listed_infos(num_envs):
    return gymnasium.wrappers.vector.DictInfoToList(trails(num_envs))


def one_too_many(num_envs):
    return trails(num_envs + 1)


def spaced(num_envs, kind, mode):
    return SyncVectorEnv([lambda: Spaced(kind)] * num_envs, autoreset_mode=mode)


class _MaskBeside(gymnasium.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.observation_space = env.observation_space["position"]

    def observation(self, observation):
        self.mask = observation["action_mask"]
        return observation["position"]


class _MaskMethod(_MaskBeside):
    def action_masks(self):
        return self.mask


class _MaskInInfo(_MaskBeside):
    def reset(self, **kwargs):
        return super().reset(**kwargs)[0], {"action_mask": self.mask}

    def step(self, action):
        return *super().step(action)[:4], {"action_mask": self.mask}


def masked(num_envs, where, mode):
    wrapper = {"method": _MaskMethod, "info": _MaskInInfo}[where]
    return SyncVectorEnv([lambda: wrapper(Spaced("masked"))] * num_envs, autoreset_mode=mode)


class Shifts(ParallelEnv):
    """A team whose episode has four steps. Each agent sees the time, and earns a wage per step.

    `early` terminates at step 2, `late` joins after step 1, and `never` does not take part. The
    agents that remain are truncated at step 4.
    """

    possible_agents = ("early", "all day", "late", "never")
    wages = (1.0, 10.0, 100.0, 1000.0)

    def observation_space(self, agent):
        return spaces.Box(0, 4, (1,))

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.time, self.agents, self.actions = 0, ["early", "all day"], []
        return self._seen(), self._infos()

    def step(self, actions):
        assert sorted(actions) == sorted(self.agents)
        self.actions.append(actions)
        self.time += 1
        self.agents += ["late"] * (self.time == 1)
        wages = dict(zip(self.possible_agents, self.wages, strict=True))
        rewards = {agent: wages[agent] * (agent in actions) for agent in self.agents}
        terminations = {agent: (agent, self.time) == ("early", 2) for agent in self.agents}
        truncations = dict.fromkeys(self.agents, self.time == 4)
        seen, infos = self._seen(), self._infos()
        self.agents = [a for a in self.agents if not (terminations[a] or truncations[a])]
        return seen, rewards, terminations, truncations, infos

    def _seen(self):
        return {agent: np.float32([self.time]) for agent in self.agents}

    def _infos(self):
        masks = {a: np.arange(3) == self.possible_agents.index(a) for a in self.agents}
        return {agent: {"action_mask": masks[agent], "time": self.time} for agent in self.agents}


class Recallers(ParallelEnv):
    """Two agents, one joining late. Each sees a cue, and has to repeat it at its third step."""

    possible_agents = ("a", "b")

    def observation_space(self, agent):
        return spaces.Box(-1, 1, (2,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.random = np.random.default_rng(seed)
        self.cues = dict(zip("ab", self.random.integers(2, size=2), strict=True))
        self.ages, self.agents = {"a": 0, "b": -2}, ["a"]
        return self._seen(), {}

    def step(self, actions):
        self.ages = {agent: age + 1 for agent, age in self.ages.items()}
        self.agents = [agent for agent, age in self.ages.items() if 0 <= age < 3]
        over = {agent: self.ages[agent] == 3 for agent in actions}
        rewards = {a: float(over[a] and actions[a] == self.cues[a]) for a in actions}
        return self._seen(), rewards, over, dict.fromkeys(actions, False), {}

    def _seen(self):
        return {
            agent: np.float32([(2 * self.cues[agent] - 1) * (age == 0), age == 2])
            for agent, age in self.ages.items()
            if agent in self.agents
        }
