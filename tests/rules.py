"""Rules as users write them, and a task for one that remembers."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Heater(gymnasium.Env):
    """Holds a temperature against an unseen, steady loss. Only the error is observed."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))
    action_space = spaces.Box(-2, 2, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.error, self.loss = self.np_random.uniform(-1, 1, 2)
        self.time = 0
        return np.float32([self.error]), {}

    def step(self, action):
        self.error += 0.3 * (self.loss - float(action[0]))
        self.time += 1
        return np.float32([self.error]), -abs(self.error), False, self.time == 60, {}


class PID:
    def __init__(self):
        self.integral = 0.0

    def __call__(self, observation):
        self.integral += observation[0]
        return np.clip(observation[0] + 0.15 * self.integral, -2, 2)


class Speeding(gymnasium.Env):
    """Pays the speed, and reports its square as wear. Wear of 0.25 allows a speed of 0.5."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Box(0, 1, (1,))

    def __init__(self, **last):
        """`last_wear`, if it is given, is what an episode's last step reports."""
        self.last = {"wear": last["last_wear"]} if last else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.float32([0]), {}

    def step(self, action):
        self.time += 1
        speed = float(action[0])
        info = {"wear": speed**2} | (self.last if self.time == 10 else {})
        return np.float32([0]), speed, False, self.time == 10, info


def full_speed(observation):
    return 1.0


class Tolls(gymnasium.Env):
    """A trip of six stretches. The toll road pays 1 and counts a toll, and parking wastes a step.

    With two tolls a trip, the best score is 2. Parking lowers the tolls per step, but not per trip.
    """

    observation_space = spaces.Box(0, 6, (2,))
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        self.time = self.stretches = self.tolls = 0
        return np.float32([0, 0]), {}

    def step(self, action):
        self.time += 1
        self.stretches, self.tolls = self.stretches + (action != 2), self.tolls + (action == 1)
        seen, info = np.float32([self.stretches, self.tolls]), {"toll": float(action == 1)}
        return seen, [0, 1, -0.05][action], self.stretches == 6, self.time == 30, info


class Doors(gymnasium.Env):
    """Three steps, each with one door shut. Door `i` pays `i`, and `info` has the step's number."""

    observation_space = spaces.Dict({"shut": spaces.Discrete(3), "noise": spaces.Box(-1, 1, (2,))})
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self._observe()

    def step(self, action):
        assert action != self.shut
        self.time += 1
        observation, info = self._observe()
        return observation, float(action), self.time == 3, False, info

    def _observe(self):
        self.shut = int(self.np_random.integers(3))
        noise = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        info = {"action_mask": np.arange(3) != self.shut, "=time": self.time}
        return {"shut": self.shut, "noise": noise}, info


def highest_open(observation, action_mask):
    return int(np.flatnonzero(action_mask)[-1])


def lowest_open(observation, action_mask):
    return int(np.flatnonzero(action_mask)[0])


def lean(observation):
    return int(observation[2] + observation[3] > 0)


def broken(observation):
    return 1 // 0
