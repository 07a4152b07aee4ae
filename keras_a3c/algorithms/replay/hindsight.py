"""Hindsight experience replay (Andrychowicz et al. 2017, arXiv 1707.01495).

An episode that missed its goal still shows how to reach the places that it came to. So most windows
that are drawn from replay get a goal that their episode achieved later, which is the paper's
"future" strategy. Their rewards and endings are computed again for that goal. Replay itself keeps
only what really happened.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from keras_a3c.algorithms.replay.memory import Replay
from keras_a3c.algorithms.steps import Steps
from keras_a3c.console import warn
from keras_a3c.envs.goals import GoalJudge, goal_leaves, rewards_agree
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.leaves import REWARD, Arrays

if TYPE_CHECKING:
    from keras_a3c.model.network import ActorCritic

RELABELLED_SHARE = 0.8  # the paper's four new goals for each real one
# Indexing takes a pass over all of replay, so it waits until this share of the steps are new.
_REINDEX_SHARE = 0.02


def with_achieved_goals(
    spaces: EnvSpaces, random: np.random.Generator, observations: Arrays
) -> Arrays:
    """Puts the achieved goal in the desired one's place as often as relabelling does.

    The normalisers have to see such goals. They would blank a number that real goals never vary.
    """
    changed, pairs = dict(observations), goal_leaves(spaces)
    rows = random.random(observations[pairs[0][0].name].shape[:2]) < RELABELLED_SHARE
    for achieved, desired in pairs:
        changed[desired.name] = observations[desired.name].copy()
        changed[desired.name][rows] = observations[achieved.name][rows]
    return changed


class Hindsight:
    """Relabels windows from a replay memory that has the final observation of every episode.

    Attributes:
        reward_spread: half the range of the rewards that relabelling has given. Real episodes may
            have earned nothing yet, so their returns alone cannot tell the rewards' scale.
    """

    def __init__(
        self,
        replay: Replay,
        network: ActorCritic,
        judge: GoalJudge,
        clip_rewards: bool,
        info_names: Sequence[str] = (),
    ) -> None:
        """`info_names` are the numbers of `info` that `judge` needs."""
        self._info_names = info_names
        self._replay, self._judge, self._pairs = replay, judge, goal_leaves(network.spaces)
        self._sees_reward = REWARD in network.extra_inputs
        self._reward_limit = 1 if clip_rewards else math.inf
        self._index: _EpisodeIndex | None = None
        self._lowest_reward, self._highest_reward = math.inf, -math.inf
        self._has_warned = False

    @property
    def reward_spread(self) -> float:
        return max(0.0, self._highest_reward - self._lowest_reward) / 2

    def relabel(self, windows: Steps, start: int, random: np.random.Generator) -> Steps:
        """Gives most windows new goals, with the rewards and endings that go with those.

        Args:
            start: the index of a window's first step that is learned from.
        """
        index = self._current_index()
        sources = self._draw_goal_sources(windows, start, index, random)
        relabelled, observations = sources >= 0, dict(windows.observations)
        for achieved, desired in self._pairs:
            goals = observations[desired.name] = observations[desired.name].copy()
            column = f"observations/{achieved.name}"
            goals[relabelled] = self._replay.column(column, sources[relabelled])

        # A step is judged by the observation that it led to. These are `[T - 1, B]`.
        judged = windows.playing[:-1] & windows.stored[:-1] & windows.stored[1:]
        if not self._sees_reward:
            judged[:start] = False
        changed, real_rewards = judged & relabelled[:-1], windows.rewards[:-1]
        info = {name: windows.info[name] for name in self._info_names}
        raw_rewards, reached = self._judged(observations, info, judged, index)
        rewards = self._clipped(raw_rewards)

        # An ending that the goal did not cause, such as a crash, stays, and so does its penalty.
        ended = judged & windows.terminated[:-1]
        goal_rewards, was_reached = self._judged(windows.observations, info, ended, index)
        goal_rewards = self._clipped(goal_rewards)
        failed = ended & ~(was_reached & (real_rewards >= goal_rewards - _rounding(goal_rewards)))
        penalties = failed * np.minimum(real_rewards - goal_rewards, 0)
        self._warn_of_disagreement(
            windows, np.where(ended, goal_rewards, rewards), judged & (ended | ~changed)
        )
        if changed.any():
            self._lowest_reward = min(self._lowest_reward, float(rewards[changed].min()))
            self._highest_reward = max(self._highest_reward, float(rewards[changed].max()))

        new = windows.select("rewards", "terminated").map(np.copy)
        new.rewards[:-1][changed] = self._clipped(rewards + penalties)[changed]
        new.terminated[:-1][changed] = (reached | failed)[changed]
        if self._sees_reward:
            observations[REWARD.name] = observations[REWARD.name].copy()
            observations[REWARD.name][1:][changed] = (raw_rewards + penalties)[changed]
        return windows.with_columns(observations=observations, **new)

    def _current_index(self) -> _EpisodeIndex:
        replay = self._replay
        if self._index is None or replay.end - self._index.end > _REINDEX_SHARE * len(replay):
            self._index = _EpisodeIndex(replay, clipped=math.isfinite(self._reward_limit))
        return self._index

    def _draw_goal_sources(
        self, windows: Steps, start: int, index: _EpisodeIndex, random: np.random.Generator
    ) -> np.ndarray:
        """Returns `[T, B]`: the step whose achieved goal is the new goal, or -1 to keep the goal.

        The steps of one episode in a window share a goal, which is drawn for the first of them
        that is learned from. The steps before `start` get the goal of the step at `start`.
        """
        sources = index.draw_later_steps(windows.number, random)
        sources[random.random(sources.shape) >= RELABELLED_SHARE] = -1
        times = np.arange(len(sources))[:, None]
        incumbents = np.maximum.accumulate(np.maximum(windows.first * times, start), axis=0)
        return np.take_along_axis(sources, incumbents, axis=0)

    def _judged(
        self, observations: Arrays, info: Arrays, steps: np.ndarray, index: _EpisodeIndex
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the marked steps' goal rewards, and whether they end the episode at the goal."""
        rewards, reached = np.zeros(steps.shape, np.float32), np.zeros_like(steps)
        if steps.any():
            rewards[steps], terminated = self._judge(
                [observations[achieved.name][1:][steps] for achieved, _ in self._pairs],
                [observations[desired.name][:-1][steps] for _, desired in self._pairs],
                {name: column[:-1][steps] for name, column in info.items()},
            )
            inferred = self._clipped(rewards[steps]) >= index.lowest_ending_reward
            reached[steps] = inferred if terminated is None else terminated
        return rewards, reached

    def _clipped(self, rewards: np.ndarray) -> np.ndarray:
        return np.clip(rewards, -self._reward_limit, self._reward_limit)

    def _warn_of_disagreement(self, windows: Steps, computed: np.ndarray, real: np.ndarray) -> None:
        """Warns once if a step marked `real` was not paid what `compute_reward` gives for it.

        The check before the run can miss that, because random play may never reach a goal.
        """
        for _, desired in self._pairs:  # a step that changes the goal may be paid for either one
            goals = windows.observations[desired.name]
            real = real & (goals[1:] == goals[:-1]).reshape(*real.shape, -1).all(axis=2)
        paid, computed = windows.rewards[:-1][real], computed[real]
        wrong = ~rewards_agree(paid, computed, windows.terminated[:-1][real])
        if wrong.any() and not self._has_warned:
            self._has_warned = True
            warn(
                f"A step paid {paid[wrong][0]:g} where compute_reward gives {computed[wrong][0]:g}"
                ", so hindsight learns other rewards than the task's. Make the two agree, or start "
                "again with --nohindsight."
            )


