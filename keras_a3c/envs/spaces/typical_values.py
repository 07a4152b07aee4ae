"""Estimates a robust centre and scale for each element of an observation.

They are the mean and the standard deviation of the values that are not outliers. Well-behaved data
is therefore simply standardised, while a sentinel for "no reading" or a diverging value is left
out. The arithmetic is float64 and has no epsilon, so that neither the seconds of a timestamp nor
values in a tiny unit are lost.
"""

from collections.abc import Mapping
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

# A sample holds about `_SAMPLE_BUDGET` numbers, within these limits on its number of observations.
_SAMPLE_BUDGET, _MIN_ROWS, _MAX_ROWS = 2**19, 256, 4096
# A value is an outlier if its distance from the median is more than this factor times the usual
# distance. For normal data that is 13 standard deviations.
_OUTLIER_FACTOR = 8.0
# The usual distance is the larger of two quantiles: of all distances, and of those that are not 0.
# Without the second, a rare flag, which is nearly always at its median, would be an outlier.
_DISTANCE_QUANTILE, _NONZERO_DISTANCE_QUANTILE = 0.9, 0.8
# A sentinel may be too frequent for that rule, so it is applied again to the distinct values, where
# the sentinel counts once. Real data can repeat a value too, as at a sensor's limit, so the factor
# is larger.
_DISTINCT_OUTLIER_FACTOR = 20.0
# A standard deviation of at most this many units in the last place is a constant's rounding error.
_ROUNDING_ULPS = 2


class Typical(NamedTuple):
    """Robust statistics, as arrays with one value for each element of the observation."""

    centre: np.ndarray
    scale: np.ndarray  # 0 for an element that has never varied, except by rounding
    low: np.ndarray  # the minimum of all values, outliers included
    high: np.ndarray
    extreme_distance: np.ndarray  # the outliers' median distance from the centre, or 0 if none


class ValueSample:
    """A reservoir sample: a uniform random sample of all the observations that were added.

    Attributes:
        count: how many observations were added.
    """

    def __init__(self, size: int) -> None:
        """Starts empty. `size` is the number of elements in an observation."""
        capacity = min(max(_SAMPLE_BUDGET // size, _MIN_ROWS), _MAX_ROWS)
        self._rows = np.zeros((capacity, size))
        self._low, self._high = np.full(size, np.inf), np.full(size, -np.inf)
        self._dtype = np.dtype(np.float64)  # the precision to which the values were rounded
        self.count = 0

    def add(self, observations: np.ndarray) -> None:
        """Adds any number of observations, stacked along any leading axes."""
        capacity, size = self._rows.shape
        if not len(rows := observations.reshape(-1, size)):
            return
        self._low = np.minimum(self._low, rows.min(axis=0))
        self._high = np.maximum(self._high, rows.max(axis=0))
        self._dtype = rows.dtype if rows.dtype.kind == "f" else self._dtype
        indices = np.arange(self.count, self.count + len(rows))
        random = np.random.default_rng(self.count)  # a restored sample draws the same numbers
        slots = np.where(indices < capacity, indices, random.integers(indices + 1))
        self._rows[slots[slots < capacity]] = rows[slots < capacity]
        self.count += len(rows)

    def arrays(self) -> dict[str, np.ndarray]:
        """Returns a copy of the sample's state, for a checkpoint."""
        return {
            "rows": self._rows[: self.count].copy(),
            "range": np.stack([self._low, self._high]),
            "count": np.array(self.count),
        }

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Loads the state that `arrays` returned."""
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
        """Returns the robust statistics of the observations so far."""
        # The minimum and maximum are included, so that an event too rare for the sample counts.
        values = np.sort(np.vstack([self._rows[: self.count], self._low, self._high]).T)
        with_outliers = values.copy()
        values[_is_outlier(values, values, _OUTLIER_FACTOR)] = np.nan
        distinct = np.where(np.diff(values, prepend=np.nan) == 0, np.nan, values)
        values[_is_outlier(values, distinct, _DISTINCT_OUTLIER_FACTOR)] = np.nan
        # The median is one of the values, so subtracting it gives a constant a deviation of 0.
        median = _quantile(values, 0.5)
        centre = median[:, 0] + np.nanmean(values - median, axis=1)
        scale = np.nanstd(values - median, axis=1)
        ulp = np.spacing(abs(centre).astype(self._dtype))
        scale[(scale <= _ROUNDING_ULPS * ulp) & (ulp < 1)] = 0  # a step of 1 may be a real change
        outlier_distances = np.where(
            np.isnan(values), np.abs(with_outliers - centre[:, None]), np.nan
        )
        extreme_distance = np.nan_to_num(_quantile(outlier_distances, 0.5)[:, 0])
        return Typical(centre, scale, self._low, self._high, extreme_distance)


def _is_outlier(values: np.ndarray, reference: np.ndarray, factor: float) -> np.ndarray:
    """Returns which `values` are outliers, judged by the median and the spread of `reference`.

    Both arrays are `[elements, samples]`, with NaN for a sample that is left out.
    """
    median = _quantile(reference, 0.5)
    distances = np.abs(reference - median)
    nonzero = _quantile(np.where(distances == 0, np.nan, distances), _NONZERO_DISTANCE_QUANTILE)
    usual_distance = np.maximum(_quantile(distances, _DISTANCE_QUANTILE), nonzero)
    return np.asarray(np.abs(values - median) > factor * usual_distance)


def _quantile(values: np.ndarray, fraction: float) -> np.ndarray:
    """Equals `np.nanquantile(method="lower")` by row, but without its Python loop over the rows."""
    last = np.maximum(np.count_nonzero(~np.isnan(values), axis=1, keepdims=True) - 1, 0)
    return np.take_along_axis(np.sort(values), (fraction * last).astype(int), axis=1)
