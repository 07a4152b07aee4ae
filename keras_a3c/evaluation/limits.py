"""Measures how a policy's episodes stand to the limits on numbers in `info`."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from keras_a3c.console import with_interval
from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.estimates import Estimate
from keras_a3c.settings.limits import Bound, Limits


@dataclasses.dataclass(frozen=True)
class Limit:
    """A limit on a number in `info`, and what episodes showed.

    Attributes:
        mean: the number's mean over steps or, if `per_episode`, the mean of its sum in an episode.
        interval: the mean's 95% interval. None if it was the same in every episode.
    """

    limit: float
    mean: float
    interval: tuple[float, float] | None
    per_episode: bool = False

    @property
    def is_broken(self) -> bool:
        """Whether the mean is above the limit by more than chance explains."""
        return (self.interval[0] if self.interval else self.mean) > self.limit


def mean_cost(episodes: Sequence[Episode], name: str, bound: Bound) -> Estimate:
    """Estimates the mean that a limit applies to.

    In a mean over steps, long episodes count for more, and the error is that of a ratio of sums, by
    the delta method. A mean that is above the limit only by rounding is given as the limit.
    """
    if bound.per_episode:
        cost = Estimate.of_mean([episode.sums.get(name, 0.0) for episode in episodes])
    else:
        means = np.array([episode.step_means.get(name, 0.0) for episode in episodes])
        lengths = np.array([episode.length for episode in episodes])
        overall = np.average(means, weights=lengths)
        cost = Estimate.of_mean(overall + lengths / lengths.mean() * (means - overall))
    if bound.is_exceeded_by(cost.value):
        return cost
    return cost._replace(value=min(cost.value, bound.limit))


def measure_limits(episodes: Sequence[Episode], limits: Limits) -> dict[str, Limit]:
    measured = {}
    for name, bound in limits.items():
        cost = mean_cost(episodes, name, bound)
        measured[name] = Limit(bound.limit, cost.value, cost.interval, bound.per_episode)
    return measured


def excesses(episodes: Sequence[Episode], limits: Limits) -> list[Estimate]:
    """Estimates how far each mean is above its limit, as a share of the limit unless that is 0."""
    estimates = []
    for name, bound in limits.items():
        (mean, error, degrees), size = mean_cost(episodes, name, bound), abs(bound.limit) or 1.0
        estimates.append(Estimate((mean - bound.limit) / size, error / size, degrees))
    return estimates


def describe_limit(name: str, result: Limit) -> str:
    standing = "keeps" if result.mean <= result.limit else "breaks"
    if result.interval and result.interval[0] <= result.limit < result.interval[1]:
        standing = "is within noise of"
    what = f"info[{name!r}]"
    what = f"The mean sum of {what} in an episode" if result.per_episode else f"The mean of {what}"
    mean = with_interval(result.mean, result.interval)
    return f"{what} is {mean}, which {standing} its limit of {result.limit:g}."
