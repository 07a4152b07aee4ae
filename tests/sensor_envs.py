"""Quizzes on one bit, which real sensors and simulators make hard to read. Each is worth 10."""

import os
import signal
import stat
from multiprocessing import resource_tracker, shared_memory

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from pettingzoo import ParallelEnv


class Quiz(gymnasium.Env):
    """Ten questions an episode. Naming the bit that `read` shows pays 1."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.ask(), {}

    def step(self, action):
        reward, self.time = self.mark(action), self.time + 1
        return self.ask(), reward, self.time == 10, False, {}

    def ask(self):
        self.bit = int(self.np_random.integers(2))
        return np.array(self.read(), self.observation_space.dtype)

    def read(self):
        return [2 * self.bit - 1]

    def mark(self, action):
        return float(action == self.bit)


class Clock(Quiz):
    """The time and a deadline, in Unix seconds: is it more than 15 s away?"""

    def __init__(self, dtype="float64"):
        self.observation_space = spaces.Box(0, 2e9, (2,), dtype)

    def read(self):
        now = 1.7e9 + self.np_random.uniform(0, 20)
        return [now, now + 5 + 20 * self.bit]


class Nanometres(Quiz):
    def read(self):
        return [1e-9 * self.bit]


class Echo(Quiz):
    """Reads 1 or 2, or now and then 65,535 for "no echo", when any action pays."""

    observation_space = spaces.Box(0, np.inf, (1,))

    def read(self):
        self.lost = self.np_random.random() < 0.02
        return [65_535 if self.lost else 1 + self.bit]

    def mark(self, action):
        return float(self.lost or action == self.bit)


class Settings(Quiz):
    """Beside the bit are constants, which `drift` moves."""

    observation_space = spaces.Box(-100, 100, (7,))

    def __init__(self, drift=0.0):
        self.constants = np.array([9.81, 1, 0, 20, 0.5, 12]) + drift

    def read(self):
        return [*super().read(), *self.constants]


class Push(Quiz):
    def __init__(self, bound):
        self.action_space = spaces.Box(-bound, bound, (1,))

    def mark(self, action):
        return -abs(float(action[0]) - (2 * self.bit - 1))


_ONLY = Quiz()


def one_object():
    return gymnasium.wrappers.TimeLimit(_ONLY, 99)


class OneSimulator(Quiz):
    """Every copy keeps its question in the class."""

    def ask(self):
        seen, OneSimulator.question = super().ask(), self.bit
        return seen

    def mark(self, action):
        return float(action == OneSimulator.question)


class OneConnection(Quiz):
    """Only the copy that was reset last may be stepped."""

    def reset(self, **kwargs):
        OneConnection.owner = self
        return super().reset(**kwargs)

    def mark(self, action):
        assert self.owner is self, "a stale handle"
        return 0.5


def one_object_as_a_vector(num_envs):
    return SyncVectorEnv([one_object] * num_envs)


class Segfault(Quiz):
    """Its process dies at a copy's step `at`."""

    steps = 0

    def __init__(self, at):
        self.at = at
        self.step_once()

    def step(self, action):
        self.step_once()
        return super().step(action)

    def step_once(self):
        if self.steps == self.at:
            os.kill(os.getpid(), signal.SIGSEGV)
        self.steps += 1


class InSharedMemory(Quiz):
    """Makes and removes a block at each reset, which Python tells its resource tracker of.

    It fails if that message would go into a file, as it would into the weights buffer.
    """

    def reset(self, **kwargs):
        assert not stat.S_ISREG(os.fstat(resource_tracker.getfd()).st_mode)
        block = shared_memory.SharedMemory(create=True, size=8)
        block.close()
        block.unlink()
        return super().reset(**kwargs)


def normalized(wrapper, frozen=False):
    env = getattr(gymnasium.wrappers, wrapper)(Quiz())
    env.update_running_mean = not frozen
    return gymnasium.wrappers.TimeLimit(env, 99)


def normalized_vector(num_envs, where):
    if where == "around":
        return gymnasium.wrappers.vector.NormalizeReward(SyncVectorEnv([Quiz] * num_envs))
    return AsyncVectorEnv([lambda: normalized("NormalizeObservation")] * num_envs)


class Remote(Quiz):
    """Needs its key, and quotes it and its URL when it fails."""

    def __init__(self, api_key, url="", num_keys=1, fails=False):
        if api_key != "hunter2-key" or fails:
            raise ConnectionError(f"{url} refused {api_key}")
        self.worth = num_keys

    def mark(self, action):
        return float(self.worth)


class Courier(ParallelEnv):
    """`courier` leaves after one step, and two steps later both agents are paid."""

    possible_agents = ("courier", "shop")

    def observation_space(self, agent):
        return spaces.Discrete(2)

    action_space = observation_space

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        return dict.fromkeys(self.agents, 0), {}

    def step(self, actions):
        self.time += 1
        ended = {agent: agent == "courier" or self.time == 3 for agent in self.agents}
        self.agents = [agent for agent in self.agents if not ended[agent]]
        rewards = dict.fromkeys(self.possible_agents, float(self.time == 3))
        return dict.fromkeys(ended, 0), rewards, ended, dict.fromkeys(ended, False), {}


class Order(Quiz):
    """Takes a masked choice, an amount and masked switches, and fails on what is not allowed."""

    action_space = spaces.Dict(
        [
            ("what", spaces.Discrete(4, start=1)),
            ("amount", spaces.Box(0, 1, (1,))),
            ("how", spaces.MultiDiscrete([2, 3])),
        ]
    )

    def __init__(self, form):
        self.form = form
        if form == "observed":  # in another order than the action's
            mask = spaces.Dict(how=spaces.MultiBinary(5), what=spaces.MultiBinary(4))
            self.observation_space = spaces.Dict(action_mask=mask, seen=Quiz.observation_space)

    def ask(self):
        self.allowed = [int(self.np_random.integers(n)) for n in (4, 2, 3)]
        what, *how = (np.arange(n) == k for n, k in zip((4, 2, 3), self.allowed, strict=True))
        self.mask = {"how": np.int8(np.concatenate(how)), "what": np.int8(what)}
        seen = np.zeros(1, np.float32)
        return {"action_mask": self.mask, "seen": seen} if self.form == "observed" else seen

    def action_masks(self):
        flat = np.concatenate([self.mask["what"], self.mask["how"]])
        return flat if self.form == "flat" else self.mask | {"amount": None}

    def mark(self, action):
        assert [action["what"] - 1, *action["how"]] == self.allowed
        return 1.0


def orders(num_envs, form):
    return SyncVectorEnv([lambda: Order(form)] * num_envs)
