"""Writes recorded episodes as a CSV log."""

import collections
import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_a3c.console import say
from keras_a3c.datasets import columns
from keras_a3c.datasets.set_columns import as_columns
from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.leaves import Arrays, Leaf
from keras_a3c.envs.spaces.sets.rows import RowSet
from keras_a3c.errors import ConfigError


def recorded_entries(env_spaces: EnvSpaces) -> list[Leaf | RowSet]:
    """Returns the parts of the observation and the action that fit into a table."""
    return [*env_spaces.sequences, *_recorded_leaves(env_spaces)]


def columns_for(entry: Leaf | RowSet, values: Sequence[Any]) -> Arrays:
    """Takes what the entry's `unpadded` returned in each step of an episode."""
    if isinstance(entry, RowSet):
        return as_columns(entry, values)
    return dict(
        zip(columns.columns_of(entry), np.reshape(values, (len(values), -1)).T, strict=True)
    )


def _recorded_leaves(env_spaces: EnvSpaces) -> list[Leaf]:
    small = [leaf for leaf in env_spaces.observations if leaf.size <= columns.MAX_NUMBERS]
    return [*small, *env_spaces.actions]


def check_recordable(env_spaces: EnvSpaces) -> None:
    """Says what a table will leave out, and refuses entries whose columns would be confused."""
    leaves = _recorded_leaves(env_spaces)
    for leaf in env_spaces.observations:
        if leaf not in leaves:
            say(f"--record leaves out {leaf.name}, whose {leaf.size:,} numbers are too many.")
    names = collections.Counter(name for leaf in leaves for name in columns.columns_of(leaf))
    if (most := names.most_common(1)[0])[1] > 1:
        raise ConfigError(
            f"--record would have two columns {most[0]!r}. Rename one of the entries."
        )


def write_episodes(path: Path, episodes: Sequence[Episode]) -> None:
    """Writes the episodes' `steps`. A cell is empty where a step's `info` lacks that number."""
    episodes = sorted((each for each in episodes if each.steps), key=lambda each: each.number)
    # A set has more columns in some episodes, and those that have the most give the order.
    widest_first = sorted(episodes, key=lambda episode: -len(episode.steps))
    names = list(dict.fromkeys(name for episode in widest_first for name in episode.steps))
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([columns.EPISODE, *names])
        for episode in episodes:
            writer.writerows((episode.number, *row) for row in _rows(episode.steps, names))


def _rows(steps: Mapping[str, np.ndarray], names: list[str]) -> Iterable[tuple[str, ...]]:
    absent = np.full(len(steps[columns.STEP]), np.nan)
    texts = []
    for column in (steps.get(name, absent) for name in names):
        # NumPy gives the shortest text that reads back as the same number, for float32 too.
        text = (column.astype(int) if column.dtype == bool else column).astype(str)
        is_absent = np.isnan(column) if column.dtype.kind == "f" else False
        texts.append(np.where(is_absent, "", text).tolist())
    return zip(*texts, strict=True)
