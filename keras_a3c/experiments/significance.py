"""Whether scores from different seeds show a real difference."""

import math
from collections.abc import Sequence

import numpy as np

from keras_a3c.evaluation.student import two_sided_p

FALSE_ALARMS = 0.05  # the most often that any of some equal groups are called different
# Many tasks are solved by some seeds and not by others, and two seeds often agree by chance.
FEWEST_SEEDS = 3
_SHUFFLES = 5000


def differ(a: Sequence[float], b: Sequence[float], groups: int = 2) -> bool:
    """Whether two of `groups` differ in their mean, allowing for every pair that could be tested.

    Welch's test and Student's both have to say so. Each alone is too quick where the seeds are
    unequal in number: Welch's if scores cluster, and Student's if their spreads differ.
    """
    counts = np.array([len(a), len(b)])
    if counts.min() < FEWEST_SEEDS:
        return False
    difference, variances = _rounded(a, b), np.array([np.var(a, ddof=1), np.var(b, ddof=1)])
    if not (parts := variances / counts).any():
        return bool(difference)
    welch_degrees = 1 / np.sum((parts / parts.sum()) ** 2 / (counts - 1))
    pooled = np.average(variances, weights=counts - 1) * np.sum(1 / counts)
    p = max(
        two_sided_p(difference, math.sqrt(parts.sum()), welch_degrees),
        two_sided_p(difference, math.sqrt(pooled), counts.sum() - 2),
    )
    return p < FALSE_ALARMS / math.comb(groups, 2)


def any_differ(groups: Sequence[Sequence[float]]) -> bool:
    """Whether shuffling seeds among the groups seldom spreads their means as widely.

    That holds its rate for any distribution, where `differ`, over many pairs, does not. Two
    groups have too few shuffles for it, and are left to `differ`.
    """
    if len(groups) < 3:
        return True
    scores, counts = np.concatenate(groups), np.array([len(group) for group in groups])
    orders = np.tile(scores - scores.mean(), (_SHUFFLES, 1))
    orders[1:] = np.random.default_rng(0).permuted(orders[1:], axis=1)
    sums = np.add.reduceat(orders, np.cumsum(counts) - counts, axis=1)
    spreads = np.sum(sums**2 / counts, axis=1)
    return bool(np.mean(spreads >= spreads[0] * (1 - 1e-9)) <= FALSE_ALARMS)


def beats(scores: Sequence[float], rival: Sequence[float], contenders: int) -> bool:
    """Whether one of `contenders` beats a rival that ran on the same seeds, by a paired test."""
    gains = np.subtract(scores, rival)
    error = float(np.std(gains, ddof=1)) / math.sqrt(len(gains))
    gain = _rounded(scores, rival)
    return gain > 0 and two_sided_p(gain, error, len(gains) - 1) / 2 < FALSE_ALARMS / contenders


def _rounded(a: Sequence[float], b: Sequence[float]) -> float:
    """The difference of the means, or 0 if that is only rounding."""
    first, second = float(np.mean(a)), float(np.mean(b))
    return 0.0 if math.isclose(first, second) else first - second
