"""Chooses a run's best policy, and then tests it on episodes that had no part in the choice.

Every candidate plays the same fixed episodes, and is compared with the leader episode by episode.
The leader is the policy with the strongest results so far. The best policy, which is the one that
gets saved, is the latest one that is not clearly worse than the leader. If each candidate were
compared with the best policy instead, a run that got worse in steps too small to detect would
replace its best policy at every step. Under `--constraints`, scores count only between policies
that keep the limits.
"""

import dataclasses
import math
from collections.abc import Sequence

from keras_a3c.envs.ledger import Episode
from keras_a3c.estimates import Estimate, paired_difference
from keras_a3c.evaluation.league import Rating
from keras_a3c.evaluation.limits import excesses
from keras_a3c.evaluation.rounds import Budget, Procedure, Round, next_total
from keras_a3c.runtime.interface import Weights
from keras_a3c.seeds import Stream
from keras_a3c.settings.resolved import ResolvedConfig

# The minimum numbers of episodes, which are played whatever they cost.
_FIRST_ROUND, _FULL_EVALUATION, _MIN_TEST = 4, 10, 5
# A comparison ends early below this two-sided p-value. It is small because it is checked after
# every round.
_P_SETTLED = 0.005
# When a comparison has ended, a policy that is behind is rejected up to this two-sided p-value.
_P_WORSE = 0.2
# After this many episodes with no difference, two policies count as equal, or a score as constant.
_MAX_IDENTICAL = 100
# The mean of the confirmation episodes is biased upwards, because it had to reach the target. So
# they serve as the test only if the same number of new episodes cannot be afforded. If they all
# scored the same, a new test is played only if this many times their number can be afforded.
_RETEST_FACTOR = 5


@dataclasses.dataclass(eq=False)
class Candidate:
    """A policy that may become the best.

    Attributes:
        seconds: how long the run had taken when these weights were current.
        episodes: the fixed episodes that it has played so far.
        confirmation: the fresh episodes on which it confirmed `stop_at_score`, if it did.
        confirmed: the highest `stop_at_score` that both sets of episodes would have reached.
        rating: in a game, the result of its match against an earlier policy.
    """

    weights: Weights
    seconds: float
    episodes: list[Episode] = dataclasses.field(default_factory=list)
    confirmation: list[Episode] = dataclasses.field(default_factory=list)
    confirmed: float | None = None
    rating: Rating | None = None


