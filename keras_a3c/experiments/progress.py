"""Reports a run's training score to its study at regular stages, so that it can be pruned."""

import csv
import math
import statistics
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from keras_a3c.settings.config import Config
from keras_a3c.settings.resolved import ResolvedConfig

STAGES = 20  # the number of equal parts into which a run's budget is divided


class ProgressReport(NamedTuple):
    """The stages that a run has completed, and its mean training score since the last report."""

    stage: int
    score: float


def budget_used(config: Config | ResolvedConfig, steps: float, seconds: float) -> float:
    """Returns the fraction of its steps or of its time that a run has used, whichever is larger."""
    time_used = seconds / config.max_seconds if config.max_seconds else 0.0
    return min(1.0, max(steps / (config.num_timesteps or math.inf), time_used))


class ProgressReporter:
    """A training callback that passes a report to `should_stop` at the end of each stage.

    A stage in which no episode has ended has no report. Nor has a game, whose training scores are
    those of a policy against itself.
    """

    def __init__(
        self, config: Config, episodes_file: Path, should_stop: Callable[[ProgressReport], bool]
    ) -> None:
        self._config, self._file, self._should_stop = config, episodes_file, should_stop
        self._stage = self._episodes = 0

    def __call__(self, stats: Mapping[str, float]) -> bool:
        stage = int(STAGES * budget_used(self._config, stats["step"], stats["seconds"]))
        if stage == self._stage or "rating" in stats:
            return False
        # `stats["score"]` would not do: it covers one `stats_interval`, and may be from long ago.
        header, *lines = self._file.read_text().splitlines()
        scores = [float(row["score"]) for row in csv.DictReader([header, *lines[self._episodes :]])]
        self._stage, self._episodes = stage, self._episodes + len(scores)
        return bool(scores) and self._should_stop(ProgressReport(stage, statistics.fmean(scores)))
