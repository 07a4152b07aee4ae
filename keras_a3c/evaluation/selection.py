"""Chooses a run's best policy, and then tests it on episodes that had no part in the choice.

Every candidate plays the same fixed episodes, and is compared with the leader episode by episode.
The leader is the policy with the strongest record. The best policy is the latest one that is not
clearly worse than the leader. Were each candidate compared with the best policy instead, a run
that got worse in steps too small to see would take its best policy down with it.
"""

import dataclasses
import math
from collections.abc import Sequence

from keras_a3c.envs.batch import Episode
from keras_a3c.estimates import Estimate, paired_difference
from keras_a3c.evaluation.rounds import Budget, Procedure, next_total
from keras_a3c.runtime.interface import Weights
from keras_a3c.seeds import Stream
from keras_a3c.settings.resolved import ResolvedConfig

# The fewest episodes that are played for each purpose, however dear they are.
_FIRST_LOOK, _WHOLE_EVALUATION, _SMALLEST_TEST = 4, 10, 5
# Two-sided p-values. The first ends a comparison, and is small because it is asked after every
# round. The second decides one that has used up its budget.
_SETTLED, _CLEARLY_WORSE = 0.005, 0.2
# After so many episodes without a difference, two policies count as equal, and a score as constant.
_WITHOUT_A_DIFFERENCE = 100
# A confirmation has passed a bar, which flatters it a little. So it serves as the test only where
# as many episodes again cannot be afforded or, if they all scored the same, this many times more.
_WORTH_RETESTING_EQUAL_SCORES = 5


@dataclasses.dataclass(eq=False)
class Candidate:
    """A policy that may become the best.

    Attributes:
        seconds: how far into the run it is from.
        episodes: those of the fixed episodes that it has played.
        confirmation: the fresh episodes on which it confirmed `stop_at_score`, if it did.
        confirmed: the highest `stop_at_score` that those and the fixed ones would have passed.
    """

    weights: Weights
    seconds: float
    episodes: list[Episode] = dataclasses.field(default_factory=list)
    confirmation: list[Episode] = dataclasses.field(default_factory=list)
    confirmed: float | None = None


class Selection:
    """Each procedure takes an `allowance` for its `Budget`, which its first round may exceed."""

    def __init__(self, config: ResolvedConfig, best: Candidate | None, *, whole: bool) -> None:
        """`best` is a resumed run's. With `whole`, no evaluation ends after a first look."""
        self.best = self._leader = best
        self._target = config.stop_at_score
        self._budget = Budget(in_steps=config.synchronous)
        self._adapts = config.eval_episodes == "auto"
        given = 0 if config.eval_episodes == "auto" else config.eval_episodes
        self._first_round = given or (_WHOLE_EVALUATION if whole else _FIRST_LOOK)
        self._whole_evaluation = given or _WHOLE_EVALUATION
        self._smallest_test = max(2, given) if given else _SMALLEST_TEST

    @property
    def bar(self) -> float:
        """Roughly the score that a policy needs to become the best."""
        if self._leader is None or not self._leader.episodes:
            return -math.inf
        return Estimate.of_mean(_scores(self._leader.episodes)).lower_bound

    @property
    def unspent(self) -> float:
        """What the last procedure left of its allowance."""
        return max(0.0, self._budget.left)

    def evaluate(
        self, candidate: Candidate, allowance: float, test_allowance: float
    ) -> Procedure[None]:
        """Makes `candidate` the best policy, if it holds its own or reaches `stop_at_score`."""
        self._budget.left = allowance
        if (yield from self._holds_its_own(candidate)):
            self.best = candidate
        on_fixed = yield from self._reach(candidate.weights, Stream.EVALUATION, candidate.episodes)
        if on_fixed is None:
            return
        self._budget.left, fresh = test_allowance, list[Episode]()
        on_fresh = yield from self._reach(candidate.weights, Stream.CONFIRMATION, fresh)
        if on_fresh is not None:
            candidate.confirmation, candidate.confirmed = fresh, min(on_fixed, on_fresh)
            self.best = candidate

    def reconsider(self, allowance: float) -> Procedure[None]:
        """Gives the best policy's place to the leader, if more episodes show that it is better."""
        self._budget.left = allowance
        if self.best and not (yield from self._holds_its_own(self.best)):
            self.best = self._leader

    def test(self, allowance: float) -> Procedure[list[Episode]]:
        """Returns the episodes that give the best policy its score."""
        assert self.best is not None
        budget, confirmation = self._budget, self.best.confirmation
        budget.left = allowance
        times = 1 if len(set(_scores(confirmation))) > 1 else _WORTH_RETESTING_EQUAL_SCORES
        if budget.affordable_episodes() < times * len(confirmation):
            return confirmation
        episodes: list[Episode] = []
        total: int | None = max(self._smallest_test, min(budget.affordable_episodes() // 2, 50))
        while total:
            yield from budget.play(self.best.weights, Stream.TEST, episodes, total)
            if total >= _WITHOUT_A_DIFFERENCE and len(set(_scores(episodes))) == 1:
                break
            total = next_total(total, budget.affordable_episodes())
        return episodes

    def _holds_its_own(self, candidate: Candidate) -> Procedure[bool]:
        """Whether it is not clearly worse than the leader. If it is ahead, it takes the lead."""
        budget, leader = self._budget, self._leader or candidate
        total: int | None = max(self._first_round, len(candidate.episodes))
        while total:
            for policy in (candidate, leader):
                yield from budget.play(policy.weights, Stream.EVALUATION, policy.episodes, total)
            lead = paired_difference(_scores(candidate.episodes), _scores(leader.episodes[:total]))
            if leader is candidate or self._is_settled(lead):
                break
            # An episode that the leader has yet to play has to be paid for twice.
            affordable, known = budget.affordable_episodes(), len(leader.episodes) - total
            total = next_total(total, min(affordable, (affordable + known) // 2))
        if lead.lower_bound >= 0:
            self._leader = candidate
        if len(candidate.episodes) < _FIRST_LOOK:  # a t-test on so few would find nothing worse
            return lead.upper_bound >= 0
        return lead.value >= 0 or lead.p_value > _CLEARLY_WORSE

    def _reach(
        self, weights: Weights, stream: Stream, episodes: list[Episode]
    ) -> Procedure[float | None]:
        """Returns the mean less its standard error, if that reaches `stop_at_score`."""
        if (target := self._target) is None:
            return None
        if episodes and Estimate.of_mean(_scores(episodes)).upper_bound < target:
            return None
        total: int | None = max(self._whole_evaluation, len(episodes))
        while total:
            yield from self._budget.play(weights, stream, episodes, total)
            mean = Estimate.of_mean(_scores(episodes))
            if mean.upper_bound < target or self._is_settled(
                mean._replace(value=mean.value - target)
            ):
                break
            total = next_total(total, self._budget.affordable_episodes())
        return mean.lower_bound if mean.lower_bound >= target else None

    def _is_settled(self, difference: Estimate) -> bool:
        """Whether no more episodes are to be played to find the sign of a difference."""
        if not self._adapts:
            return True
        if not (difference.value or difference.standard_error):
            return difference.degrees_of_freedom + 1 >= _WITHOUT_A_DIFFERENCE
        return difference.p_value < _SETTLED


def _scores(episodes: Sequence[Episode]) -> list[float]:
    return [episode.score for episode in episodes]
