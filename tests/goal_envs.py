"""Goal tasks whose relabelled rewards can be worked out by hand."""

import gymnasium
import numpy as np
from gymnasium import spaces


def _goal_space(space):
    return spaces.Dict(achieved_goal=space, desired_goal=space)


class Walk(gymnasium.Env):
    """Walks from 0 along a line, one place a step whatever the action, for `length` steps.

    A step pays 0 at the goal and -1 elsewhere. Each episode has the next of `goals`.
    """

    observation_space = _goal_space(spaces.Box(-99, 99, (1,)))
    action_space = spaces.Discrete(2)

    def __init__(self, goals=(9,), length=3, goal_ends=False, crash_at=None):
        self.goals, self.length, self.goal_ends, self.crash_at = goals, length, goal_ends, crash_at
        self.episodes = 0

    def reset(self, *, seed=None, options=None):
        self.place, self.goal = 0, self.goals[self.episodes % len(self.goals)]
        self.episodes += 1
        return self.observe(), {}

    def step(self, action):
        self.place += 1
        crashed, at_goal = self.place == self.crash_at, self.place == self.goal
        over = crashed or (self.goal_ends and at_goal)
        reward = self.pay(at_goal) - 5 * crashed
        return self.observe(), reward, over, self.place == self.length, {"effort": 1}

    def pay(self, at_goal):
        return at_goal - 1.0

    def observe(self):
        return {"achieved_goal": np.float32([self.place]), "desired_goal": np.float32([self.goal])}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return (achieved_goal == desired_goal).all(axis=-1) - 1.0


class WalkThatTells(Walk):
    def compute_terminated(self, achieved_goal, desired_goal, info):
        return (achieved_goal == desired_goal).all(axis=-1) & self.goal_ends


class WalkThatNeverEnds(Walk):
    def compute_terminated(self, achieved_goal, desired_goal, info):
        return False


class WalkByNumbers(Walk):
    """Its goals are Discrete, and it squeezes its rewards, which leaves no axis for one goal."""

    observation_space = _goal_space(spaces.Discrete(99))

    def observe(self):
        return {"achieved_goal": self.place, "desired_goal": self.goal}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return np.squeeze(super().compute_reward(achieved_goal, desired_goal, info))


class WalkToAWholeNumber(Walk):
    observation_space = spaces.Dict(
        achieved_goal=spaces.Box(-99, 99, (1,)), desired_goal=spaces.Box(-99, 99, (1,), int)
    )


class WalkWithNestedGoals(Walk):
    observation_space = _goal_space(spaces.Dict(x=spaces.Box(-99, 99, (1,)), y=spaces.Discrete(99)))

    def observe(self):
        return {key: {"x": x, "y": int(x[0])} for key, x in super().observe().items()}

    def compute_reward(self, achieved_goal, desired_goal, info):
        assert (achieved_goal["x"][..., 0] == achieved_goal["y"]).all()
        return (achieved_goal["y"] == desired_goal["y"]) - 1.0


class WalkWithABonus(Walk):
    def pay(self, at_goal):
        return 10.0 if at_goal else -1.0


class WalkUphill(Walk):
    """Each step also costs the place that it reached, which `compute_reward` reads from `info`."""

    def step(self, action):
        observation, reward, *flags, _ = super().step(action)
        return observation, reward - self.place, *flags, {"effort": self.place, "other": 7}

    def compute_reward(self, achieved_goal, desired_goal, info):
        efforts = np.array([each["effort"] for each in info])
        return super().compute_reward(achieved_goal, desired_goal, info) - efforts


class FaultyWalk(Walk):
    def __init__(self, fault):
        super().__init__()
        self.fault = fault

    def compute_reward(self, achieved_goal, desired_goal, info):
        if self.fault == "one at a time":
            return float(np.array_equal(achieved_goal, desired_goal)) - 1
        goal = self.goal if self.fault == "own goal" else desired_goal
        rewards = super().compute_reward(achieved_goal, goal, info)
        if self.fault == "info":
            return rewards * info["effort"]
        return 2 * rewards if self.fault == "other rewards" else rewards


class Reach(gymnasium.Env):
    """Moves a point in a cube for up to 10 steps. Only getting near the goal pays, and ends it."""

    observation_space = _goal_space(spaces.Box(-1, 1, (4,)))
    action_space = spaces.Box(-0.4, 0.4, (4,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        (self.place, self.goal), self.time = self.np_random.uniform(-1, 1, (2, 4)).astype("f"), 0
        return {"achieved_goal": self.place, "desired_goal": self.goal}, {}

    def step(self, action):
        self.place, self.time = np.clip(self.place + action, -1, 1), self.time + 1
        reward = self.compute_reward(self.place, self.goal, {})
        seen = {"achieved_goal": self.place, "desired_goal": self.goal}
        return seen, reward, bool(reward), self.time == 10, {}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return np.float32(np.linalg.norm(achieved_goal - desired_goal, axis=-1) < 0.2)


def walks(mode):
    return getattr(gymnasium.vector, mode)([Walk, Walk])
