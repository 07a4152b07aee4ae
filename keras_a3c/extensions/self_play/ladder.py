"""Rates the policies of a game's run by matches against its earlier ones.

A policy's rival is a policy that had at most `RIVAL_STEPS` of its steps. Its rating is the rival's,
plus the Elo difference that their match shows. The run's first weights have a rating of 0.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.estimates import Estimate

RIVAL_STEPS = 0.6
_GROWTH_BETWEEN_MEMBERS = 1.15  # in steps. It keeps the ladder to a few policies
_LATEST_MATCHES = 3  # whose points the verdict reports


def points_of(games: Sequence[Episode]) -> Estimate:
    """Estimates the share of the points that a policy takes, where 0.5 is an even match.

    In a game that is only won, drawn or lost, a win is 1 and a draw 0.5. In another, a game counts
    by the policy's lead over the other seats, as a share of the usual lead in a decided game.

    Args:
        games: in groups with one seed, in each of which the policy takes every seat once.
    """
    returns = np.array([game.returns for game in games], float)  # an absent seat is NaN
    seats, means = returns.shape[1], np.nanmean(returns, axis=1)
    leads = np.array([game.score for game in games]) - means
    if (decided := np.nanmax(returns, axis=1) > np.nanmin(returns, axis=1)).any():
        leads /= np.nanmax(np.abs(returns - means[:, None]), axis=1)[decided].mean()
    return Estimate.of_mean(0.5 + leads.reshape(-1, seats).mean(axis=1) / 2)


def elo_difference(points: Estimate) -> float:
    """A match that was all won counts as if half of one group of its games had been lost."""
    margin = 0.5 / (points.degrees_of_freedom + 2)
    share = min(max(points.value, margin), 1 - margin)
    return 400 * math.log10(share / (1 - share))


class Member(NamedTuple):
    """An earlier policy."""

    step: int
    rating: float
    vector: np.ndarray  # its weights


class Rating(NamedTuple):
    """The result of a policy's match against its rival."""

    elo: float
    points: Estimate

    @classmethod
    def of(cls, rival: Member, games: Sequence[Episode]) -> Self:
        points = points_of(games)
        return cls(rival.rating + elo_difference(points), points)


class EloLadder:
    """The earlier policies that may still be rivals, and the latest ratings.

    Attributes:
        seats: how many the game has.
        members: the oldest first. There are none before the run has its first weights.
    """

    def __init__(self, seats: int, stored: dict[str, Any] | None = None) -> None:
        """Takes what `to_json` returned. The members' weights are stored apart from that."""
        self.seats = seats
        self.members: list[Member] = []
        latest = stored["latest"] if stored else []
        self._latest = [Rating(elo, Estimate(*points)) for elo, points in latest]

    @property
    def rating(self) -> float | None:
        """That of the policy which was rated last."""
        return self._latest[-1].elo if self._latest else None

    @property
    def points(self) -> Estimate | None:
        """The share of the points that the latest policies took from their rivals."""
        if not self._latest:
            return None
        values, errors, degrees = np.array([each.points for each in self._latest]).T
        return Estimate(values.mean(), np.linalg.norm(errors) / len(errors), degrees.sum())

    def rival_at(self, step: int) -> Member:
        old_enough = [each for each in self.members if each.step <= RIVAL_STEPS * step]
        return old_enough[-1] if old_enough else self.members[0]

    def add(self, step: int, vector: np.ndarray, rating: Rating) -> None:
        """Takes in a policy that has been rated, and drops those that no later one will meet."""
        if self._latest and rating is self._latest[-1]:  # a run's last policy may be logged twice
            return
        rival, newest = self.rival_at(step), self.members[-1]
        # A ladder that began when its run resumed has no rival that is old enough, at first.
        earlier = self._latest if rival.step <= RIVAL_STEPS * step else []
        self._latest = [*earlier, rating][-_LATEST_MATCHES:]
        self.members = [each for each in self.members if each.step >= rival.step]
        if step > _GROWTH_BETWEEN_MEMBERS * newest.step:
            self.members.append(Member(step, rating.elo, vector))

    def to_json(self) -> dict[str, Any] | None:
        members = [[each.step, each.rating] for each in self.members]
        latest = [[elo, list(map(float, points))] for elo, points in self._latest]
        return {"members": members, "latest": latest} if members else None
