"""Whether scores from different seeds show a real difference."""

import math
from collections.abc import Sequence

import numpy as np

from keras_a3c.estimates import p_value_of_difference, paired_difference

FALSE_ALARMS = 0.05  # the most often that any of some equal groups are called different
# Many tasks are solved by some seeds and not by others, and two seeds often agree by chance.
FEWEST_SEEDS = 3
_SHUFFLES = 5000


def differ(a: Sequence[float], b: Sequence[float], groups: int = 2) -> bool:
    """Whether two of `groups` differ in their mean, allowing for each pair that could be tested."""
    if min(len(a), len(b)) < FEWEST_SEEDS:
        return False
    return p_value_of_difference(a, b) < FALSE_ALARMS / math.comb(groups, 2)


def any_differ(groups: Sequence[Sequence[float]]) -> bool:
    """Whether shuffling the seeds among the groups seldom spreads their means as widely.

    This permutation test keeps its rate of false alarms for any distribution. The t-tests of
    `differ` do not where scores take few values, as when each seed either solves a task or fails.
    """
    from scipy import stats

    centre = np.mean(np.concatenate(groups))

    def spread(*samples: np.ndarray, axis: int) -> np.ndarray:
        return np.sum([np.sum(s, axis) ** 2 / s.shape[axis] for s in samples], axis=0)

    result = stats.permutation_test(
        [np.subtract(group, centre) for group in groups],
        spread,
        vectorized=True,
        n_resamples=_SHUFFLES,
        alternative="greater",
        rng=0,
    )
    # Two groups of three can be split in only ten ways, so even the widest split has a p-value of
    # 0.1. There it has to do, and the t-tests keep the rate.
    is_smallest = sum(map(len, groups)) == 2 * FEWEST_SEEDS
    return bool(result.pvalue <= (2 * FALSE_ALARMS if is_smallest else FALSE_ALARMS))


def beats(scores: Sequence[float], rival: Sequence[float], contenders: int) -> bool:
    """Whether one of `contenders` beats a rival that ran on the same seeds, by a paired test."""
    gain = paired_difference(scores, rival)
    return gain.value > 0 and gain.p_value / 2 < FALSE_ALARMS / contenders
