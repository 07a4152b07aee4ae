"""What a runner tells the trainer's normalisers of a trajectory."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

RETURNS = "returns"  # the key of the discounted return among the observations' moments


class Moments(NamedTuple):
    """Sums over samples, in float64. Those of two batches add up to those of both."""

    samples: Any
    total: Any
    squares: Any

    @classmethod
    def of(cls, values: np.ndarray, playing: np.ndarray | None = None) -> "Moments":
        """Sums `[T, B, ...]` over time and batch, or only where `playing`."""
        every = playing is None or playing.all()
        rows = values.reshape(-1, *values.shape[2:]) if every else values[playing]
        wide = rows.astype(np.float64)
        return cls(np.float64(len(wide)), wide.sum(axis=0), np.einsum("i...,i...->...", wide, wide))


# By normaliser: its `Moments` or, for a `ReadingScaler`, the observations themselves.
Seen = Mapping[str, Moments | np.ndarray]


class ReturnTracker:
    """Follows each row's discounted return, from one trajectory to the next."""

    def __init__(self, rows: int) -> None:
        self._return, self._reach = np.zeros(rows), np.zeros(rows)

    def moments(
        self, rewards: np.ndarray, discounts: np.ndarray, playing: np.ndarray | None = None
    ) -> Moments:
        """Takes `[T, B]`. Returns the moments of G_t = r_t + d_{t-1} G_{t-1}.

        That sum runs the other way from a value's, so it sees a reward at an episode's end for one
        step, where values see it for many. Alone, it would scale such a reward up far too much. So
        the variance is at least what the rewards would give the values if they were independent:
        the mean of r_t^2 n_t, with n_t = 1 + d_{t-1}^2 n_{t-1}.
        """
        returns, reaches = np.empty((2, *rewards.shape))
        for t, discount in enumerate(discounts):
            returns[t], reaches[t] = self._return + rewards[t], self._reach + 1
            self._return, self._reach = returns[t] * discount, reaches[t] * discount**2
        moments = Moments.of(returns, playing)
        independent = np.sum(np.square(rewards, dtype=np.float64) * reaches)
        floor = moments.total**2 / moments.samples + independent
        return moments._replace(squares=np.maximum(moments.squares, floor))
