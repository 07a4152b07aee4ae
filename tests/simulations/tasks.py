"""Tasks with clocks. They need no TensorFlow, so the process that probes them starts at once."""

import gymnasium
import numpy as np
from gymnasium import spaces

import keras_a3c


class TwoJobs(gymnasium.Env):
    """A short job pays 1 for a minute, and a long one 3 for ten. The best shift scores 200."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def __init__(self, minutes=(1, 10), shift=200, scale=1, chance_to_end=0, info=None):
        self.minutes, self.shift, self.scale = minutes, shift, scale
        self.chance_to_end, self.info = chance_to_end, info

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.clock = 0
        return self.np_random.random(1, np.float32), {}

    def step(self, action):
        self.clock += (minutes := self.minutes[action])
        ends = self.np_random.random() < self.chance_to_end
        info = {"minutes": self.scale * minutes} if self.info is None else self.info
        observation = self.np_random.random(1, np.float32)
        return observation, 1.0 + 2 * action, ends, self.clock >= self.shift, info


class Days(TwoJobs):
    """The seed decides how long an episode lasts, and the actions do not."""

    def reset(self, *, seed=None, options=None):
        observation, info = super().reset(seed=seed)
        self.minutes, self.shift = (1, 1), self.np_random.integers(5, 50)
        return observation, info


def simulated(has_clock=True):
    def run(agent):
        for time in range(0, 12, 4):
            agent.act(0, time if has_clock else None)

    return keras_a3c.Simulation(run, spaces.Discrete(1), spaces.Discrete(2))