class Selection:
    """Keeps the leader and the best policy, and has the procedures that compare and test policies.

    Each procedure takes an `allowance`, which is what it may spend. Its first round may cost more.

    Args:
        best: the stored best policy, if the run has resumed.
        in_full: whether every evaluation plays at least `_FULL_EVALUATION` episodes.
    """

    def __init__(self, config: ResolvedConfig, best: Candidate | None, *, in_full: bool) -> None:
        self.best = self._leader = best
        self._target, self._limits = config.stop_at_score, config.constraints
        self._budget = Budget(in_steps=config.synchronous)
        self._is_adaptive = config.eval_episodes == "auto"
        given = 0 if config.eval_episodes == "auto" else config.eval_episodes
        self._first_round = given or (_FULL_EVALUATION if in_full else _FIRST_ROUND)
        self._full_evaluation = given or _FULL_EVALUATION
        self._min_test = max(2, given) if given else _MIN_TEST

    @property
    def score_to_beat(self) -> float:
        """Roughly the score that a policy needs to become the best."""
        if not (self._leader and self._leader.episodes) or self._excess(self._leader.episodes):
            return -math.inf
        return Estimate.of_mean(_scores(self._leader.episodes)).lower_bound

    @property
    def unspent(self) -> float:
        """The part of its allowance that the last procedure did not spend."""
        return max(0.0, self._budget.left)

    def evaluate(
        self, candidate: Candidate, allowance: float, test_allowance: float
    ) -> Procedure[None]:
        """Makes `candidate` the best, if it is not clearly worse or it confirms `stop_at_score`."""
        self._budget.left = allowance
        best, is_not_worse = self.best, (yield from self._is_not_worse(candidate))
        if best and self._excess(best.episodes) < self._excess(candidate.episodes):
            # More episodes may have shown that the leader breaks a limit after all.
            self._leader = min(self._leader or best, best, key=lambda c: self._excess(c.episodes))
        elif is_not_worse:
            self.best = candidate
        fixed_low = yield from self._try_target(
            candidate.weights, Stream.EVALUATION, candidate.episodes
        )
        if fixed_low is None:
            return
        self._budget.left, fresh = test_allowance, list[Episode]()
        fresh_low = yield from self._try_target(candidate.weights, Stream.CONFIRMATION, fresh)
        if fresh_low is not None:
            candidate.confirmation, candidate.confirmed = fresh, min(fixed_low, fresh_low)
            self.best = candidate

    def reconsider(self, allowance: float) -> Procedure[None]:
        """Makes the leader the best policy, if more episodes show that it is clearly better."""
        self._budget.left = allowance
        if self.best and not (yield from self._is_not_worse(self.best)):
            self.best = self._leader

    def test(self, allowance: float) -> Procedure[list[Episode]]:
        """Plays the best policy's test, and returns the episodes that give the run's score."""
        assert self.best is not None
        budget, confirmation = self._budget, self.best.confirmation
        budget.left = allowance
        factor = 1 if len(set(_scores(confirmation))) > 1 else _RETEST_FACTOR
        if budget.affordable_episodes() < factor * len(confirmation):
            return confirmation
        episodes: list[Episode] = []
        fewest = max(self._min_test, len(confirmation))
        total: int | None = max(fewest, min(budget.affordable_episodes() // 2, 50))
        while total:
            yield from budget.play(self.best.weights, Stream.TEST, episodes, total)
            if total >= _MAX_IDENTICAL and len(set(_scores(episodes))) == 1:
                break
            total = next_total(total, budget.affordable_episodes())
        return episodes

    def play_baseline(self, test: list[Episode]) -> Procedure[list[Episode]]:
        """Returns the baseline's episodes on the seeds of `test`. There are none if it failed."""
        assert self.best is not None
        stream = Stream.CONFIRMATION if test is self.best.confirmation else Stream.TEST
        task = Round(stream, 0, len(test), self._budget.max_fixed, of_baseline=True)
        episodes = (yield self.best.weights._replace(task=task)).episodes
        return episodes if len(episodes) == len(test) else []

    def _excess(self, episodes: Sequence[Episode]) -> float:
        """Returns the sum of the shares by which the limits may be broken.

        Each has a standard error added, because the policies that score highest are those that are
        just over a limit, and some of them look just under it.
        """
        estimates = excesses(episodes, self._limits) if episodes else []
        return sum(max(0.0, each.upper_bound) for each in estimates)

    def _is_not_worse(self, candidate: Candidate) -> Procedure[bool]:
        """Compares `candidate` with the leader, and returns False only if it is clearly worse.

        A candidate that is ahead by at least one standard error becomes the leader.
        """
        budget, leader = self._budget, self._leader or candidate
        total: int | None = max(self._first_round, len(candidate.episodes))
        while total:
            for policy in (candidate, leader):
                yield from budget.play(policy.weights, Stream.EVALUATION, policy.episodes, total)
            gap = paired_difference(_scores(candidate.episodes), _scores(leader.episodes[:total]))
            deciding = [*excesses(candidate.episodes, self._limits)]
            deciding += [] if leader is candidate else [gap]
            if all(map(self._is_settled, deciding)):
                break
            # An episode that the leader has not played costs double, as both have to play it.
            affordable, known = budget.affordable_episodes(), len(leader.episodes) - total
            total = next_total(total, min(affordable, (affordable + known) // 2))
        own, leaders = self._excess(candidate.episodes), self._excess(leader.episodes)
        if own or leaders:
            self._leader = candidate if own <= leaders else leader
            return own <= leaders
        if gap.lower_bound >= 0:
            self._leader = candidate
        if len(candidate.episodes) < _FIRST_ROUND:  # too few for a t-test to reject anything
            return gap.upper_bound >= 0
        return gap.value >= 0 or gap.p_value > _P_WORSE

    def _try_target(
        self, weights: Weights, stream: Stream, episodes: list[Episode]
    ) -> Procedure[float | None]:
        """Extends `episodes` to find out whether the weights reach `stop_at_score`.

        Returns the mean minus its standard error if that reaches the target, and otherwise None.
        """
        if (target := self._target) is None:
            return None
        if episodes and Estimate.of_mean(_scores(episodes)).upper_bound < target:
            return None
        total: int | None = max(self._full_evaluation, len(episodes))
        while total:
            yield from self._budget.play(weights, stream, episodes, total, may_end_run=True)
            mean = Estimate.of_mean(_scores(episodes))
            margin = mean._replace(value=mean.value - target)
            if mean.upper_bound < target or self._is_settled(margin):
                break
            total = next_total(total, self._budget.affordable_episodes())
        return (
            mean.lower_bound if mean.lower_bound >= target and not self._excess(episodes) else None
        )

    def _is_settled(self, difference: Estimate) -> bool:
        """Whether to stop playing more episodes to find the sign of `difference`."""
        if not self._is_adaptive:
            return True
        if not (difference.value or difference.standard_error):
            return difference.degrees_of_freedom + 1 >= _MAX_IDENTICAL
        return difference.p_value < _P_SETTLED


def _scores(episodes: Sequence[Episode]) -> list[float]:
    return [episode.score for episode in episodes]
