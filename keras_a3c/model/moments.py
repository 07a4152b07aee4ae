"""The statistics of a trajectory that a runner sends for the trainer's normalisers."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

RETURNS = "returns"  # the key of the discounted return among the observations' moments


class Moments(NamedTuple):
    """The count, the sum and the sum of squares of samples, in float64. Batches can be added."""

    samples: Any
    total: Any
    squares: Any

    @classmethod
    def of(cls, values: np.ndarray, playing: np.ndarray | None = None) -> "Moments":
        """Sums `[T, B, ...]` over time and batch, or only where `playing`."""
        all_playing = playing is None or playing.all()
        rows = values.reshape(-1, *values.shape[2:]) if all_playing else values[playing]
        wide = rows.astype(np.float64)
        return cls(np.float64(len(wide)), wide.sum(axis=0), np.einsum("i...,i...->...", wide, wide))


# Maps a normaliser's name to its `Moments` or, for a `RobustScaler`, to the raw observations.
NormalizerUpdates = Mapping[str, Moments | np.ndarray]


class ReturnTracker:
    """Follows each row's discounted return, from one trajectory to the next."""

    def __init__(self, rows: int) -> None:
        self._return, self._horizon = np.zeros(rows), np.zeros(rows)

    def moments(
        self, rewards: np.ndarray, discounts: np.ndarray, playing: np.ndarray | None = None
    ) -> Moments:
        """Takes `[T, B]`. Returns the moments of G_t = r_t + d_{t-1} G_{t-1}.

        G sums past rewards, where a value sums future ones. A reward at an episode's end is in G
        for one step, but in the values of many steps, so G's variance alone would scale that reward
        up far too much. The variance therefore has a floor, which is the variance that independent
        rewards would give the values: the mean of r_t^2 n_t, with n_t = 1 + d_{t-1}^2 n_{t-1}.
        """
        returns, horizons = np.empty((2, *rewards.shape))
        for t, discount in enumerate(discounts):
            returns[t], horizons[t] = self._return + rewards[t], self._horizon + 1
            self._return, self._horizon = returns[t] * discount, horizons[t] * discount**2
        moments = Moments.of(returns, playing)
        independent = np.sum(np.square(rewards, dtype=np.float64) * horizons)
        floor = moments.total**2 / moments.samples + independent
        return moments._replace(squares=np.maximum(moments.squares, floor))
