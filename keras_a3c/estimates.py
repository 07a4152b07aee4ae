"""Means with their standard errors, confidence intervals and t-tests.

SciPy is imported on first use, because `--help` and `check` do not need it.
"""

import importlib
import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

# Numbers that differ by less than this share of their size count as equal.
_RELATIVE_TOLERANCE = 1e-12
_SIGN_FLIPS = 2000


class Estimate(NamedTuple):
    """A value estimated from noisy data, whose error follows Student's t distribution."""

    value: float
    standard_error: float
    degrees_of_freedom: float

    @classmethod
    def of_mean(cls, sample: ArrayLike) -> Self:
        """Estimates the mean of the distribution that one or more values were drawn from."""
        values = np.asarray(sample, np.float64)
        if np.ptp(values) <= _RELATIVE_TOLERANCE * abs(values[0]):
            return cls(float(values[0]), 0.0, len(values) - 1)
        error = float(np.std(values, ddof=1)) / math.sqrt(len(values))
        return cls(float(np.mean(values)), error, len(values) - 1)

    @property
    def lower_bound(self) -> float:
        """The value minus one standard error.

        A single high outlier, such as a lucky episode, adds about the same amount to a mean and to
        its standard error, however large the outlier is. So it cannot inflate this bound.
        """
        return self.value - self.standard_error

    @property
    def upper_bound(self) -> float:
        """The value plus one standard error."""
        return self.value + self.standard_error

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% confidence interval, or None if the data has no variance to estimate it from."""
        if not self.standard_error:
            return None
        from scipy.special import stdtrit

        margin = float(stdtrit(self.degrees_of_freedom, 0.975)) * self.standard_error
        return self.value - margin, self.value + margin

    @property
    def p_value(self) -> float:
        """The two-sided p-value of the hypothesis that the true value is 0."""
        if not self.standard_error:
            return 0.0 if self.value and self.degrees_of_freedom else 1.0
        from scipy.special import stdtr

        return 2 * float(stdtr(self.degrees_of_freedom, -abs(self.value) / self.standard_error))


def load_scipy() -> None:
    """Imports SciPy now, so that the first interval or p-value does not have to wait for it."""
    importlib.import_module("scipy.special")


def differences(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """Returns `first - second`, with 0 where they differ only by rounding."""
    rounding_only = np.isclose(first, second, rtol=_RELATIVE_TOLERANCE, atol=0)
    return np.where(rounding_only, 0.0, np.subtract(first, second))


def paired_difference(first: ArrayLike, second: ArrayLike) -> Estimate:
    """Estimates the mean of `first - second`, from two scores on each of the same seeds."""
    return Estimate.of_mean(differences(first, second))


def sign_flip_p_value(differences: np.ndarray) -> float:
    """Returns how often random signs give paired differences a sum as far from 0 as theirs.

    If either side of a pair is as likely to be ahead, this holds for any distribution of scores.
    """
    random, observed = np.random.default_rng(0), abs(differences.sum()) * (1 - _RELATIVE_TOLERANCE)
    draws = max(1, min(_SIGN_FLIPS, 2**20 // len(differences)))
    sums = [
        random.choice([-1.0, 1.0], (draws, len(differences))) @ differences
        for _ in range(0, _SIGN_FLIPS, draws)
    ]
    as_far = np.abs(np.concatenate(sums)) >= observed
    return float((1 + as_far.sum()) / (1 + len(as_far)))


def p_value_of_difference(first: ArrayLike, second: ArrayLike) -> float:
    """Returns the p-value of the hypothesis that two independent samples have equal true means.

    This is the larger of the p-values of Welch's and Student's t-tests. With samples of unequal
    size, either test alone gives too many false positives: Welch's if the values cluster, and
    Student's if the variances differ.
    """
    means = [Estimate.of_mean(first), Estimate.of_mean(second)]
    degrees = np.array([mean.degrees_of_freedom for mean in means])
    if not degrees.all() or math.isclose(means[0].value, means[1].value):
        return 1.0
    if not (squared_errors := np.array([mean.standard_error**2 for mean in means])).any():
        return 0.0
    difference, total, counts = means[0].value - means[1].value, squared_errors.sum(), degrees + 1
    welch_degrees = 1 / np.sum((squared_errors / total) ** 2 / degrees)
    pooled_variance = np.average(squared_errors * counts, weights=degrees)
    welch = Estimate(difference, math.sqrt(total), welch_degrees)
    student = Estimate(difference, math.sqrt(pooled_variance * np.sum(1 / counts)), degrees.sum())
    return max(welch.p_value, student.p_value)
