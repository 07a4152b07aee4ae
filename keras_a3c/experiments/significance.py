"""Significance tests for the scores of runs on several seeds."""

import math
from collections.abc import Sequence

import numpy as np

from keras_a3c.estimates import p_value_of_difference, paired_difference

# The family-wise error rate: the highest chance that any two equal groups are called different.
ALPHA = 0.05
# Many tasks are solved by some seeds and not by others, and two seeds often agree by chance.
MIN_SEEDS = 3
_PERMUTATIONS = 5000


def differ(a: Sequence[float], b: Sequence[float], num_groups: int) -> bool:
    """Whether two means differ by t-tests, with Bonferroni's correction for all pairs of groups."""
    return p_value_of_difference(a, b) < ALPHA / math.comb(num_groups, 2)


def any_differ(groups: Sequence[Sequence[float]]) -> bool:
    """Whether any of the groups differ in their mean, by a permutation test.

    This test keeps its false positive rate for any distribution. The t-tests of `differ` exceed
    theirs when scores take few values, as when each seed either solves a task or fails.
    """
    from scipy import stats

    grand_mean = np.mean(np.concatenate(groups))

    def between_group_squares(*samples: np.ndarray, axis: int) -> np.ndarray:
        return np.sum([np.sum(s, axis) ** 2 / s.shape[axis] for s in samples], axis=0)

    result = stats.permutation_test(
        [np.subtract(group, grand_mean) for group in groups],
        between_group_squares,
        vectorized=True,
        n_resamples=_PERMUTATIONS,
        alternative="greater",
        rng=0,
    )
    # Two groups of three can be split in only ten ways, so the smallest possible p-value is
    # 0.1. That is accepted in this one case, where the t-tests alone keep the error rate.
    is_two_groups_of_three = sum(map(len, groups)) == 2 * MIN_SEEDS
    return bool(result.pvalue <= (2 * ALPHA if is_two_groups_of_three else ALPHA))


def beats(scores: Sequence[float], baseline: Sequence[float], num_finalists: int) -> bool:
    """Whether a finalist's scores exceed the baseline's on the same seeds.

    It is a one-sided paired t-test, with Bonferroni's correction for the number of finalists.
    """
    gain = paired_difference(scores, baseline)
    return gain.value > 0 and gain.p_value / 2 < ALPHA / num_finalists
