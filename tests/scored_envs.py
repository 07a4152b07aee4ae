"""Environments whose true score is known, and easy to get wrong."""

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from tests.tasks import Counter

PRICES = [3, 1, 4, 1, 5, 9, 2, 6, 5, 3]  # their mean is 3.9


class Days(Counter):
    """Each reset takes the next recorded day, whatever the seed. Only the reward shows which."""

    day = -1

    def reset(self, **kwargs):
        self.day += 1
        self.reward = PRICES[self.day % 10] / self.length
        return super().reset(**kwargs)


class Tape(Counter):
    """Shows and pays one recorded price at each step. An episode begins where the last ended."""

    def __init__(self):
        super().__init__(length=1)
        self.place = 0

    def reset(self, **kwargs):
        super().reset(**kwargs)
        return np.float32([PRICES[self.place % 10]]), {}

    def step(self, action):
        self.reward, self.place = PRICES[self.place % 10], self.place + 1
        return super().step(action)


class Timestamps(Counter):
    """Recorded days that differ only in a reading beside a far larger one."""

    observation_space, day = spaces.Box(0, np.inf, (2,), np.float64), 0

    def reset(self, **kwargs):
        self.day += 1
        return np.float64([1.7e9, self.day]), super().reset(**kwargs)[1]

    def step(self, action):
        return np.float64([1.7e9, self.day]), *super().step(action)[1:]


class Drifting(Counter):
    """As in a physics engine, one episode in five takes another course after its first step."""

    episodes = 0

    def reset(self, **kwargs):
        self.episodes += 1
        return super().reset(**kwargs)

    def step(self, action):
        observation, *rest = super().step(action)
        return observation + (self.episodes % 5 == 0), *rest


def days(num_envs):
    return SyncVectorEnv([Days] * num_envs)


class Shift(Counter):
    """Is truncated by a clock of its own, after a number of steps that varies."""

    def reset(self, **kwargs):
        result = super().reset(**kwargs)
        self.length, self.truncate = self.np_random.integers(5, 20), True
        return result


class Ferry(gymnasium.Env):
    """Every step costs. Steering wrong may sink the boat, for less than the whole trip costs."""

    observation_space = spaces.Discrete(8)
    action_space = spaces.Discrete(2)

    def __init__(self, wage=0.0):
        self.wage = wage

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = self.bend = 0
        return self.bend, {}

    def step(self, action):
        sinks = action != self.bend % 2 and self.np_random.random() < 0.2
        reward = -20.0 if sinks else self.wage - self.np_random.uniform(0.05, 0.15)
        self.time, self.bend = self.time + 1, self.np_random.integers(8)
        return self.bend, reward, bool(sinks), self.time == 500, {}


class Drawers(Counter):
    """A coin is in one of five drawers, and nothing shows which. Each wrong drawer costs 1."""

    action_space = spaces.Discrete(5)

    def reset(self, **kwargs):
        super().reset(**kwargs)
        self.coin, self.time = self.np_random.integers(5), 0
        return np.float32([0]), {}

    def step(self, action):
        self.time += 1
        return (
            np.float32([0]),
            -float(action != self.coin),
            action == self.coin,
            self.time == 30,
            {},
        )


class Year(Counter):
    """Has no limit, ends itself after `length` steps, and pays 100 only then."""

    def step(self, action):
        observation, _, over, *rest = super().step(action)
        return observation, 100.0 * over, over, *rest


class Bills(Year):
    """Recorded days that all look alike, and show which they are only in the bill at their end."""

    day = -1

    def reset(self, **kwargs):
        self.day += 1
        return super().reset(**kwargs)

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward * PRICES[self.day % 10], *rest


class Lottery(Counter):
    """Pays what its generator draws first."""

    def __init__(self, uses_numpy=False):
        super().__init__(length=1)
        self.uses_numpy = uses_numpy

    def reset(self, **kwargs):
        result = super().reset(**kwargs)
        self.reward = (np.random if self.uses_numpy else self.np_random).random()
        return result


def lotteries(num_envs, in_processes=False, uses_numpy=False):
    kind = AsyncVectorEnv if in_processes else SyncVectorEnv
    return kind([lambda: Lottery(uses_numpy)] * num_envs)


def short_cartpoles(num_envs):
    return gymnasium.make_vec("CartPole-v1", num_envs, "async", max_episode_steps=50)


def asteroids(num_envs, by_id=True):
    import ale_py

    if by_id:
        return gymnasium.make_vec("ALE/Asteroids-v5", num_envs, num_threads=1)
    return ale_py.AtariVectorEnv("asteroids", num_envs, num_threads=1)


class Lessons(Counter):
    """A curriculum: an episode pays the step that it was last told of, or -1 on the real task."""

    def __init__(self):
        super().__init__(length=1)
        self.lesson = -1

    def set_training_step(self, step):
        self.lesson = step

    def reset(self, **kwargs):
        self.reward = self.lesson
        return super().reset(**kwargs)


class Tutor(gymnasium.Wrapper):
    """A curriculum of its own around another, which adds half of its step."""

    bonus = 0

    def set_training_step(self, step):
        self.bonus = step / 2

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + self.bonus, *rest


def tutored():
    return gymnasium.wrappers.TimeLimit(Tutor(Lessons()), 5)


def lessons(num_envs, in_processes):
    return (AsyncVectorEnv if in_processes else SyncVectorEnv)([Lessons] * num_envs)


def team_lessons():
    from pettingzoo.utils import BaseParallelWrapper

    from tests.batched_envs import Shifts

    class Apprentices(Shifts):
        def set_training_step(self, step):
            self.wages = (step / 2, step / 4, step / 3, 0)  # for the 2, 4 and 3 steps they work

    return BaseParallelWrapper(Apprentices())
