"""Chooses the policy with the highest score among those that keep the limits."""

from collections.abc import Callable, Sequence

from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.estimates import Estimate
from keras_a3c.evaluation.limits import excesses
from keras_a3c.settings.limits import limits_of
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.training.selection.selector import Candidate, Selector


class SelectorWithinLimits(Selector):
    """`have_bound` returns whether some limit has been broken in the run so far."""

    def __init__(
        self, config: ResolvedConfig, best: Candidate | None, have_bound: Callable[[], bool]
    ) -> None:
        super().__init__(config, best)
        self._limits, self._have_bound = limits_of(config), have_bound

    def _excess(self, episodes: Sequence[Episode]) -> float:
        """Returns the sum of the shares by which the limits may be broken.

        Each has a standard error added, because the policies that score highest are those that are
        just over a limit, and some of them look just under it.
        """
        estimates = excesses(episodes, self._limits) if episodes else []
        return sum(max(0.0, round(each.upper_bound, 9)) for each in estimates)

    def _to_settle(self, episodes: Sequence[Episode]) -> list[Estimate]:
        return excesses(episodes, self._limits) if self._have_bound() else []
