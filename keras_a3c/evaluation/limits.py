"""Measures how a policy's episodes stand to the limits of `--constraints`."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from keras_a3c.console import with_interval
from keras_a3c.envs.ledger import Episode
from keras_a3c.estimates import Estimate


@dataclasses.dataclass(frozen=True)
class Limit:
    """A limit on the mean over steps of a number in `info`, and what episodes showed.

    Attributes:
        interval: the mean's 95% interval. None if it was the same in every episode.
    """

    limit: float
    mean: float
    interval: tuple[float, float] | None

    @property
    def is_broken(self) -> bool:
        """Whether the mean is above the limit by more than chance explains."""
        return (self.interval[0] if self.interval else self.mean) > self.limit


def mean_over_steps(episodes: Sequence[Episode], name: str) -> Estimate:
    """Long episodes count for more. The error is that of a ratio of sums, by the delta method."""
    means = np.array([episode.step_means.get(name, 0.0) for episode in episodes])
    lengths = np.array([episode.length for episode in episodes])
    overall = np.average(means, weights=lengths)
    return Estimate.of_mean(overall + lengths / lengths.mean() * (means - overall))


def measure_limits(episodes: Sequence[Episode], limits: Mapping[str, float]) -> dict[str, Limit]:
    means = {name: mean_over_steps(episodes, name) for name in limits}
    return {name: Limit(limits[name], mean.value, mean.interval) for name, mean in means.items()}


def excesses(episodes: Sequence[Episode], limits: Mapping[str, float]) -> list[Estimate]:
    """Estimates how far each mean is above its limit, as a share of the limit unless that is 0."""
    estimates = []
    for name, limit in limits.items():
        (mean, error, degrees), size = mean_over_steps(episodes, name), abs(limit) or 1.0
        estimates.append(Estimate((mean - limit) / size, error / size, degrees))
    return estimates


def describe_limit(name: str, result: Limit) -> str:
    standing = "keeps" if result.mean <= result.limit else "breaks"
    if result.interval and result.interval[0] <= result.limit < result.interval[1]:
        standing = "is within noise of"
    mean = with_interval(result.mean, result.interval)
    return f"The mean of info[{name!r}] is {mean}, which {standing} its limit of {result.limit:g}."
