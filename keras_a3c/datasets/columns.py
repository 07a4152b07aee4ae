"""The names of a log's columns."""

import re

import numpy as np

from keras_a3c.envs.spaces.leaves import Leaf

EPISODE, AGENT, STEP = "episode", "agent", "step"
REWARD, TERMINATED, TRUNCATED, DONE = "reward", "terminated", "truncated", "done"
# This begins the name of each number of `info`. So a spreadsheet never takes one for a formula.
INFO_PREFIX = "info_"
MAX_NUMBERS = 1000  # in one entry of an observation. A larger one is left out of a table


def columns_of(leaf: Leaf) -> list[str]:
    """Returns a name for each number of a leaf, such as `observation_2`."""
    return ["_".join(map(str, (leaf.name, *index))) for index in np.ndindex(leaf.shape)]


def columns_of_rows(feature: Leaf, count: int) -> list[str]:
    """Returns the names of a set's feature in each of `count` rows. The row is the first index."""
    indices = np.ndindex(count, *feature.shape)
    return ["_".join(map(str, (feature.name, *index))) for index in indices]


def loosely(name: str) -> str:
    """Returns the form in which names are compared, so that `Observation[2]` is `observation_2`."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def in_natural_order(name: str) -> list[tuple[str, int]]:
    """A key for sorting names, by which `observation_2` comes before `observation_10`."""
    return [("", int(x)) if x.isdecimal() else (x, 0) for x in loosely(name).split("_")]
