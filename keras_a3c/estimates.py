"""The mean of a sample, how sure it is, and whether two means differ.

SciPy is imported on first use, because `--help` and `check` have no need of it.
"""

import importlib
import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

_ROUNDING = 1e-12  # numbers that differ by a smaller share of their size count as equal


class Estimate(NamedTuple):
    """A number that was estimated from noisy data, and that follows Student's t distribution."""

    value: float
    standard_error: float
    degrees_of_freedom: float

    @classmethod
    def of_mean(cls, sample: ArrayLike) -> Self:
        """Estimates the mean of the distribution that one or more values were drawn from."""
        values = np.asarray(sample, np.float64)
        if np.ptp(values) <= _ROUNDING * abs(values[0]):
            return cls(float(values[0]), 0.0, len(values) - 1)
        error = float(np.std(values, ddof=1)) / math.sqrt(len(values))
        return cls(float(np.mean(values)), error, len(values) - 1)

    @classmethod
    def of_slope(cls, x: np.ndarray, y: np.ndarray) -> Self:
        """Estimates the slope of the least-squares line through three or more points."""
        if np.ptp(y) <= _ROUNDING * abs(y[0]):
            return cls(0.0, 0.0, len(x) - 2)
        x, y, degrees = x - x.mean(), y - y.mean(), len(x) - 2
        slope = float(x @ y / (x @ x))
        return cls(slope, math.sqrt(np.sum((y - slope * x) ** 2) / degrees / (x @ x)), degrees)

    @property
    def lower_bound(self) -> float:
        """The value less its standard error.

        One lucky episode adds the same amount to a mean and to its standard error, however lucky
        it is. So it cannot raise this figure.
        """
        return self.value - self.standard_error

    @property
    def upper_bound(self) -> float:
        """The value plus its standard error."""
        return self.value + self.standard_error

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% interval. None if the data never varied, since it then cannot show the noise."""
        if not self.standard_error:
            return None
        from scipy.special import stdtrit

        margin = float(stdtrit(self.degrees_of_freedom, 0.975)) * self.standard_error
        return self.value - margin, self.value + margin

    @property
    def p_value(self) -> float:
        """The chance of an estimate so far from 0, on either side, if the true value is 0."""
        if not self.standard_error:
            return 0.0 if self.value and self.degrees_of_freedom else 1.0
        from scipy.special import stdtr

        return 2 * float(stdtr(self.degrees_of_freedom, -abs(self.value) / self.standard_error))


def load_scipy() -> None:
    """Does the import that the first estimate would otherwise have to wait for."""
    importlib.import_module("scipy.special")


def paired_difference(first: ArrayLike, second: ArrayLike) -> Estimate:
    """Estimates how much higher `first` is, from two scores on each of the same seeds."""
    rounding_only = np.isclose(first, second, rtol=_ROUNDING, atol=0)
    return Estimate.of_mean(np.where(rounding_only, 0.0, np.subtract(first, second)))


def p_value_of_difference(first: ArrayLike, second: ArrayLike) -> float:
    """The chance that two independent samples with equal true means differ so much.

    It is the larger of Welch's and Student's p-values. Each alone is too quick where the samples
    are unequal in size: Welch's if the values cluster, and Student's if their spreads differ.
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
