"""Derives every seed of a run from `--seed`, in streams that do not overlap."""

import enum

import numpy as np


class Stream(enum.IntEnum):
    WEIGHTS = 0
    RUNNER = 1
    EVALUATION = 2  # the fixed episodes that pick the best policy
    CONFIRMATION = 3  # fresh episodes that confirm `stop_at_score`
    TEST = 4  # `evaluate` and `play`: never episodes that training chose a policy on
    MINIBATCHES = 5


def derive_seeds(seed: int, stream: Stream, count: int, *key: int) -> list[int]:
    """Returns `count` seeds of 31 bits. A larger count only adds to the list."""
    sequence = np.random.SeedSequence(seed, spawn_key=(stream, *key))
    return [int(word) >> 1 for word in sequence.generate_state(count)]
