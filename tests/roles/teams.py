"""Small teams with roles, and a task with privileged entries, whose best scores are known."""

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.utils import parallel_to_aec


class Team(ParallelEnv):
    """Refuses any action that is not in the acting agent's own space."""

    metadata, render_mode, length = {}, None, 4

    def observation_space(self, agent):
        return self.observation_spaces[agent]

    def action_space(self, agent):
        return self.action_spaces[agent]

    def reset(self, seed=None, options=None):
        if seed is not None or not hasattr(self, "random"):
            self.random = np.random.default_rng(seed)
        self.agents, self.time = self.possible_agents[:], 0
        return self.deal(), self.infos()

    def infos(self):
        return {agent: {} for agent in self.possible_agents}

    def step(self, actions):
        for agent, action in actions.items():
            assert self.action_space(agent).contains(action), (agent, action)
        rewards, self.time = self.pay(actions), self.time + 1
        ends, cuts = dict.fromkeys(actions, False), dict.fromkeys(actions, self.time == self.length)
        self.agents = [] if self.time == self.length else self.agents
        return self.deal(), rewards, ends, cuts, self.infos()


class Crew(Team):
    """Two pickers name a colour that they see, and a driver steers to a far-off position.

    Each earns at most 1 a step. A picker may never say 3, and `key` gives the position away.
    """

    possible_agents = ["picker_0", "picker_1", "driver_0"]  # noqa: RUF012
    state_space = spaces.Box(-9, 9, (3,))

    def __init__(self, mask_in_info=False):
        self.mask_in_info = mask_in_info
        picker = spaces.Dict(colour=spaces.Discrete(3, start=1))
        if not mask_in_info:
            picker["action_mask"] = spaces.MultiBinary(4)
        driver = spaces.Dict(position=spaces.Box(990, 1010, (1,)), key=spaces.Box(-1, 1, (2,)))
        self.observation_spaces = dict(zip(self.possible_agents, [picker, picker, driver]))  # noqa: B905
        self.action_spaces = dict.fromkeys(self.possible_agents, spaces.Discrete(4))
        self.action_spaces["driver_0"] = spaces.Box(10, 12, (1,))

    def infos(self):
        mask = {"action_mask": np.int8([1, 1, 1, 0])} if self.mask_in_info else {}
        return {"picker_0": mask, "picker_1": mask, "driver_0": {}}

    def deal(self):
        self.colours, self.target = self.random.integers(3, size=2), self.random.uniform(-0.8, 0.8)
        mask = {} if self.mask_in_info else {"action_mask": np.int8([1, 1, 1, 0])}
        seen = {f"picker_{i}": {"colour": self.colours[i] + 1} | mask for i in range(2)}
        position, key = np.float32([1000 + self.target]), np.float32([self.target, 0])
        return seen | {"driver_0": {"position": position, "key": key}}

    def state(self):
        return np.float32([*self.colours, self.target])

    def pay(self, actions):
        assert 3 not in (actions["picker_0"], actions["picker_1"])
        rewards = {
            f"picker_{i}": float(actions[f"picker_{i}"] == self.colours[i]) for i in range(2)
        }
        return rewards | {"driver_0": 1 - abs(float(actions["driver_0"][0]) - 11 - self.target)}


def crew_in_turns():
    return parallel_to_aec(Crew())


def foreman(observation, agent):
    """Plays every role of `Crew` perfectly."""
    if agent == "driver_0":
        return observation["position"] - 989
    return observation["colour"] - 1


class OneScreen(Team):
    """Both agents see both lanes, and each is paid for naming its own."""

    def __init__(self, names=("player_0", "player_1")):
        self.possible_agents = list(names)
        self.observation_spaces = dict.fromkeys(names, spaces.MultiDiscrete([3, 3]))
        self.action_spaces = dict.fromkeys(names, spaces.Discrete(3))

    def deal(self):
        self.lanes = self.random.integers(3, size=2)
        return dict.fromkeys(self.possible_agents, self.lanes)

    def pay(self, actions):
        return {x: float(actions[x] == self.lanes[i]) for i, x in enumerate(self.possible_agents)}


class Hunt(Team):
    """The hunter gains 10 for guessing where the hare goes, which costs the hare 1.

    The hare also gains 2 for going where the food is, which both see.
    """

    possible_agents = ["hunter_0", "hare_0"]  # noqa: RUF012
    observation_spaces = {"hunter_0": spaces.Box(0, 1, (3,)), "hare_0": spaces.Discrete(3)}  # noqa: RUF012
    action_spaces = dict.fromkeys(possible_agents, spaces.Discrete(3))

    def deal(self):
        self.food = int(self.random.integers(3))
        return {"hunter_0": np.eye(3, dtype=np.float32)[self.food], "hare_0": self.food}

    def pay(self, actions):
        caught = float(actions["hunter_0"] == actions["hare_0"])
        return {"hunter_0": 10 * caught, "hare_0": 2 * (actions["hare_0"] == self.food) - caught}


class Luck(gymnasium.Env):
    """One step pays 1 for naming the cue, and also the `luck`, which no action changes."""

    action_space = spaces.Discrete(2)

    def __init__(self, entries=("cue", "luck")):
        parts = {"cue": spaces.Box(0, 1, (1,)), "luck": spaces.Box(-3, 3, (1,))}
        self.observation_space = spaces.Dict({key: parts[key] for key in entries})

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        cue, luck = self.np_random.integers(2), self.np_random.uniform(-3, 3)
        self.all = {"cue": np.float32([cue]), "luck": np.float32([luck])}
        return {key: self.all[key] for key in self.observation_space}, {}

    def step(self, action):
        reward = float(action == self.all["cue"][0]) + float(self.all["luck"][0])
        return {key: self.all[key] for key in self.observation_space}, reward, True, False, {}


def bare_cue():
    env = Luck(["cue"])
    return gymnasium.wrappers.TransformObservation(
        env, lambda x: x["cue"], env.observation_space["cue"]
    )
