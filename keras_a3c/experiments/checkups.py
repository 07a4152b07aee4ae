"""Tells a study how one of its runs is doing, at even stages of the run's budget."""

import csv
import statistics
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from keras_a3c.settings.config import Config
from keras_a3c.settings.resolved import ResolvedConfig

STAGES = 20  # in a whole trial


class Checkup(NamedTuple):
    stage: int
    score: float  # of the training episodes since the last checkup


def share_used(config: Config | ResolvedConfig, steps: float, seconds: float) -> float:
    """Of a run's steps or its time, whichever is nearer its end."""
    of_time = seconds / config.max_seconds if config.max_seconds else 0.0
    return min(1.0, max(steps / config.num_timesteps, of_time))


class Checkups:
    """A callback for training. A stage in which no episode has ended has no checkup."""

    def __init__(
        self, config: Config, episodes_file: Path, should_stop: Callable[[Checkup], bool]
    ) -> None:
        self._config, self._file, self._should_stop = config, episodes_file, should_stop
        self._stage = self._episodes = 0

    def __call__(self, stats: Mapping[str, float]) -> bool:
        stage = int(STAGES * share_used(self._config, stats["step"], stats["seconds"]))
        if stage == self._stage:
            return False
        # Not `stats["score"]`, which covers one `stats_interval` and may be from long ago.
        header, *lines = self._file.read_text().splitlines()
        scores = [float(row["score"]) for row in csv.DictReader([header, *lines[self._episodes :]])]
        self._stage, self._episodes = stage, self._episodes + len(scores)
        return bool(scores) and self._should_stop(Checkup(stage, statistics.fmean(scores)))
