"""Environments as users write them: unscaled observations, and costs in the thousands."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Warehouse(gymnasium.Env):
    """Orders arrive three weeks later. Stock costs 2 a week, a lost sale 25, an order 1,500."""

    observation_space = spaces.Box(0, np.inf, (5,))
    action_space = spaces.Box(0, 1500, (1,))

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.week, self.stock, self.coming = 0, 900.0, [300.0] * 3
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple:
        order = float(action[0]) if action[0] >= 100 else 0.0
        self.stock += self.coming.pop(0)
        self.coming.append(order)
        demand = self.np_random.poisson(300 + 150 * np.sin(2 * np.pi * self.week / 52))
        lost, self.stock = max(0, demand - self.stock), max(0, self.stock - demand)
        self.week += 1
        cost = 2 * self.stock + 25 * lost + 1500 * (order > 0)
        return self._observe(), -cost, False, self.week == 104, {}

    def _observe(self) -> np.ndarray:
        return np.float32([self.stock, *self.coming, self.week % 52])


class Servers(gymnasium.Env):
    """Stops, keeps or starts a server each quarter hour. Servers cost, and so do late requests."""

    observation_space = spaces.Box(0, np.inf, (4,))
    action_space = spaces.Discrete(3)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.time, self.servers, self.queue, self.load = 0, 8, 0.0, 6000.0
        return self._observe(), {}

    def step(self, action: int) -> tuple:
        self.servers = int(np.clip(self.servers + action - 1, 1, 30))
        daily = 10_000 - 5000 * np.cos(2 * np.pi * self.time / 96)
        self.load = max(0.0, self.load + 0.3 * (daily - self.load) + self.np_random.normal(0, 600))
        self.queue = float(np.clip(self.queue + self.load - 1000 * self.servers, 0, 50_000))
        self.time += 1
        cost = 150 * self.servers + 0.4 * self.queue + 200 * (action == 2)
        return self._observe(), -cost, False, self.time == 192, {}

    def _observe(self) -> np.ndarray:
        return np.float32([self.time % 96, self.servers, self.queue, self.load])


class Inventory(gymnasium.Env):
    """Lost sales with a lead time of 4 days, over 200 days. Stock costs 1 a night, a lost sale 4.

    Demand is Poisson with a mean of 5, as in Zipkin 2008, "Old and New Methods for Lost-Sales
    Inventory Systems". The observation is the stock on hand, and then the orders on their way.
    """

    observation_space = spaces.Box(0, np.inf, (4,))
    action_space = spaces.Discrete(16)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.day, self.on_hand, self.coming = 0, 5, [5, 5, 5]
        return self._observe(), {}

    def step(self, action: int) -> tuple:
        surplus = self.on_hand - self.np_random.poisson(5)
        kept, lost = max(0, surplus), max(0, -surplus)
        self.coming.append(int(action))
        self.on_hand = kept + self.coming.pop(0)
        self.day += 1
        return self._observe(), -float(kept + 4 * lost), False, self.day == 200, {"lost": lost}

    def _observe(self) -> np.ndarray:
        return np.float32([self.on_hand, *self.coming])


def base_stock(observation: np.ndarray) -> int:
    """The usual rule for `Inventory`: order up to a level. 25 is the best one."""
    return int(np.clip(25 - observation.sum(), 0, 15))


class Scheduling(gymnasium.Env):
    """One machine works through its jobs, and pays for each job's weight times its tardiness.

    A row is a job that waits: its length, its weight, and the time until it is due.
    """

    observation_space = spaces.Sequence(spaces.Box(-np.inf, np.inf, (3,)), stack=True)

    def __init__(self, jobs: int = 20, most_jobs: int = 40) -> None:
        self.jobs, self.action_space = jobs, spaces.Discrete(most_jobs)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.waiting = self.np_random.uniform([1, 1, 0], [10, 10, 4.4 * self.jobs], (self.jobs, 3))
        return np.float32(self.waiting), {}

    def step(self, action: int) -> tuple:
        length = self.waiting[action, 0]
        self.waiting[:, 2] -= length
        cost = self.waiting[:, 1] @ np.clip(-self.waiting[:, 2], 0, length)
        self.waiting = np.delete(self.waiting, action, axis=0)
        return np.float32(self.waiting), -cost, not len(self.waiting), False, {}


def apparent_tardiness_cost(jobs: np.ndarray) -> int:
    """The best-known rule for `Scheduling` (Vepsalainen and Morton 1987), with k = 2."""
    length, weight, due = jobs.T
    slack = np.maximum(due - length, 0)
    return int(np.argmax(weight / length * np.exp(-slack / (2 * length.mean()))))


class BitFlip(gymnasium.Env):
    """Flips one bit a step, until the bits equal a random goal (Andrychowicz et al. 2017)."""

    def __init__(self, bits: int = 20) -> None:
        names = ("observation", "achieved_goal", "desired_goal")
        self.observation_space = spaces.Dict({name: spaces.MultiBinary(bits) for name in names})
        self.action_space = spaces.Discrete(bits)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.bits, self.goal = self.np_random.integers(2, size=(2, self.action_space.n), dtype="i1")
        self.time = 0
        return self._observe(), {}

    def step(self, action: int) -> tuple:
        self.bits[action] ^= 1
        self.time += 1
        reward = float(self.compute_reward(self.bits, self.goal, {}))
        solved, late = reward == 0, self.time == len(self.bits)
        return self._observe(), reward, solved, late, {"is_success": solved}

    def compute_reward(self, achieved: np.ndarray, desired: np.ndarray, info: object) -> np.ndarray:
        return (achieved == desired).all(axis=-1) - 1.0

    def _observe(self) -> dict:
        return {"observation": self.bits, "achieved_goal": self.bits, "desired_goal": self.goal}


def door_key() -> gymnasium.Env:
    """Flat, so that either trainer's default network takes it."""
    env = gymnasium.make("minigrid:MiniGrid-DoorKey-5x5-v0")
    return gymnasium.wrappers.FlattenObservation(
        gymnasium.wrappers.FilterObservation(env, ["image"])
    )
