"""Derives every seed of a run from `--seed`, in streams that do not overlap."""

import contextlib
import enum
import random
from collections.abc import Iterator

import numpy as np


class Stream(enum.IntEnum):
    WEIGHTS = 0
    RUNNER = 1
    EVALUATION = 2  # the fixed episodes that pick the best policy
    CONFIRMATION = 3  # fresh episodes that confirm `stop_at_score`
    ON_REQUEST = 4  # `evaluate` and `play`: never episodes that the run itself has played
    MINIBATCHES = 5
    CHECK = 6  # random play, before training
    CRITICS = 7
    TUNING = 8  # a study's sampler, and the fresh seeds on which its best settings run again
    TEST = 9  # the episodes that give a run's score


def derive_seeds(seed: int, stream: Stream, count: int, *key: int) -> list[int]:
    """Returns `count` seeds of 31 bits. A larger count only adds to the list."""
    sequence = np.random.SeedSequence(seed, spawn_key=(stream, *key))
    return [int(word) >> 1 for word in sequence.generate_state(count)]


def seed_globals(seed: int) -> None:
    """Seeds `random` and `np.random`, which Keras and many environments draw from."""
    random.seed(seed)
    np.random.seed(seed)


@contextlib.contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    """As `seed_globals`, but it puts the generators' states back afterwards, for the caller."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    seed_globals(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
