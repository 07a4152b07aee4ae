"""Compares a log with the environment that it is meant to be from.

A log in other units, or with its rows out of step, is still easy to fit. Only the environment shows
that something is wrong: by its own first observations, and by what the clone scores in it.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from keras_a3c.algorithms.steps import Steps
from keras_a3c.console import figure
from keras_a3c.datasets.columns import columns_of
from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.leaves import Leaf
from keras_a3c.envs.spaces.typical_values import Typical
from keras_a3c.estimates import Estimate, p_value_of_difference

_MAX_COLUMNS_NAMED = 8
_SLACK = 0.05  # a number is outside a range once it is past it by this share of the range's width
_P_BY_CHANCE = 1e-4  # for each of many columns
_MIN_STARTS = 5
_SHIFTED_SHARE = 0.15  # of the first observations on each side lie outside the other side's range
# First observations are on another scale if they spread this many times as widely, or as narrowly.
# A controlled plant keeps to a narrow range, so that takes more to show.
_WIDER, _NARROWER = 2.5, 8.0
_FAR_BELOW = 1 / 3  # of the way from random play's score to the log's
_P_FAR_BELOW = 0.01


def range_warning(
    log: Steps, spaces: EnvSpaces, readings: Mapping[str, Typical], starts: Mapping[str, np.ndarray]
) -> str | None:
    """Names the log's columns whose range does not fit the environment's.

    Later observations depend on the policy, so only those that begin episodes are compared.

    Args:
        readings: the ranges of random play.
        starts: by leaf, the observations that began the episodes of random play.
    """
    begins = log.first & ~log.after_gap
    logged, logged_starts = (
        spaces.chosen_values(log.observations, x, readings) for x in (np.ones_like(begins), begins)
    )
    faults = []
    for leaf in (
        x for x in spaces.read_leaves if x.name in readings and x.name in starts and not x.is_image
    ):
        values, own_starts, env_starts = (
            each[leaf.name].reshape(-1, leaf.size).T for each in (logged, logged_starts, starts)
        )
        for index, name in enumerate(columns_of(leaf) if values.size else ()):
            fault = _outside_space(values[index], leaf, index, readings[leaf.name])
            fault = fault or _other_starts(values[index], own_starts[index], env_starts[index])
            faults += [f"{name} {fault}"] if fault else []
    if not faults:
        return None
    more = f"; and {len(faults) - _MAX_COLUMNS_NAMED:,} more" * (len(faults) > _MAX_COLUMNS_NAMED)
    return (
        "The log may have other units, another zero or another order of columns than the "
        f"environment: {'; '.join(faults[:_MAX_COLUMNS_NAMED])}{more}."
    )


def clone_warning(log: Steps, clone: Sequence[Episode], random: Sequence[Episode]) -> str | None:
    """Says so if the clone's episodes are much nearer to random play's than to the log's."""
    if not len(logged := _comparable_scores(log, clone)):
        return None
    scores, mean = [each.score for each in clone], float(logged.mean())
    lead = mean - np.mean([each.score for each in random]) if random else abs(mean)
    is_far = lead > 0 and Estimate.of_mean(scores).upper_bound < mean - (1 - _FAR_BELOW) * lead
    if not is_far or p_value_of_difference(scores, logged) >= _P_FAR_BELOW:
        return None
    return (
        f"The clone scores {figure(float(np.mean(scores)))}, far below the log's own episodes, "
        f"which score {figure(mean)}. Usually each action then stands beside the observation that "
        "followed it, and not the one that it was chosen for. Or the log has other units, is too "
        "short, or lacks something that its controller knew."
    )


def _comparable_scores(log: Steps, clone: Sequence[Episode]) -> np.ndarray:
    """Returns the scores of the log's episodes that have no gap, if it has rewards.

    Where both sides' episodes are only cut off, the log's are scaled to the clone's length.
    """
    if "rewards" not in log:
        return np.zeros(0)
    firsts = np.flatnonzero(log.first)
    scores, lengths = np.add.reduceat(log.rewards, firsts), np.diff(firsts, append=len(log.first))
    if not log.terminated.any() and all(each.truncated for each in clone):
        return np.asarray(scores / lengths * np.mean([each.length for each in clone]))
    after_gap = log.after_gap[firsts]
    return np.asarray(scores[~after_gap & ~np.append(after_gap[1:], False)])


def _outside_space(values: np.ndarray, leaf: Leaf, index: int, seen: Typical) -> str | None:
    """An environment that leaves its own bounds is no measure for a log."""
    low, high = float(leaf.space.low.flat[index]), float(leaf.space.high.flat[index])
    width = high - low if math.isfinite(high - low) else np.ptp(values.astype(float))
    bounds = np.array([low - _SLACK * width, high + _SLACK * width])
    in_play = np.array([seen.low[index], seen.high[index]])
    if _share_outside(values, bounds, 0) and not _share_outside(in_play, bounds, 0):
        return f"is {_range(values)} in the log, but its space is {low:.4g} to {high:.4g}"
    return None


def _other_starts(values: np.ndarray, own: np.ndarray, of_env: np.ndarray) -> str | None:
    """Takes a column of the log, its first observations, and those of the environment."""
    if not (len(own) and len(of_env)):
        return None
    values, own, of_env = (each.astype(float) for each in (values, own, of_env))
    slack = _SLACK * np.ptp(values) + 1e-4 * np.abs(values).max()
    never_logged = _share_outside(of_env, values, slack)
    if len(of_env) < _MIN_STARTS or len(own) < _MIN_STARTS:
        differs = never_logged == 1 and (len(of_env) >= _MIN_STARTS or len(own) >= 4 * _MIN_STARTS)
        differs = differs and np.ptp(values) > 0
    elif not _have_other_distributions(own, of_env):
        differs = False
    elif not np.ptp(of_env):  # a plant's log may well begin in other states than a reset does
        differs = never_logged == 1 or (not np.ptp(own) and _share_outside(own, of_env, slack) == 1)
    else:
        is_shifted = min(never_logged, _share_outside(own, of_env, slack)) > _SHIFTED_SHARE
        ratio = own.std() / of_env.std()
        differs = is_shifted or ratio > _WIDER or values.std() < of_env.std() / _NARROWER
    if not differs:
        return None
    return (
        f"begins episodes at {_range(own)} in the log, but at {_range(of_env)} in the environment"
    )


def _have_other_distributions(first: np.ndarray, second: np.ndarray) -> bool:
    """The Kolmogorov-Smirnov test of two samples, with its asymptotic critical value."""
    points = np.concatenate([first, second])
    below = [np.searchsorted(np.sort(x), points, side="right") / len(x) for x in (first, second)]
    critical = math.sqrt(math.log(2 / _P_BY_CHANCE) / 2 * (1 / len(first) + 1 / len(second)))
    return bool(np.abs(below[0] - below[1]).max() > critical)


def _share_outside(values: np.ndarray, others: np.ndarray, slack: float) -> float:
    return float(np.mean((values < others.min() - slack) | (values > others.max() + slack)))


def _range(values: np.ndarray) -> str:
    low, high = f"{values.min():.4g}", f"{values.max():.4g}"
    return low if low == high else f"{low} to {high}"
