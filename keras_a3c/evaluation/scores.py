"""The result of an evaluation, and how sure it is."""

import dataclasses
import math
from collections.abc import Iterable

import numpy as np

from keras_a3c.envs.batch import Episode
from keras_a3c.envs.info import Means
from keras_a3c.evaluation.student import margin


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """Whole episodes, in the order of their seeds.

    Attributes:
        scores: each episode's own score, unclipped and unscaled.
        lengths: each episode's steps.
        truncated: whether each ended at a limit on its length.
        info: the mean of each number in the episodes' last `info`.
    """

    scores: list[float]
    lengths: list[int]
    truncated: list[bool]
    info: dict[str, float] = dataclasses.field(default_factory=dict)

    @property
    def mean(self) -> float:
        return float(np.mean(self.scores))

    @property
    def std(self) -> float:
        """The standard deviation of the scores themselves, as `numpy.std` gives it."""
        return float(np.std(self.scores))

    @property
    def interval(self) -> tuple[float, float] | None:
        """Student's 95% interval for the mean. None for a single episode."""
        if len(self.scores) < 2:
            return None
        half = margin(self.scores)
        return self.mean - half, self.mean + half


def collect(episodes: Iterable[Episode]) -> Evaluation:
    ordered = sorted(episodes, key=lambda episode: episode.number)
    info = Means()
    for episode in ordered:
        info.add(episode.info)
    return Evaluation(
        [episode.score for episode in ordered],
        [episode.length for episode in ordered],
        [episode.truncated for episode in ordered],
        info.result(),
    )


def score_lower_bound(evaluation: Evaluation) -> float:
    """The mean less its standard error.

    One lucky episode adds the same to both, however lucky it is, so it earns nothing.
    """
    return evaluation.mean - _standard_error(evaluation)


def _standard_error(evaluation: Evaluation) -> float:
    return evaluation.std / math.sqrt(max(1, len(evaluation.scores) - 1))
