"""Games whose right answers are known."""

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

TIC_TAC_TOE = "pettingzoo.classic.tictactoe.tictactoe:env"


class Turns(AECEnv):
    """The bookkeeping of a turn-based game. A subclass has `begin`, `move` and `observe`."""

    possible_agents = ("a", "b")
    metadata = {"name": "turns"}  # noqa: RUF012

    def observation_space(self, agent):
        return spaces.Box(0, 20, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.random = np.random.default_rng(seed)
        self.agents, self.agent_selection = list(self.possible_agents), self.possible_agents[0]
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in range(2))
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))
        self.infos = {agent: {} for agent in self.agents}
        self.begin()

    def step(self, action):
        agent = self.agent_selection
        if self.terminations[agent] or self.truncations[agent]:
            self._was_dead_step(action)
            return
        self._cumulative_rewards[agent] = 0
        self._clear_rewards()
        self.move(agent, action)
        self._accumulate_rewards()
        self._deads_step_first()

    def end(self, **rewards):
        self.rewards |= rewards
        self.terminations = dict.fromkeys(self.agents, True)


class Scripted(Turns):
    """Three seats, whatever they choose. The observation is the number of the move."""

    possible_agents = ("a", "b", "c")
    # Who moves, what that pays, and who leaves after it.
    SCRIPT = (
        ("a", {"a": 1, "c": 1000}, ""),
        ("a", {"b": 2000}, ""),
        ("b", {"a": 2}, ""),
        ("c", {"a": 4, "b": 8, "c": 16}, ""),
        ("a", {"b": 32}, "b"),
        ("c", {}, ""),
        ("c", {"a": 64, "c": -128}, "ac"),
    )

    def begin(self):
        self.time = 0

    def observe(self, agent):
        return np.float32([self.time])

    def move(self, agent, action):
        mover, rewards, leaving = self.SCRIPT[self.time]
        assert agent == mover
        self.rewards |= rewards
        self.terminations |= dict.fromkeys(leaving, True)
        self.infos[agent] = {"time": self.time}
        self.time += 1
        self.agent_selection = self.SCRIPT[self.time % len(self.SCRIPT)][0]


class Relay(Scripted):
    """`a` ends, and is paid before its turn to leave comes. `c` joins as `b` ends."""

    def begin(self):
        self.time, self.agents = 0, ["a", "b"]

    def _deads_step_first(self):
        if self.time == 2:
            self.agents.append("c")
            self.agent_selection = "c"
            super()._deads_step_first()

    def move(self, agent, action):
        self.rewards |= [{"a": 1}, {"a": 2, "b": 4}, {"c": 8}][self.time]
        self.terminations[agent], self.agent_selection, self.time = True, "b", self.time + 1


class Stubborn(Scripted):
    def _was_dead_step(self, action):
        pass


class Nim(Turns):
    """Take one, two or three of 10 stones. Whoever takes the last wins. The mask is in `info`.

    The first seat wins by always leaving a multiple of four.
    """

    metadata = {"name": "nim", "render_modes": ["ansi"]}  # noqa: RUF012

    def __init__(self, render_mode=None, together=False):
        self.render_mode, self.together = render_mode, together

    def observation_space(self, agent):
        return spaces.Discrete(11)

    def action_space(self, agent):
        return spaces.Discrete(3)

    def begin(self):
        self.stones = 10
        self.offer()

    def offer(self):
        self.infos = {agent: {"action_mask": np.arange(3) < self.stones} for agent in self.agents}

    def observe(self, agent):
        return self.stones

    def render(self):
        return f"Stones: {self.stones}"

    def move(self, agent, action):
        assert action < self.stones
        self.stones -= action + 1
        self.agent_selection = other = "b" if agent == "a" else "a"
        self.offer()
        if not self.stones and self.together:
            self.end(a=int(action), b=int(action))
        elif not self.stones:
            self.end(**{agent: 1, other: -1})


def perfect_nim(stones):
    return max(0, stones % 4 - 1)


def take_one(stones):
    return 0


class Guess(Turns):
    """The first seat picks a side in secret, or has it dealt, and the second guesses it."""

    def __init__(self, dealt=False):
        self.dealt = dealt

    def begin(self):
        self.side, self.said = self.random.integers(2) if self.dealt else 0, 0

    def observe(self, agent):
        return np.float32([self.side if agent == "a" else self.said * self.dealt])

    def move(self, agent, action):
        if agent == "a":
            self.said, self.agent_selection = action, "b"
            self.side = self.side if self.dealt else action
        else:
            self.end(a=-(gain := 1 if action == self.side else -1), b=gain)


class Marathon(Turns):
    """The seats name `length` bits, and the first seat wins if their sum is odd.

    If `is_secret`, nobody is shown the last bit but one.
    """

    def __init__(self, length=500, is_secret=False, truncates=False):
        self.length, self.is_secret, self.truncates = length, is_secret, truncates

    def begin(self):
        self.bits = []

    def observe(self, agent):
        is_hidden = self.is_secret and len(self.bits) == self.length - 1
        return np.float32([0] if is_hidden else self.bits[-1:] or [0])

    def move(self, agent, action):
        self.bits.append(action)
        self.agent_selection = "b" if agent == "a" else "a"
        if len(self.bits) == self.length and self.truncates:
            self.truncations = dict.fromkeys(self.agents, True)
        elif len(self.bits) == self.length:
            self.end(a=(gain := 2 * (sum(self.bits) % 2) - 1), b=-gain)


class Pennies(ParallelEnv):
    """Matching pennies, in which a match of heads pays double. Both seats also get `bonus`."""

    possible_agents = ("even", "odd")
    metadata = {"name": "pennies"}  # noqa: RUF012

    def __init__(self, bonus=0, wins_only=False):
        self.bonus, self.wins_only = bonus, wins_only

    def observation_space(self, agent):
        return spaces.Discrete(2)

    action_space = observation_space

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return {"even": 0, "odd": 1}, {agent: {} for agent in self.agents}

    def step(self, actions):
        gain = 2 - actions["even"] if actions["even"] == actions["odd"] else -1
        ended, self.agents = dict.fromkeys(self.agents, True), []
        gains = {"even": gain, "odd": -gain}
        rewards = {
            agent: self.bonus + (x > 0 if self.wins_only else x) for agent, x in gains.items()
        }
        return {"even": 0, "odd": 1}, rewards, ended, {}, {}
