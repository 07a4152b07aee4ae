"""Exploration noise that is correlated in time, so that consecutive actions push the same way.

Pink noise is from Eberhard et al. 2023, "Pink Noise Is All You Need". It finds distant rewards,
but it slows the learning of a gait if it stays on after the first update.
"""

import math
from collections.abc import Iterator

import numpy as np

# A sum of AR(1) processes with these coefficients approximates pink (1/f) noise.
_AR_COEFFICIENTS = np.array([0.0, 0.75, 0.94, 0.985])[:, None, None]
_erf = np.vectorize(math.erf, otypes=[float])


def pink_noise(shape: tuple[int, int], random: np.random.Generator) -> Iterator[np.ndarray]:
    """Yields noise that is correlated in time, and uniform on [0, 1] at each step.

    Because it is uniform, each single action still has the policy's distribution.
    """
    processes = random.standard_normal((len(_AR_COEFFICIENTS), *shape))
    while True:
        innovations = np.sqrt(1 - _AR_COEFFICIENTS**2) * random.standard_normal(processes.shape)
        processes = _AR_COEFFICIENTS * processes + innovations
        yield (1 + _erf(processes.sum(axis=0) / math.sqrt(2 * len(processes)))) / 2
