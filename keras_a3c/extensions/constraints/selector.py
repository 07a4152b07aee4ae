"""Chooses the policy with the highest score among those that keep the limits."""

from collections.abc import Callable, Sequence

from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.estimates import Estimate
from keras_a3c.evaluation.limits import excesses
from keras_a3c.settings.limits import limits_of
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.training.selection.requests import Procedure
from keras_a3c.training.selection.selector import Candidate, Selector


class SelectorWithinLimits(Selector):
    """`was_any_broken` returns whether some limit has been broken in the run so far."""

    def __init__(
        self, config: ResolvedConfig, best: Candidate | None, was_any_broken: Callable[[], bool]
    ) -> None:
        super().__init__(config, best)
        self._limits, self._was_any_broken = limits_of(config), was_any_broken
        self._limits_bind = False

    def evaluate(
        self, candidate: Candidate, max_steps: float, test_steps: float
    ) -> Procedure[None]:
        # This is read at the start, since training goes on while the episodes are played.
        self._limits_bind = self._was_any_broken()
        return super().evaluate(candidate, max_steps, test_steps)

    def _excess(self, episodes: Sequence[Episode]) -> float:
        """Returns the sum of the shares by which the limits may be broken.

        Each has a standard error added, because the policies that score highest are those that are
        just over a limit, and some of them look just under it.
        """
        estimates = excesses(episodes, self._limits) if episodes else []
        return sum(max(0.0, round(each.upper_bound, 9)) for each in estimates)

    def _to_settle(self, episodes: Sequence[Episode]) -> list[Estimate]:
        return excesses(episodes, self._limits) if self._limits_bind else []
