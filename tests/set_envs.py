"""Environments that observe sets, and check every pick."""

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

NUMBER = spaces.Box(-np.inf, np.inf, (1,))
JOB = spaces.Dict(length=spaces.Box(0, 9, (2,)), kind=spaces.Discrete(3, start=5))


class Prizes(gymnasium.Env):
    """Three steps, each with up to `most` prizes. It pays the one picked, times the sign shown."""

    def __init__(self, most=4, choices=6, fewest=1, stack=True):
        prizes = spaces.Sequence(NUMBER, stack=stack)
        self.observation_space = spaces.Dict(prizes=prizes, sign=spaces.Discrete(2))
        self.action_space, self.sizes = spaces.Discrete(choices), (fewest, most + 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        reward, self.time = self.pay(action), self.time + 1
        return self.observe(), reward, False, self.time == 3, {}

    def pay(self, action):
        return (2 * self.sign - 1) * float(self.prizes[action, 0])

    def observe(self):
        self.prizes = np.float32(
            self.np_random.normal(size=(self.np_random.integers(*self.sizes), 1))
        )
        self.sign = int(self.np_random.integers(2))
        prizes = self.prizes if self.observation_space["prizes"].stack else tuple(self.prizes)
        return {"prizes": prizes, "sign": self.sign}


def best_prize(observation):
    return int(np.argmax((2 * observation["sign"] - 1) * np.array(observation["prizes"])))


class PrizesOrPass(Prizes):
    """The last choice pays nothing, and is the only one if there is no prize."""

    def __init__(self, **kwargs):
        super().__init__(**{"choices": 5, "fewest": 0} | kwargs)

    def pay(self, action):
        return 0.0 if action == self.action_space.n - 1 else super().pay(action)


class AnyLarge(Prizes):
    """Picks nothing. It pays 1 for saying whether some prize is above 1."""

    def __init__(self, **kwargs):
        super().__init__(**{"choices": 2, "fewest": 0} | kwargs)

    def pay(self, action):
        return float(action == (self.prizes > 1).any())


class Bids(Prizes):
    """Part `i` of the action bids for prize `i`, and is paid that prize, times the sign shown."""

    def __init__(self, kind="MultiBinary", fewest=0):
        super().__init__(fewest=fewest)
        self.action_space = {
            "MultiBinary": spaces.MultiBinary(4),
            "MultiDiscrete": spaces.MultiDiscrete([2] * 4),
            "Box": spaces.Box(0, 1, (4,)),
        }[kind]

    def pay(self, action):
        return (2 * self.sign - 1) * float(action[: len(self.prizes)] @ self.prizes[:, 0])


def best_bids(observation):
    gains = (2 * observation["sign"] - 1) * np.ravel(observation["prizes"])
    return np.pad(gains > 0, (0, 4 - len(gains))).astype(int)


class Collection(gymnasium.Env):
    """Pays for each stamp that is kept. A wrong choice loses them all, so random play has few."""

    observation_space = spaces.Sequence(spaces.Box(0, 1, (1,)), stack=True)
    action_space = spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        self.time = self.stamps = 0
        return np.ones((0, 1), np.float32), {}

    def step(self, action):
        self.time, self.stamps = self.time + 1, (self.stamps + 1) * (action == 0)
        return np.ones((self.stamps, 1), np.float32), float(action == 0), self.time == 40, False, {}


class Crowd(Prizes):
    """Also has up to 29 onlookers, who stand still for a whole episode."""

    def __init__(self):
        super().__init__()
        crowd = spaces.Sequence(NUMBER, stack=True)
        self.observation_space = spaces.Dict({"crowd": crowd, **self.observation_space})

    def observe(self):
        if not self.time:
            self.crowd = self.np_random.random((self.np_random.integers(3, 30), 1), np.float32)
        return super().observe() | {"crowd": self.crowd}


class PrizeTable(Prizes):
    def __init__(self):
        super().__init__(most=4, choices=4, fewest=4)
        table = spaces.Box(-np.inf, np.inf, (4, 1))
        self.observation_space = spaces.Dict(prizes=table, sign=spaces.Discrete(2))

    def observe(self):
        self.prizes, self.sign = np.float32(self.np_random.normal(size=(4, 1))), 1
        return {"prizes": self.prizes, "sign": self.sign}


class Workshop(gymnasium.Env):
    """Has a little of everything. Its pick has 5 rows and then 2 ordinary choices."""

    def __init__(self, stack=False):
        self.observation_space = spaces.Dict(
            action_mask=spaces.MultiBinary(7),
            jobs=spaces.Sequence(JOB, stack=stack),
            more=spaces.Tuple([spaces.Sequence(spaces.Discrete(4)), spaces.Box(0, 1, (3, 2))]),
            time=spaces.Box(0, 9, (1,)),
        )
        parts = [spaces.Box(-1, 1, (2,)), spaces.MultiBinary(1), spaces.Discrete(7)]
        self.action_space = spaces.Tuple(parts)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        assert self.mask[action[2]] and not self.count <= action[2] < 5
        self.time += 1
        return self.observe(), float(action[2]), False, self.time == 4, {}

    def observe(self):
        random = self.np_random
        self.count, self.mask = random.integers(6), np.int8([*random.integers(2, size=6), 1])
        jobs = {"kind": random.integers(5, 8, self.count)}
        jobs["length"] = np.float32(random.uniform(0, 9, (self.count, 2)))
        if not self.observation_space["jobs"].stack:
            jobs = tuple({key: jobs[key][row] for key in jobs} for row in range(self.count))
        more = tuple(random.integers(4, size=random.integers(4))), np.float32(random.random((3, 2)))
        return {"action_mask": self.mask, "jobs": jobs, "more": more, "time": [self.time]}


WORKSHOP = {"pick_from": "jobs", "max_set_size": 5, "sets": "more_1"}


def many_prizes(num_envs, mode):
    return gymnasium.vector.SyncVectorEnv([Prizes] * num_envs, autoreset_mode=mode)


class PrizeTeam(ParallelEnv):
    possible_agents = ("a", "b")

    def __init__(self):
        self.games = {agent: Prizes() for agent in self.possible_agents}

    def observation_space(self, agent):
        return self.games[agent].observation_space

    def action_space(self, agent):
        return self.games[agent].action_space

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        seeds = [None if seed is None else 2 * seed + index for index in range(2)]
        return {a: self.games[a].reset(seed=s)[0] for a, s in zip("ab", seeds, strict=True)}, {}

    def step(self, actions):
        steps = [self.games[agent].step(actions[agent]) for agent in "ab"]
        self.agents = [] if steps[0][3] else self.agents
        return tuple(dict(zip("ab", part, strict=True)) for part in zip(*steps, strict=True))
