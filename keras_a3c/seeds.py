"""Derives every seed of a run from `--seed`, in streams that do not overlap."""

import contextlib
import enum
import random
from collections.abc import Iterator

import numpy as np


class Stream(enum.IntEnum):
    """What a seed is used for. Each use has an independent stream of seeds."""

    WEIGHTS = 0
    RUNNER = 1
    EVALUATION = 2  # the fixed episodes that pick the best policy
    CONFIRMATION = 3  # fresh episodes that confirm `stop_at_score`
    ON_REQUEST = 4  # `evaluate` and `play`, which must not repeat the run's own episodes
    MINIBATCHES = 5
    CHECK = 6  # random play, before training
    CRITICS = 7
    TUNING = 8  # a study's sampler, and the repeat runs of the study's best settings
    TEST = 9  # the episodes that give a run's score
    DEMONSTRATIONS = 10  # the minibatches for imitation
    MATCHES = 11  # a game's episodes against the run's earlier policies


def derive_seeds(seed: int, stream: Stream, count: int, *key: int) -> list[int]:
    """Returns `count` seeds of 31 bits, from the substream of `stream` that `key` selects.

    A larger `count` gives the same seeds, followed by more.
    """
    sequence = np.random.SeedSequence(seed, spawn_key=(stream, *key))
    return [int(word) >> 1 for word in sequence.generate_state(count)]


def seed_globals(seed: int) -> None:
    """Seeds `random` and `np.random`, which Keras and many environments draw from."""
    random.seed(seed)
    np.random.seed(seed)


@contextlib.contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    """Seeds `random` and `np.random` inside the block, and restores their states afterwards."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    seed_globals(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
