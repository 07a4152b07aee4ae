"""Chooses a run's best policy, and then tests it on episodes that had no part in the choice.

Every candidate plays the same fixed episodes, and is compared with the incumbent episode by
episode. The incumbent is the policy with the strongest results so far. The best policy, which is
the one that gets saved, is the latest one that is not clearly worse than the incumbent. If each
candidate were compared with the best policy instead, a run that got worse in steps too small to
detect would replace its best policy at every step.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.envs.checks.early_endings import discounted_returns, leads_only_by_crashing
from keras_a3c.estimates import Estimate, paired_difference
from keras_a3c.evaluation.repeats import period_of
from keras_a3c.runtime.interface import Weights
from keras_a3c.seeds import Stream
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.training.selection.requests import Budget, EvaluationRequest, Procedure, next_total

# The minimum numbers of episodes, which are played whatever they cost.
_FIRST_EPISODES, _FULL_EVALUATION, _MIN_TEST = 4, 10, 5
# A comparison ends early below this two-sided p-value. It is small because it is checked after
# every request.
_P_SETTLED = 0.005
# When a comparison has ended, a policy that is behind is rejected up to this two-sided p-value.
_P_WORSE = 0.2
# An improvement has to be this share of an episode's standard deviation, and to pass a two-sided
# p-value. The first needs a smaller one, as a run that has never improved gets more patience.
_LEAST_GAIN, _P_FIRST_IMPROVEMENT, _P_IMPROVEMENT = 0.2, 0.01, 0.2
_CLEAR_EXCESS = 0.1  # halving an excess is an improvement too, if it was larger than this
# After this many episodes with no difference, two policies count as equal, or a score as constant.
_MAX_IDENTICAL = 100
# Sampling replaces greedy actions below this two-sided p-value. While it is ahead, but not yet so
# clearly, it plays this many episodes whatever they cost.
_P_SAMPLING, _MIN_SAMPLING_EPISODES = 0.02, 12


@dataclasses.dataclass(eq=False)
class Candidate:
    """A policy that may become the best.

    Attributes:
        seconds: how long the run had taken when these weights were current.
        episodes: the fixed episodes that it has played so far.
        confirmation: the fresh episodes on which it confirmed `stop_at_score`, if it did.
        confirmed: the highest `stop_at_score` that both sets of episodes would have reached.
        samples: it samples its actions, in a run that left `greedy` open.
        has_improved: it clearly beat the last policy that did so, or else the first.
        episodes_used: how many episodes it played before the run resumed.
    """

    weights: Weights
    seconds: float
    episodes: list[Episode] = dataclasses.field(default_factory=list)
    confirmation: list[Episode] = dataclasses.field(default_factory=list)
    confirmed: float | None = None
    samples: bool = False
    has_improved: bool = False
    episodes_used: int = 0


class Selector:
    """Keeps the incumbent and the best policy. Its procedures compare and test policies.

    `max_steps` limits a procedure's environment steps, but its fewest episodes are always played.

    Args:
        best: the stored best policy, if the run has resumed.
    """

    def __init__(self, config: ResolvedConfig, best: Candidate | None) -> None:
        self.best = self._incumbent = self._last_improvement = best
        self._first = None if best and best.has_improved else best
        self._target, self._gamma = config.stop_at_score, config.gamma
        self._decides_the_end = not config.num_timesteps
        self._budget = Budget(best.episodes_used if best else 0)
        self._is_adaptive = config.eval_episodes == "auto"
        given = 0 if config.eval_episodes == "auto" else config.eval_episodes
        self._first_episodes = given or (
            _FULL_EVALUATION if config.eval_interval else _FIRST_EPISODES
        )
        self._full_evaluation = given or _FULL_EVALUATION
        self._min_test = max(2, given) if given else _MIN_TEST

    @property
    def spent(self) -> int:
        """How many steps have been played in all."""
        return self._budget.spent

    @property
    def unspent(self) -> float:
        """The part of its budget that the last procedure did not spend."""
        return max(0.0, self._budget.left)

    def evaluate(
        self, candidate: Candidate, max_steps: float, test_steps: float
    ) -> Procedure[None]:
        """Makes `candidate` the best, if it is not clearly worse or it confirms `stop_at_score`."""
        self._budget.left = max_steps
        best, is_not_worse = self.best, (yield from self._is_not_worse(candidate))
        if best and self._excess(best.episodes) < self._excess(candidate.episodes):
            # More episodes may have shown that the incumbent breaks a limit after all.
            self._incumbent = min(
                self._incumbent or best, best, key=lambda c: self._excess(c.episodes)
            )
        elif is_not_worse:
            self.best = candidate
        if (earlier := self._last_improvement) and earlier is not candidate:
            if self._decides_the_end:
                yield from self._compare(candidate, earlier, len(candidate.episodes))
            candidate.has_improved = self._clearly_beats(candidate, earlier)
        if not earlier:
            self._first = candidate
        if candidate.has_improved or not earlier:
            self._last_improvement = candidate
        # With fewer episodes, an unlucky few would keep a good policy from ever being confirmed.
        left, self._budget.left = self._budget.left, test_steps
        fixed_low = yield from self._try_target(candidate, Stream.EVALUATION, candidate.episodes)
        if fixed_low is None:
            self._budget.left += left - test_steps
            return
        self._budget.left, fresh = test_steps, list[Episode]()
        fresh_low = yield from self._try_target(candidate, Stream.CONFIRMATION, fresh)
        if fresh_low is not None:
            candidate.confirmation, candidate.confirmed = fresh, min(fixed_low, fresh_low)
            self.best = candidate

    def reconsider(self, max_steps: float) -> Procedure[None]:
        """Makes the incumbent the best policy, if more episodes show that it is clearly better."""
        self._budget.left = max_steps
        if self.best and not (yield from self._is_not_worse(self.best)):
            self.best = self._incumbent

    def try_sampling(self, sampling: Candidate, max_steps: float) -> Procedure[None]:
        """Makes `sampling` the best policy, if it clearly beats the current best."""
        assert self.best is not None
        budget, best = self._budget, self.best
        if best.samples:
            yield from self.evaluate(sampling, max_steps, max_steps)
            return
        budget.left = max_steps
        total: int | None = self._first_episodes
        while total:
            gap = yield from self._compare(sampling, best, total)
            own, best_excess = self._excess(sampling.episodes), self._excess(best.episodes)
            if (not best_excess and gap.upper_bound <= 0) or self._is_settled(gap):
                break
            affordable = budget.affordable_episodes() // 2
            if gap.lower_bound > 0:
                affordable = max(affordable, _MIN_SAMPLING_EPISODES - total)
            total = next_total(total, affordable)
        if not own and (best_excess or (gap.value > 0 and gap.p_value < _P_SAMPLING)):
            self.best = self._incumbent = sampling

    def test(self, max_steps: float) -> Procedure[list[Episode]]:
        """Plays the best policy's test, and returns the episodes that give the run's score.

        The episodes that confirmed `stop_at_score` will not do, because they had to reach it.
        """
        assert self.best is not None
        budget, best, episodes = self._budget, self.best, list[Episode]()
        budget.left = max_steps
        fewest = max(self._min_test, len(best.confirmation))
        total: int | None = max(fewest, min(budget.affordable_episodes() // 2, 50))
        while total:
            yield from budget.play(best.weights, Stream.TEST, episodes, total, samples=best.samples)
            is_constant = total >= _MAX_IDENTICAL and len(set(_scores(episodes))) == 1
            if is_constant or period_of(episodes):
                break
            total = next_total(total, budget.affordable_episodes())
        return episodes

    def play_baseline(self, test: list[Episode]) -> Procedure[list[Episode]]:
        """Returns the baseline's episodes on the seeds and data of `test`, or none if it failed."""
        assert self.best is not None
        task = EvaluationRequest(Stream.TEST, 0, len(test), test[0].position or 0, of_baseline=True)
        return (yield self.best.weights._replace(task=task)).episodes

    def _compare(self, candidate: Candidate, other: Candidate, total: int) -> Procedure[Estimate]:
        """Has both play `total` fixed episodes, and returns by how much `candidate` is ahead.

        That is in score, unless one of them leads only by crashing sooner.
        """
        for each in (candidate, other):
            yield from self._budget.play(
                each.weights, Stream.EVALUATION, each.episodes, total, samples=each.samples
            )
        return self._lead(candidate.episodes, other.episodes[:total])[0]

    def _lead(self, own: list[Episode], others: list[Episode]) -> tuple[Estimate, float]:
        """Returns by how much `own` is ahead, and the standard deviation of one of its episodes."""
        sides = own, others
        values: list[Any] = list(map(_scores, sides))
        if any(leads_only_by_crashing(a, b, self._gamma) for a, b in (sides, sides[::-1])):
            values = [discounted_returns(side, self._gamma) for side in sides]
        return paired_difference(*values), float(np.std(values[0]))

    def _clearly_beats(self, candidate: Candidate, earlier: Candidate) -> bool:
        """Judges on the episodes that both have played already."""
        count = min(len(candidate.episodes), len(earlier.episodes))
        own, earlier_excess = self._excess(candidate.episodes), self._excess(earlier.episodes)
        if own or earlier_excess > _CLEAR_EXCESS:
            return earlier_excess > max(_CLEAR_EXCESS, 2 * own)
        lead, deviation = self._lead(candidate.episodes[:count], earlier.episodes[:count])
        level = _P_FIRST_IMPROVEMENT if earlier is self._first else _P_IMPROVEMENT
        return lead.value > _LEAST_GAIN * deviation and lead.p_value < level

    def _excess(self, episodes: Sequence[Episode]) -> float:
        """Returns how far a policy is from being allowed. Scores count only where this is 0."""
        return 0.0

    def _to_settle(self, episodes: Sequence[Episode]) -> list[Estimate]:
        """Returns estimates besides the lead in score, whose signs more episodes should settle."""
        return []

    def _is_not_worse(self, candidate: Candidate) -> Procedure[bool]:
        """Compares `candidate` with the incumbent, and returns False only if it is clearly worse.

        A candidate that is ahead by at least one standard error becomes the incumbent.
        """
        budget, incumbent = self._budget, self._incumbent or candidate
        total: int | None = max(self._first_episodes, len(candidate.episodes))
        while total:
            gap = yield from self._compare(candidate, incumbent, total)
            deciding = self._to_settle(candidate.episodes)
            deciding += [] if incumbent is candidate else [gap]
            if all(map(self._is_settled, deciding)):
                break
            # An episode that the incumbent has not played costs double, as both have to play it.
            affordable, known = budget.affordable_episodes(), len(incumbent.episodes) - total
            total = next_total(total, min(affordable, (affordable + known) // 2))
        own, incumbent_excess = self._excess(candidate.episodes), self._excess(incumbent.episodes)
        if own or incumbent_excess:
            self._incumbent = candidate if own <= incumbent_excess else incumbent
            return own <= incumbent_excess
        if gap.lower_bound >= 0:
            self._incumbent = candidate
        if len(candidate.episodes) < _FIRST_EPISODES:  # too few for a t-test to reject anything
            return gap.upper_bound >= 0
        return gap.value >= 0 or gap.p_value > _P_WORSE

    def _try_target(
        self, candidate: Candidate, stream: Stream, episodes: list[Episode]
    ) -> Procedure[float | None]:
        """Extends `episodes` to find out whether the candidate reaches `stop_at_score`.

        Returns the mean minus its standard error if that reaches the target, and otherwise None.
        """
        if (target := self._target) is None:
            return None
        if episodes and Estimate.of_mean(_scores(episodes)).upper_bound < target:
            return None
        total: int | None = max(self._full_evaluation, len(episodes))
        while total:
            yield from self._budget.play(
                candidate.weights, stream, episodes, total, samples=candidate.samples
            )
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
