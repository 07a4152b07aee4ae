"""Raises the bonus while episodes find nothing, and lowers it once the reward tells them apart."""

import collections
import dataclasses
import statistics
from collections.abc import Sequence

import numpy as np

from keras_a3c.envs.batches.episode_tracker import Episode

# The factor changes after each period: a share of the default budget, or later of the run so far.
_FIRST_PERIOD, _MIN_PERIOD, _PERIOD = 0.08, 0.03, 0.1
_MIN_EPISODES = 4  # with fewer in a period, its trajectories stand in for them
_RARE = 0.1  # a smaller share of better episodes, or of paid steps, teaches too little
# This many better episodes teach enough, whatever their share. A bonus that waited for a larger
# share could itself be what keeps the share small.
_ENOUGH_BETTER = 30
_DOWN, _UP = 0.45, 2.0
_LEAST, _MOST = 0.01, 8.0
_FIRST = 4.0  # it has to outweigh the cost of acting before the policy learns to do nothing
# A score of 0 may be the best there is, as where only faults count. So a search has to end, and
# sooner if the policy had to learn to score that much.
_MAX_FRUITLESS_PERIODS, _MAX_FRUITLESS_AFTER_LEARNING = 20, 4
_PERSISTENT = 0.5  # rewards that correlate more from one step to the next depend on the state


@dataclasses.dataclass
class BonusWeight:
    """A factor on `--exploration_bonus`. A checkpoint stores all its fields.

    Attributes:
        age: how long the run has been, in default budgets.
        first_score: the median of the first period.
        score_to_beat: that of finding nothing, while the run searches for more.
        fruitless_periods: those of the whole run in which no episode beat `score_to_beat`.
    """

    factor: float = _FIRST
    age: float = 0.0
    period_end: float = _FIRST_PERIOD
    first_score: float | None = None
    score_to_beat: float | None = None
    fruitless_periods: int = 0

    def __post_init__(self) -> None:
        self._episodes, self._trajectories = list[Episode](), list[Episode]()

    def add(self, episodes: Sequence[Episode], reward_per_step: float, elapsed: float) -> None:
        """Takes a trajectory's episodes, its mean reward, and its share of the default budget."""
        self._episodes += episodes
        self._trajectories.append(Episode(0, reward_per_step, 0, True, {}))
        self.age += elapsed
        if self.age >= self.period_end:
            has_enough = len(self._episodes) >= _MIN_EPISODES
            self._adapt(self._episodes if has_enough else self._trajectories)
            self.period_end = self.age + max(_MIN_PERIOD, _PERIOD * self.age)
            self._episodes, self._trajectories = [], []

    def _adapt(self, episodes: Sequence[Episode]) -> None:
        if self.first_score is None:
            self.first_score = statistics.median(x.score for x in episodes)
        if (score := _score_of_finding_nothing(episodes)) is not None:
            self.score_to_beat = score
        better = sum(self.score_to_beat is None or x.score > self.score_to_beat for x in episodes)
        has_learned = self.score_to_beat is not None and self.score_to_beat > self.first_score
        limit = _MAX_FRUITLESS_AFTER_LEARNING if has_learned else _MAX_FRUITLESS_PERIODS
        if not better and self.fruitless_periods < limit:
            self.factor = min(max(_UP * self.factor, 1.0), _MOST)
            self.fruitless_periods += 1
        elif 0 < better < min(_RARE * len(episodes), _ENOUGH_BETTER):
            self.factor = 1.0
        else:
            self.factor, self.score_to_beat = _DOWN * min(self.factor, 1.0), None
            self.factor *= self.factor >= _LEAST


def _score_of_finding_nothing(episodes: Sequence[Episode]) -> float | None:
    """Returns the score of most episodes, if that is 0 or only the cost of running out of time."""
    empty = [x.score for x in episodes if x.score == 0 or (x.truncated and x.score < 0)]
    common = collections.Counter(empty).most_common(1)
    return next((score for score, count in common if 2 * count > len(episodes)), None)


def guides_from_the_start(rewards: np.ndarray) -> bool:
    """Whether untrained play's rewards `[T, B]` are often a gain, or depend on the state.

    Otherwise they are rare, or the cost of acting, which only teaches the policy to do nothing.
    """
    centred = rewards - rewards.mean(dtype=np.float64)
    persist = np.sum(centred[1:] * centred[:-1]) > _PERSISTENT * np.sum(centred**2)
    return bool(persist or np.mean(rewards > 0) >= _RARE)
