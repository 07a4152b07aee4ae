"""What a runner tells the trainer's normalisers of a trajectory."""

from typing import Any, NamedTuple

import numpy as np

RETURNS = "returns"  # the key of the discounted return among the observations' moments


class Moments(NamedTuple):
    """Sums over samples, in float64. Those of two batches add up to those of both."""

    samples: Any
    total: Any
    squares: Any

    @classmethod
    def of(cls, values: np.ndarray) -> "Moments":
        """Sums `[T, B, ...]` over time and batch."""
        wide = values.reshape(-1, *values.shape[2:]).astype(np.float64)
        return cls(np.float64(len(wide)), wide.sum(axis=0), np.einsum("i...,i...->...", wide, wide))
