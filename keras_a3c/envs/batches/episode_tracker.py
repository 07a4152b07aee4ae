"""The bookkeeping that every kind of batch shares: seeds, episode numbers, scores and lengths.

A batch has one or more *copies* of an environment, and each copy plays one episode at a time. A
*row* is one agent of one copy: agent `a` of copy `c` has the row `c * agents + a`.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from keras_a3c.envs.info import lives_in, mean_numbers, numbers_in
from keras_a3c.envs.spaces.leaves import Arrays
from keras_a3c.envs.spaces.team import Roles


class Episode(NamedTuple):
    """A finished episode. For a team, `score` and `info` are means over the agents that played."""

    number: int  # episodes are counted from 0, in the order in which the batch began them
    score: float  # the sum of the environment's own rewards, unclipped and unscaled
    length: int
    truncated: bool  # whether it ended at a time limit
    info: dict[str, float]  # the numbers in its last `info`
    seed: int | None = None  # what `reset` was given. Only evaluation fills this in
    cut: bool = False  # whether evaluation ended it, because it had no limit and might be endless
    # Only evaluation fills these in, on request: of some numbers in `info`, the mean over steps and
    # the sum for each agent, and every step as columns by name.
    step_means: Mapping[str, float] = {}
    sums: Mapping[str, float] = {}
    steps: Mapping[str, np.ndarray] = {}
    returns: tuple[float | None, ...] = ()  # by seat, if there are several. None for an absent one
    infos: tuple[dict[str, float], ...] = ()  # likewise, the numbers in each seat's last `info`
    seat: int | None = None  # against an opponent: the policy's seat, whose return is the score
    roles: Roles = Roles()  # of the seats. Only evaluation fills this in
    last_reward: float = 0.0  # the part of `score` that its last step paid
    # Only evaluation on a single copy fills these in: a hash of the first observation, and how many
    # episodes the copy had played before. They show where recorded data repeats.
    opening: int | None = None
    position: int | None = None
    agent_steps: int = 0  # how many actions its agents took in all. Only evaluation fills this in

    def for_seat(self, seat: int) -> "Episode":
        """Returns the episode as one side saw it. Several roles each count as one seat."""
        sides = self.by_role() if len(self.roles.names) > 1 else self
        score = sides.returns[seat]
        assert score is not None
        return sides._replace(score=score, info=sides.infos[seat], seat=seat)

    def by_role(self) -> "Episode":
        """Returns the episode with a seat for each role, which has the means of its agents."""
        seats = {name: list[int]() for name in self.roles.names}
        for seat, name in enumerate(self.roles.of_agents if self.returns else ()):
            seats[name] += [seat] * (self.returns[seat] is not None)
        returns, infos = list[float | None](), []
        for own in seats.values():
            total = math.fsum(self.returns[seat] or 0.0 for seat in own)
            returns.append(total / len(own) if own else None)
            infos.append(mean_numbers(self.infos[seat] for seat in own))
        roles = self.roles._replace(of_agents=self.roles.names)
        return self._replace(returns=tuple(returns), infos=tuple(infos), roles=roles)


class Step(NamedTuple):
    """The result of one step of a batch. The arrays are `[B]`, with one value for each row."""

    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray  # never true where `terminated` is
    life_lost: np.ndarray
    # `[B, ...]`: the last observation of each terminated or truncated row, from before its reset.
    # Other rows hold some valid observation. If a terminated row's is absent or unusable, the one
    # that the row last acted on stands in. It is None if no row ended, and may always be None in a
    # batch that is not endless.
    final_observations: Arrays | None
    episodes: list[Episode]  # those that ended in this step
    infos: dict[int, dict[Any, Any]]  # the `info` by row. Empty ones are left out


class OpenEpisode(NamedTuple):
    """An episode that is under way."""

    number: int
    first_step: int  # how many steps the tracker had counted when the episode began
    step_cap: float  # the length at which it is truncated
    live_rows: list[int]  # the rows that play or wait, in the order in which they joined
    last_infos: dict[int, Any]  # has a key for every row that has taken part


class EpisodeTracker:
    """Tracks which episode each row is in, and what the row has earned there.

    A batch calls `begin_episode` when it resets a copy, and `join` for each agent that appears.
    For each step it calls `begin_step`, fills in `rewards`, `terminated`, `truncated` and `infos`
    for the live rows, and calls `end_step`. A row is live from when it joins until it is
    terminated or truncated, and an episode is over when none of its rows is live.

    To let a live row wait, a batch sets its `playing` to False, and later back to True. The row
    keeps its episode and its return meanwhile, and a step may pay, terminate or truncate it.

    Attributes:
        seeds: one for each episode, in the order in which episodes begin.
        endless: whether unseeded episodes follow the seeded ones.
        first: `[B]`, whether the row has just joined an episode.
        playing: `[B]`, whether the row acts in the next step.
        episode_numbers: `[B]`, the episode that each live row is in.
        returns: `[B]`, the sum of each row's rewards in its episode.
        open_episodes: by copy, the oldest first.
        ended_rows: the rows that the latest step terminated or truncated.
        ended_copies: the copies whose episodes the latest step finished.
    """

    def __init__(
        self, copies: int, agents: int, seeds: Sequence[int], *, endless: bool, step_cap: float
    ) -> None:
        """Starts with no episode under way. Episodes are truncated at a length of `step_cap`."""
        self.seeds, self.endless, self._step_cap = seeds, endless, step_cap
        self._agents, self._rows = agents, copies * agents
        self.first, self.playing = np.zeros((2, self._rows), bool)
        self.episode_numbers, self.returns = np.zeros(self._rows, int), np.zeros(self._rows)
        self.open_episodes: dict[int, OpenEpisode] = {}
        self._lives: dict[int, int] = {}  # by row, for the rows whose lives are counted
        self._episodes_begun = self._steps = 0
        self._stagger_above = math.inf
        self._next_caps: dict[int, int] = {}  # by copy, for the episodes that are to be cut short
        self._find_capped: Any = itertools.takewhile  # with one cap, the oldest reach it first

    def stagger_copies(self, longer_than: int) -> None:
        """Spreads the copies over their episodes, once most of them have ended in the same step.

        Copies whose episodes have a fixed length would otherwise keep in step for good, and a batch
        would show only one phase of the task. Each has its next episode truncated at a different
        length. Those episodes are not reported.
        """
        self._stagger_above, self._find_capped = longer_than, filter

    def has_episodes_left(self) -> bool:
        return self.endless or self._episodes_begun < len(self.seeds)

    def next_seed(self) -> int | None:
        """Returns the seed of the next episode to begin, or None once the seeds are used up."""
        return self.seeds[self._episodes_begun] if self._episodes_begun < len(self.seeds) else None

    def begin_episode(self, copy: int) -> None:
        cap = self._next_caps.pop(copy, self._step_cap)
        self.open_episodes[copy] = OpenEpisode(self._episodes_begun, self._steps, cap, [], {})
        self._episodes_begun += 1

    def join(self, row: int, info: Mapping[Any, Any] | None = None) -> None:
        """Lets a row play in its copy's episode. A row that joins it again keeps its return.

        Given the `info` of the reset, the tracker reports each fall in the row's `info["lives"]`.
        """
        episode = self.open_episodes[row // self._agents]
        if row not in episode.last_infos:
            episode.last_infos[row], self.returns[row] = {}, 0.0
        episode.live_rows.append(row)
        self.first[row] = self.playing[row] = True
        self.episode_numbers[row] = episode.number
        if info is not None:
            self._lives[row] = lives_in(info)

    def is_at_step_cap(self, episode: OpenEpisode) -> bool:
        """Whether the current step is the last that an episode may have."""
        return self._steps - episode.first_step >= episode.step_cap

    def begin_step(self) -> None:
        """Makes new arrays for a step, because callers keep those of earlier steps."""
        self._steps += 1
        self.first, self.playing = np.zeros(self._rows, bool), self.playing.copy()
        self.terminated, self.truncated = np.zeros(self._rows, bool), np.zeros(self._rows, bool)
        self.rewards = np.zeros(self._rows)  # float64, so that scores are not rounded
        self.infos: dict[int, dict[Any, Any]] = {}

    def end_step(self) -> Step:
        """Records the step that was filled in, and returns it without final observations."""
        terminated, truncated, episodes = self.terminated, self.truncated, []
        self.returns += self.rewards
        for episode in self._find_capped(self.is_at_step_cap, self.open_episodes.values()):
            truncated[episode.live_rows] = True
        self.ended_rows: list[int] = (terminated | truncated).nonzero()[0].tolist()
        self.ended_copies: list[int] = []
        for row in self.ended_rows:
            episode = self.open_episodes[copy := row // self._agents]
            episode.live_rows.remove(row)
            episode.last_infos[row] = self.infos.get(row, {})
            self.playing[row], truncated[row] = False, not terminated[row]
            if not episode.live_rows:
                self.ended_copies.append(copy)
                del self.open_episodes[copy]
                if episode.step_cap == self._step_cap or not self.is_at_step_cap(episode):
                    episodes.append(self._summarize(episode))
        if len(episodes) > max(1, self._rows / self._agents / 2):
            self._plan_stagger(min(each.length for each in episodes))
        life_lost = np.zeros(self._rows, bool)
        for row in self.infos.keys() & self._lives.keys():
            if (lives := lives_in(self.infos[row])) < self._lives[row]:
                life_lost[row] = True
            self._lives[row] = lives
        infos = {row: info for row, info in self.infos.items() if info}
        rewards = self.rewards.astype(np.float32)
        return Step(rewards, terminated, truncated, life_lost, None, episodes, infos)

    def _plan_stagger(self, length: int) -> None:
        if length > self._stagger_above:
            self._stagger_above, copies = math.inf, self.ended_copies
            for place, copy in enumerate(copies[1:], start=1):
                self._next_caps[copy] = max(1, length * place // len(copies))

    def _summarize(self, episode: OpenEpisode) -> Episode:
        rows, length = episode.last_infos, self._steps - episode.first_step
        if self._agents == 1:  # averaging one row would slow down a large batch of short episodes
            [(row, info)] = rows.items()
            score, truncated = self.returns.item(row), self.truncated.item(row)
            fields = episode.number, score, length, truncated, numbers_in(info)
            return Episode(*fields, last_reward=self.rewards.item(row))
        first_row = min(rows) // self._agents * self._agents
        seats = range(first_row, first_row + self._agents)
        infos = tuple(numbers_in(rows.get(row, {})) for row in seats)
        returns = tuple(self.returns.item(row) if row in rows else None for row in seats)
        score, truncated = (
            math.fsum(filter(None, returns)) / len(rows),
            bool(self.truncated[list(rows)].any()),
        )
        episode_fields = episode.number, score, length, truncated, mean_numbers(infos)
        last_reward = float(self.rewards[list(rows)].mean())
        return Episode(*episode_fields, returns=returns, infos=infos, last_reward=last_reward)
