"""Rates a policy on the episodes that it played during a run, and compares ratings.

`target` is `stop_at_score`.
"""

import math
from typing import NamedTuple

from keras_a3c.envs.batch import Episode
from keras_a3c.evaluation.scores import Evaluation, collect, score_lower_bound
from keras_a3c.storage.checkpoint import Rating


class Rated(NamedTuple):
    """What the evaluator sends."""

    evaluation: Evaluation
    rating: Rating
    cpu_seconds: float
    partial: bool = False  # some of the fixed episodes are yet to be played


def rate(fixed: list[Episode], fresh: list[Episode], cpu_seconds: float) -> Rated:
    """Rates a policy on all that it played: the run's fixed episodes, and any fresh ones."""
    after_fixed = [episode._replace(number=len(fixed) + episode.number) for episode in fresh]
    evaluation, confirmed = collect(fixed + after_fixed), None
    if fresh:
        confirmed = min(score_lower_bound(collect(episodes)) for episodes in (fixed, fresh))
    rating = Rating(evaluation.mean, score_lower_bound(evaluation), confirmed)
    return Rated(evaluation, rating, cpu_seconds)


def screening_episodes(episodes: int) -> int:
    """How many to play before asking whether the rest can matter."""
    return max(3, math.ceil(episodes / 3)) if episodes >= 6 else episodes


def may_reach(screened: Evaluation, bar: float) -> bool:
    """False once a few episodes are below the bar by more than their standard error."""
    return 2 * screened.mean - score_lower_bound(screened) >= bar


def awaits_confirmation(rating: Rating, target: float | None) -> bool:
    """Whether a policy has reached the target on the fixed episodes, and played no others."""
    return target is not None and rating.confirmed is None and rating.lower_bound >= target


def solves(rating: Rating | None, target: float | None) -> bool:
    """Whether a policy has been confirmed to reach the target."""
    if rating is None or rating.confirmed is None or target is None:
        return False
    return rating.confirmed >= target


def improves(rating: Rating, best: Rating | None, target: float | None) -> bool:
    """A policy that solves the task beats one that does not. Of two equals, the later wins."""
    if best is None:
        return True
    return (solves(rating, target), rating.lower_bound) >= (solves(best, target), best.lower_bound)
