"""Small tasks whose answers are known, and logs of them."""

import csv

import gymnasium
import numpy as np
from gymnasium import spaces


def write(path, header, rows):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


class Cart(gymnasium.Env):
    """It pays for its distance from 0. The best push is minus its place, as far as it may."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (1,), float), spaces.Box(-3, 3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.time = self.np_random.normal(size=1), 0
        return self.place, {}

    def step(self, action):
        aimed, self.time = self.place + action, self.time + 1
        self.place = aimed + self.np_random.normal(0, 0.5)
        return self.place, -float(aimed[0] ** 2), False, self.time == 20, {}


def timid(noise):
    random = np.random.default_rng(0)
    return lambda place: np.clip(-0.3 * place + random.normal(0, noise), -3, 3)


class Doors(gymnasium.Env):
    """A hint shows which of three doors pays, in the same step or `delay` steps before.

    A fourth door pays more, but only the mask says when it is open.
    """

    observation_space, action_space = spaces.Box(0, 1, (3,)), spaces.Discrete(4)

    def __init__(self, delay=0):
        self.delay = delay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hints, self.time = self.np_random.integers(3, size=9), 0
        return self.observe()

    def step(self, action):
        assert self.mask[action]
        reward = 2 * (action == 3) + (action == self.hints[max(0, self.time - self.delay)])
        self.time += 1
        observation, info = self.observe()
        return observation, float(reward), self.time == 8, False, info

    def observe(self):
        self.mask = np.array([1, 1, 1, self.np_random.random() < 0.25], bool)
        return np.eye(3, dtype=np.float32)[self.hints[self.time]], {"action_mask": self.mask}
