"""A task whose every figure is known, and a rule for it."""

import gymnasium
import numpy as np
from gymnasium import spaces

MARKUP = "<img src=x onerror=alert(1)></td></svg><script>alert(1)</script>$\\frac$"


class Valve(gymnasium.Env):
    """Pays for opening the valve as far as input 2 says, times `gear`. The other inputs are noise.

    An episode terminates early if the valve is ever far off.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, gear=1.0, inputs=4, length=12, render_mode=None, note="", api_key=""):
        self.gear, self.length, self.render_mode = gear, length, render_mode
        self.observation_space = spaces.Box(-1, 1, (inputs,))

    def draw(self):
        self.seen = self.np_random.uniform(-0.9, 0.9, self.observation_space.shape).astype(
            np.float32
        )
        return self.seen

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.used = 0, 0.0
        return self.draw(), {}

    def step(self, action):
        error = abs(self.gear * float(action[0]) - float(self.seen[2]))
        self.time, self.used = self.time + 1, self.used + abs(float(action[0]))
        info = {"error": error, "used": self.used, MARKUP: float(action[0] > 0)}
        return self.draw(), 1 - error, error > 1.5, self.time == self.length, info

    def render(self):
        frame = np.zeros((48, 64, 3), np.uint8)
        frame[:, : 32 + int(30 * self.seen[2])] = 200
        return frame


def half_open(observation):
    return observation[2:3] / 2


def fully_open(observation):
    return observation[2:3]
