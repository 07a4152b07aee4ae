"""Finds the centre and the scale of each number in an observation, whatever its units and extremes.

They are the mean and the standard deviation of the values that are not extreme. So tidy readings
are simply standardised, while a "no reading" code or a blow-up is left out. It is all float64 and
has no epsilon, so that a timestamp keeps its seconds and a tiny unit its size.
"""

from collections.abc import Mapping
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

_NUMBERS_KEPT, _FEWEST_ROWS, _MOST_ROWS = 2**19, 256, 4096
# A value is extreme if it is so many times further from the median than most of the others are.
# For normal data that is 13 standard deviations.
_EXTREME = 8.0
# "Most" is this share of all values. Values at the median itself say nothing of the spread, as a
# rare flag is 0 nearly all the time, so it is also the second share of those that are not there.
_MOST, _MOST_OFF_THE_MEDIAN = 0.9, 0.8
# A code that comes too often for that rule is still only one among the distinct values. Real
# readings can repeat one value too, as at a sensor's limit, so this rule is more hesitant.
_EXTREME_AMONG_DISTINCT = 20.0
_ROUNDING_STEPS = 2  # a spread of so few steps of its dtype is a constant's rounding error


class Typical(NamedTuple):
    """Arrays with one value for each number."""

    centre: np.ndarray
    scale: np.ndarray  # 0 for a number that has never varied, but for rounding
    low: np.ndarray  # of all that was seen, extremes included
    high: np.ndarray
    extreme_distance: np.ndarray  # the median one from the centre. 0 if no value was extreme


class ValueSample:
    """A uniform random sample of all the observations that it has been shown (a reservoir).

    Attributes:
        count: how many it has been shown.
    """

    def __init__(self, size: int) -> None:
        """`size` is how many numbers an observation has."""
        capacity = min(max(_NUMBERS_KEPT // size, _FEWEST_ROWS), _MOST_ROWS)
        self._rows = np.zeros((capacity, size))
        self._low, self._high = np.full(size, np.inf), np.full(size, -np.inf)
        self._dtype = np.dtype(np.float64)  # in which the values were rounded
        self.count = 0

    def add(self, observations: np.ndarray) -> None:
        """Takes any number of observations, along any leading axes."""
        capacity, size = self._rows.shape
        rows = observations.reshape(-1, size)
        self._low = np.minimum(self._low, rows.min(axis=0))
        self._high = np.maximum(self._high, rows.max(axis=0))
        self._dtype = rows.dtype if rows.dtype.kind == "f" else self._dtype
        numbers = np.arange(self.count, self.count + len(rows))
        random = np.random.default_rng(self.count)  # so that a restored sample draws the same
        places = np.where(numbers < capacity, numbers, random.integers(numbers + 1))
        self._rows[places[places < capacity]] = rows[places < capacity]
        self.count += len(rows)

    def arrays(self) -> dict[str, np.ndarray]:
        """Returns a copy of all that it holds, for a checkpoint."""
        return {
            "rows": self._rows[: self.count].copy(),
            "range": np.stack([self._low, self._high]),
            "count": np.array(self.count),
        }

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """The inverse of `arrays`."""
        self.count = int(arrays["count"])
        self._rows[: self.count] = arrays["rows"]
        self._low, self._high = arrays["range"]

    def stand_in_for(self, count: int, centre: np.ndarray, scale: np.ndarray) -> None:
        """Fills an empty sample with normal values that have a stored policy's centre and scale."""
        rows = min(count, len(self._rows))
        normal = np.array([NormalDist().inv_cdf((row + 0.5) / rows) for row in range(rows)])
        self.add(centre.ravel() + scale.ravel() * (normal / (normal.std() or 1))[:, None])
        self.count = count

    def typical(self) -> Typical:
        # With the lowest and the highest, an event that is too rare for the sample still counts.
        values = np.sort(np.vstack([self._rows[: self.count], self._low, self._high]).T)
        everything = values.copy()
        values[_is_extreme(values, values, _EXTREME)] = np.nan
        distinct = np.where(np.diff(values, prepend=np.nan) == 0, np.nan, values)
        values[_is_extreme(values, distinct, _EXTREME_AMONG_DISTINCT)] = np.nan
        # Measured from one of the values, a constant's deviation is exactly 0.
        median = _quantile(values, 0.5)
        centre = median[:, 0] + np.nanmean(values - median, axis=1)
        scale, step = (
            np.nanstd(values - median, axis=1),
            np.spacing(abs(centre).astype(self._dtype)),
        )
        scale[(scale <= _ROUNDING_STEPS * step) & (step < 1)] = 0  # whole numbers are not rounded
        extremes = np.where(np.isnan(values), np.abs(everything - centre[:, None]), np.nan)
        extreme_distance = np.nan_to_num(_quantile(extremes, 0.5)[:, 0])
        return Typical(centre, scale, self._low, self._high, extreme_distance)


def _is_extreme(values: np.ndarray, reference: np.ndarray, times: float) -> np.ndarray:
    """Both are `[numbers, samples]`, with NaN for a sample that is left out."""
    median = _quantile(reference, 0.5)
    distances = np.abs(reference - median)
    off_the_median = _quantile(np.where(distances == 0, np.nan, distances), _MOST_OFF_THE_MEDIAN)
    reach = np.maximum(_quantile(distances, _MOST), off_the_median)
    return np.asarray(np.abs(values - median) > times * reach)


def _quantile(values: np.ndarray, share: float) -> np.ndarray:
    """As `np.nanquantile` with the method "lower", which would loop over the rows in Python."""
    last = np.maximum(np.count_nonzero(~np.isnan(values), axis=1, keepdims=True) - 1, 0)
    return np.take_along_axis(np.sort(values), (share * last).astype(int), axis=1)
