"""Exploration noise that is correlated in time, so that consecutive actions push the same way.

That finds distant rewards. All of it is uniform on [0, 1] at each step, like independent noise.
"""

import math
from collections.abc import Iterator

import numpy as np

# A sum of AR(1) processes with these coefficients approximates pink (1/f) noise.
_AR_COEFFICIENTS = np.array([0.0, 0.75, 0.94, 0.985])[:, None, None]
_LONGEST_HOLD_IN_WARM_UP, _LONGEST_HOLD = 64, 16  # in steps
_erf = np.vectorize(math.erf, otypes=[float])


class PersistentNoise:
    """Gives discrete choices held noise throughout, and Boxes pink noise until learning starts.

    Held noise matters only where the policy is undecided, so it fades by itself. Pink noise would
    slow the learning of a gait if it stayed on.
    """

    def __init__(
        self, is_discrete: np.ndarray, shape: tuple[int, int], random: np.random.Generator
    ) -> None:
        self._is_discrete, self._shape, self._random = is_discrete, shape, random
        self._held = held_noise(shape, random, _LONGEST_HOLD)
        self._held_longer = held_noise(shape, random, _LONGEST_HOLD_IN_WARM_UP)
        self._pink = pink_noise(shape, random)

    def __call__(self, warming_up: bool) -> np.ndarray:
        held = self._held_longer if warming_up else self._held
        if self._is_discrete.all():
            return next(held)
        noise = next(self._pink) if warming_up else self._random.random(self._shape)
        return np.where(self._is_discrete, next(held), noise) if self._is_discrete.any() else noise


def held_noise(
    shape: tuple[int, int], random: np.random.Generator, longest: int
) -> Iterator[np.ndarray]:
    """Yields noise that each row keeps for a while, which repeats its choices if they are allowed.

    The durations are log-uniform, so every time scale is tried, as in Dabney et al. 2021,
    "Temporally-Extended epsilon-Greedy Exploration".
    """
    noise, steps_left = np.zeros(shape), np.zeros(shape[0], int)
    while True:
        due = steps_left == 0
        noise = np.where(due[:, None], random.random(shape), noise)
        durations = ((longest + 1) ** random.random(shape[0])).astype(int)
        steps_left = np.where(due, durations, steps_left) - 1
        yield noise


def pink_noise(shape: tuple[int, int], random: np.random.Generator) -> Iterator[np.ndarray]:
    """Yields the noise of Eberhard et al. 2023, "Pink Noise Is All You Need"."""
    processes = random.standard_normal((len(_AR_COEFFICIENTS), *shape))
    while True:
        innovations = np.sqrt(1 - _AR_COEFFICIENTS**2) * random.standard_normal(processes.shape)
        processes = _AR_COEFFICIENTS * processes + innovations
        yield (1 + _erf(processes.sum(axis=0) / math.sqrt(2 * len(processes)))) / 2