class _EpisodeIndex:
    """What a pass over replay finds out about the steps that it held at that time.

    Attributes:
        end: the number of the first step that the index does not cover.
        lowest_ending_reward: a goal reward of at least this much is taken to end the episode.
    """

    def __init__(self, replay: Replay, *, clipped: bool) -> None:
        self.end, self._oldest = replay.end, replay.end - len(replay)
        episodes = replay.episode_starts()
        self._order = np.argsort(episodes, kind="stable")  # by episode, and then by time
        self._places = np.empty_like(self._order)
        self._places[self._order] = np.arange(len(episodes))
        by_episode = episodes[self._order]
        self._episode_ends = np.searchsorted(by_episode, by_episode, side="right")
        numbers = np.arange(self._oldest, self.end)
        rewards, playing, terminated = (
            replay.column(name, numbers) for name in ("rewards", "playing", "terminated")
        )
        self.lowest_ending_reward = lowest_ending_reward(rewards, playing, terminated, clipped)

    def draw_later_steps(self, numbers: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Draws a later step of the same episode for each step. Gives -1 where it knows of none."""
        places = self._places.take(numbers - self._oldest, mode="clip")
        later = np.where(numbers < self.end, self._episode_ends[places] - places - 1, 0)
        drawn = places + 1 + random.integers(np.maximum(later, 1))
        return np.where(later > 0, self._order.take(drawn, mode="clip") + self._oldest, -1)


def lowest_ending_reward(
    rewards: np.ndarray, playing: np.ndarray, terminated: np.ndarray, clipped: bool = False
) -> float:
    """Infers from real steps how high a reward has to be to mean that the goal ends the episode.

    A terminated step counts as ended by its goal if it paid more than any step that went on. If
    there is none, the goal ends nothing. The exception is a sparse task whose goal has never been
    reached, where reaching it is taken to end the episode until a real step shows otherwise.
    Rewards that are `clipped` cannot show that a task is sparse.
    """
    going_on = rewards[playing & ~terminated]
    if not len(going_on):  # every episode has one step, so every step keeps its ending
        return math.inf
    above = float(going_on.max() + _rounding(going_on.max()))
    if len(at_goal := rewards[terminated & (rewards > above)]):
        return max(above, float(at_goal.min() - _rounding(at_goal.min())))
    return above if going_on.min() == going_on.max() and not clipped else math.inf


def _rounding(rewards: np.ndarray) -> np.ndarray:
    return np.asarray(1e-4 * np.abs(rewards) + 1e-6)
