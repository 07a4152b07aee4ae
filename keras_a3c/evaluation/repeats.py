"""Finds where recorded data wraps round, so that a repeated episode is counted once.

An episode is recognised by its first observation, its score and its length. If the policy or the
environment adds noise, the first observation has to do, provided that the scores nearly repeat too.
"""

import collections
import math
from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np

from keras_a3c.envs.batches.episode_tracker import Episode

_P_BY_CHANCE = 1e-4  # episodes repeat only if chance is less likely than this to match them
_LONGEST_PERIOD = 10_000


def period_of(episodes: Sequence[Episode]) -> int | None:
    """Returns after how many episodes one policy's episodes on one copy repeat, if they do."""
    placed = {each.position: each for each in episodes if each.position is not None}
    if period := _period(placed, lambda each: (each.opening, each.score, each.length)):
        return period
    if period := _period(placed, lambda each: each.opening):
        # A first observation may repeat by itself, as the day of the week does.
        gaps = [first.score - later.score for first, later in _pairs(placed, period)]
        if np.mean(np.square(gaps)) < np.var([each.score for each in placed.values()]):
            return period
    return None


def once_each(episodes: Sequence[Episode], period: int | None) -> list[Episode]:
    """Returns the episodes in their order, without those that repeat an earlier one of them."""
    return sorted(episodes, key=lambda each: each.number)[:period]


def count_shared(episodes: Sequence[Episode], others: Sequence[Episode], period: int) -> int:
    """Returns how many of `episodes` are on the same data as one of `others`."""
    places = {each.position % period for each in others if each.position is not None}
    return sum(each.position is not None and each.position % period in places for each in episodes)


def _period(placed: dict[int, Episode], key: Callable[[Episode], Hashable]) -> int | None:
    counts = collections.Counter(map(key, placed.values()))
    for period in range(2, min(max(placed) + 1, _LONGEST_PERIOD)) if len(counts) > 1 else ():
        log_chance = 0.0
        for first, later in _pairs(placed, period):
            if key(first) != key(later):
                break
            log_chance += math.log(counts[key(first)] / len(placed))
        else:
            if log_chance < math.log(_P_BY_CHANCE):
                return period
    return None


def _pairs(placed: dict[int, Episode], period: int) -> Iterator[tuple[Episode, Episode]]:
    """Pairs each episode with the first one that is a multiple of `period` before it, if any."""
    firsts: dict[int, Episode] = {}
    for position, episode in placed.items():
        if (first := firsts.setdefault(position % period, episode)) is not episode:
            yield first, episode
