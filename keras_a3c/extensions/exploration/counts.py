"""Counts visits to states, by hashing their observations (Tang et al. 2017, "#Exploration")."""

from collections.abc import Mapping

import numpy as np

from keras_a3c.envs.spaces.leaves import Arrays
from keras_a3c.model.moments import Moments

_TABLE_BITS = 20
_BIN_WIDTH = 0.5  # in standard deviations
_ODD = np.uint64(0x9E3779B97F4A7C15)  # for Fibonacci hashing


class StateCounts:
    """A state is an observation, in which each number that is not whole is cut into bins."""

    def __init__(self, stored: Mapping[str, np.ndarray]) -> None:
        """Takes what `arrays` returned, or nothing."""
        self._counts = np.zeros(2**_TABLE_BITS, np.uint32)
        self._visits = np.zeros(2**_TABLE_BITS, np.uint32)  # tags of recent (episode, state) pairs
        self._moments = Moments(*(stored.get(name, np.float64(0)) for name in Moments._fields))
        if stored:
            self._counts[stored["states"]] = stored["counts"]

    def arrays(self) -> Arrays:
        states = np.flatnonzero(self._counts).astype(np.uint32)
        moments = {name: np.asarray(each) for name, each in self._moments._asdict().items()}
        return {"states": states, "counts": self._counts[states], **moments}

    def add(self, numbers: np.ndarray, episodes: np.ndarray) -> np.ndarray:
        """Counts the steps `[N, size]`, which are in the order of time, of numbered `episodes`.

        Returns each step's state, or 0 if its episode has been in that state before.
        """
        states = np.maximum(_slots(self._hashes(numbers)), 1)
        np.add.at(self._counts, states, np.uint32(1))
        pairs = (episodes.astype(np.uint64) << np.uint64(_TABLE_BITS) | states) * _ODD
        pairs, firsts = np.unique(pairs, return_index=True)
        slots, tags = _slots(pairs), pairs.astype(np.uint32)
        firsts, self._visits[slots] = firsts[self._visits[slots] != tags], tags
        first_visits = np.zeros(len(states), np.int32)
        first_visits[firsts] = states[firsts]
        return first_visits

    def novelty(self, states: np.ndarray) -> np.ndarray:
        """Takes what `add` returned, and gives one over the square root of the visits so far."""
        return np.asarray((states > 0) / np.sqrt(np.maximum(self._counts[states], 1)))

    def _hashes(self, numbers: np.ndarray) -> np.ndarray:
        """Returns the bits of a fixed random projection of each row."""
        if numbers.dtype.kind == "f" and not (is_whole := numbers == np.floor(numbers)).all():
            numbers = np.where(is_whole, numbers, self._bins(numbers))
        direction = np.random.default_rng(0).random(numbers.shape[1])
        # Unlike a matrix product, einsum rounds a row alike wherever it stands in the batch.
        return np.asarray(np.einsum("ij,j->i", numbers, direction).view(np.uint64) * _ODD)

    def _bins(self, numbers: np.ndarray) -> np.ndarray:
        """Returns the middle of each number's bin, by the moments of all the numbers so far."""
        self._moments = Moments(*map(np.add, self._moments, Moments.of(numbers[None])))
        samples, total, squares = self._moments
        mean = total / samples
        width = _BIN_WIDTH * np.sqrt(np.maximum(squares / samples - mean**2, 0))
        return np.asarray(np.floor((numbers - mean) / np.where(width > 0, width, np.inf)) + 0.5)


def _slots(hashes: np.ndarray) -> np.ndarray:
    return np.asarray(hashes >> np.uint64(64 - _TABLE_BITS))
