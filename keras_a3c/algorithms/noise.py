"""Exploration noise that wanders, so that a run of steps pushes the same way.

Pink noise is from Eberhard et al. 2023, "Pink Noise Is All You Need". It finds distant rewards,
but kept on after learning has begun, it slows the learning of a gait.
"""

import math
from collections.abc import Iterator

import numpy as np

# Equal parts that each keep so much of their last value add up to a spectrum near 1/f.
_KEPT = np.array([0.0, 0.75, 0.94, 0.985])[:, None, None]
_erf = np.vectorize(math.erf, otypes=[float])


def pink_noise(shape: tuple[int, int], random: np.random.Generator) -> Iterator[np.ndarray]:
    """Each step's noise is still uniform, so each action still has the policy's distribution."""
    parts = random.standard_normal((len(_KEPT), *shape))
    while True:
        parts = _KEPT * parts + np.sqrt(1 - _KEPT**2) * random.standard_normal(parts.shape)
        yield (1 + _erf(parts.sum(axis=0) / math.sqrt(2 * len(_KEPT)))) / 2
