"""Keeps the scores of a run's training episodes in bounded memory, and fits their trend."""

import collections
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.estimates import Estimate

# Scores are summed in bins of equally many steps. When the run outgrows the bins, pairs are merged.
_BINS = 400
_MAX_DISTINCT_SCORES = 100
# A line is fitted to the means of groups of episodes, and not to the episodes. A policy that swings
# from update to update then counts as noise, just as the luck of single episodes does.
_MAX_GROUPS, _MIN_GROUPS = 10, 4
_P_CLEAR = 0.01  # a slope is called clear below this p-value


class Trend(NamedTuple):
    """The line that fits the scores of a run's last `steps` steps."""

    steps: int
    slope: Estimate  # in score for each step
    early: float  # the mean score at the start of those steps
    late: float  # the mean score at their end
    share: float  # what `steps` are as a share of all the steps

    @property
    def is_clear(self) -> bool:
        return self.slope.p_value < _P_CLEAR


class TrainingScores:
    """Summarises the training episodes since `first_step`.

    Attributes:
        steps: how many steps have been played.
        episodes: how many episodes have ended.
        frequencies: how often each score occurred, for the first hundred or so distinct scores.
    """

    def __init__(self, first_step: int) -> None:
        self._first_step, self.steps, self._bin_width = first_step, 0, 1
        self._counts, self._totals = np.zeros((2, _BINS))
        self.episodes = 0
        self.frequencies: collections.Counter[float] = collections.Counter()

    def add(self, step: int, scores: Sequence[float]) -> None:
        """Adds the scores of the episodes that ended at the run's step `step`."""
        self.steps = step - self._first_step
        while self.steps >= self._bin_width * _BINS:
            self._bin_width *= 2
            self._counts, self._totals = (
                np.pad(bins[::2] + bins[1::2], (0, _BINS // 2))
                for bins in (self._counts, self._totals)
            )
        self._counts[self.steps // self._bin_width] += len(scores)
        self._totals[self.steps // self._bin_width] += sum(scores)
        self.episodes += len(scores)
        has_room = len(self.frequencies) < _MAX_DISTINCT_SCORES
        self.frequencies.update(s for s in scores if has_room or s in self.frequencies)

    def to_json(self) -> list[Any]:
        """Returns the curve, without `frequencies`."""
        bins = [self._counts.tolist(), self._totals.tolist()]
        return [self._first_step, self.steps, self._bin_width, *bins]

    @classmethod
    def from_json(cls, stored: list[Any]) -> Self:
        first_step, steps, bin_width, counts, totals = stored
        scores = cls(first_step)
        scores.steps, scores._bin_width, scores.episodes = steps, bin_width, round(sum(counts))
        scores._counts, scores._totals = np.array(counts), np.array(totals)
        return scores

    def means(self, share: float, groups: int = _MAX_GROUPS) -> list[float]:
        """Returns the mean scores of groups of episodes, from the last `share` of the steps."""
        return [self._mean(group) for group in self._groups(share, groups)]

    def means_around(self, step: int) -> tuple[list[float], list[float]]:
        """Returns the means of groups just before the run's `step`, and of the groups since."""
        border = step - self._first_step
        groups = self._groups(2 * (1 - border / self.steps), 2 * _MAX_GROUPS)
        before = [self._mean(group) for group in groups if group[-1] * self._bin_width < border]
        return before, [self._mean(group) for group in groups[len(before) :]]

    def trend(self) -> Trend | None:
        """Returns the trend at the run's end, which may not be clear. None with too few episodes.

        The last fifth of the steps is often too noisy to show a slope. The last two fifths, or the
        whole run, are then used instead, unless the end of the run shows that their slope has
        flattened.
        """
        last, recent, whole = self.fit(0.2), self.fit(0.4), self.fit(1.0)
        if last and last.is_clear:
            return last
        if recent and recent.is_clear:
            return last if last and _rules_out(last.slope, recent.slope.value / 2) else recent
        if (
            whole
            and whole.is_clear
            and (not recent or recent.slope.value / whole.slope.value > 0.5)
        ):
            return whole
        return recent or whole

    def fit(self, share: float) -> Trend | None:
        """Fits a line to the last `share` of the steps. Returns None with too few episodes."""
        if len(groups := self._groups(share)) < _MIN_GROUPS:
            return None
        centres = np.array([np.average(group, weights=self._counts[group]) for group in groups])
        means = np.array([self._mean(group) for group in groups])
        part = max(1, len(groups) // (5 if share == 1 else 2))
        early, late = (self._mean(np.concatenate(end)) for end in (groups[:part], groups[-part:]))
        slope = Estimate.of_slope(centres * self._bin_width, means)
        return Trend(round(share * self.steps), slope, early, late, share)

    def _groups(self, share: float, count: int = _MAX_GROUPS) -> list[np.ndarray]:
        """Splits the non-empty bins in the last `share` of the steps into groups of indices."""
        filled = np.flatnonzero(self._counts)
        filled = filled[(filled + 0.5) * self._bin_width > (1 - share) * self.steps]
        return np.array_split(filled, min(len(filled), count)) if len(filled) else []

    def _mean(self, bins: np.ndarray) -> float:
        return float(self._totals[bins].sum() / self._counts[bins].sum())


class TrainingCurves:
    """The scores and the lengths of the training episodes since `first_step`."""

    def __init__(self, first_step: int) -> None:
        self.first_step = first_step
        self.scores, self.lengths = TrainingScores(first_step), TrainingScores(first_step)

    def add(self, step: int, episodes: Sequence[Episode]) -> None:
        self.scores.add(step, [episode.score for episode in episodes])
        self.lengths.add(step, [episode.length for episode in episodes])


def _rules_out(slope: Estimate, steeper: float) -> bool:
    """Whether `slope` is over three standard errors short of `steeper`, in its direction."""
    return bool(np.sign(steeper) * (steeper - slope.value) > 3 * slope.standard_error)
