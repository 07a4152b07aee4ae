"""What a log's held-back steps say of a policy, and whether that can be trusted.

Fitted Q evaluation (Le et al. 2019) gives a policy's values V. By the performance difference lemma
(Kakade and Langford 2002), the policy would earn about V(s) - discount V(s') for a step of the log,
in the place of that step's reward. So no state outside the log is ever valued.
"""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from keras_a3c.estimates import Estimate

Measured = Mapping[str, np.ndarray]  # `OfflineUpdate.measure`'s numbers, with each step's `part`

MIN_VARIATION = 0.02  # of the actions' variance, which the observations have to leave unexplained
_P_CLEAR = 0.01
_MIN_SLOPE = 0.4  # real effects of actions have to be at least this share of the predicted ones
# The log's own estimate has to be within these shares of the real returns' mean size and spread.
# The method is checked no more finely than that, so a smaller gain is not claimed.
_TOLERANCE = 0.05, 0.5
_DIVERGENCE_AT_EVEN_ODDS = 0.05  # in nats, where predicted effects have as much noise as signal


@dataclasses.dataclass
class Fit:
    """How closely the clone follows the log's held-back steps.

    Attributes:
        variation: the share of the actions' variance that it leaves unexplained.
    """

    loss: float
    variation: float

    @classmethod
    def of(cls, held_back: Measured) -> Self:
        actions = held_back["action"].astype(np.float64)
        errors = np.mean(np.square(actions - held_back["mean_action"]), axis=0).sum()
        return cls(float(held_back["loss"].mean()), float(errors / (actions.var(0).sum() or 1)))

    @property
    def has_varied(self) -> bool:
        return self.variation >= MIN_VARIATION


@dataclasses.dataclass
class Appraisal:
    """One policy, as the held-back steps show it. Each list has a sum for each held-back part.

    Attributes:
        gains: of what the policy would earn beyond the logged rewards.
        predicted: of x^2, where x is the predicted effect of the logged action's deviation.
        confirmed: of x y, where y is the effect that the step then had.
        leaves_log: the share of steps in which its action is one that the log seldom has.
    """

    gains: list[float]
    predicted: list[float]
    confirmed: list[float]
    leaves_log: float

    @classmethod
    def of(cls, held_back: Measured, learned: Measured) -> Self:
        # Values converge slowest in their common level, whose error this mean reveals.
        bias = float(np.mean(_outcomes(learned) - learned["action_value"]))
        outcomes, parts = _outcomes(held_back) - bias, np.unique_inverse(held_back["part"])[1]
        expected = held_back["action_value"] - held_back["usual_value"]
        terms = (
            held_back["value"] - outcomes,
            expected * expected,
            expected * (outcomes - held_back["usual_value"]),
        )
        gains, predicted, confirmed = (np.bincount(parts, each).tolist() for each in terms)
        return cls(gains, predicted, confirmed, float(np.mean(held_back["leaves_log"])))

    @property
    def slope(self) -> float:
        return sum(self.confirmed) / (sum(self.predicted) or 1)

    @property
    def safe_divergence(self) -> float:
        """How far a policy may follow these critics, in a distance that grows with their accuracy.

        The slope is the signal's share of the variance of the predicted effects.
        """
        signal_to_noise = self.slope / (1 - self.slope) if self.slope < 1 else math.inf
        return _DIVERGENCE_AT_EVEN_ODDS * signal_to_noise**2

    @property
    def predicts_effects(self) -> bool:
        """Whether actions that the critics preferred really did better, on held-back steps."""
        return self.slope >= _MIN_SLOPE and _is_clearly_positive(self.confirmed)


def _outcomes(steps: Measured) -> np.ndarray:
    return np.asarray(steps["reward"].astype(np.float64) + steps["next_value"])


def _is_clearly_positive(sample: Any) -> bool:
    mean = Estimate.of_mean(sample)
    return mean.value > 0 and mean.p_value < _P_CLEAR


@dataclasses.dataclass
class Evidence:
    """All that a run has found. A checkpoint stores it.

    Attributes:
        returns: the real sum of the rewards in each held-back part.
        episodes: how many episodes those parts amount to.
        may_sample: whether the action is all choices, and the user has not asked for `greedy`.
        appraisals: of the `log`'s controller, the greedy `clone` and the `improved` policy.
    """

    returns: list[float]
    episodes: float
    may_sample: bool = True
    fit: Fit | None = None
    appraisals: dict[str, Appraisal] = dataclasses.field(default_factory=dict)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        appraisals = {name: Appraisal(**each) for name, each in stored["appraisals"].items()}
        fit = stored["fit"] and Fit(**stored["fit"])
        return cls(stored["returns"], stored["episodes"], stored["may_sample"], fit, appraisals)

    @property
    def real_return(self) -> float:
        return sum(self.returns) / self.episodes

    def estimate(self, name: str) -> float:
        """Returns the estimated mean return of an episode."""
        return self.real_return + sum(self.appraisals[name].gains) / self.episodes

    @property
    def recovers_returns(self) -> bool:
        """Whether the method, applied to the log's own controller, gives the log's returns."""
        return bool(abs(np.mean(self.appraisals["log"].gains)) <= self._tolerance)

    @property
    def _tolerance(self) -> float:
        returns = np.array(self.returns)
        return float(max(_TOLERANCE[0] * np.abs(returns).mean(), _TOLERANCE[1] * returns.std()))

    def can_judge(self, name: str) -> bool:
        has_varied = self.fit is not None and self.fit.has_varied
        return has_varied and self.recovers_returns and self.appraisals[name].predicts_effects

    def beats_log(self, name: str) -> bool | None:
        """Whether a policy beats the log's controller, or None if the log cannot tell."""
        if not self.can_judge(name):
            return None
        own, error = self.appraisals[name].gains, self.appraisals["log"].gains
        is_large = np.mean(own) > max(self._tolerance, 2 * abs(np.mean(error)))
        return bool(is_large and _is_clearly_positive(np.subtract(own, error)))

    @property
    def chosen(self) -> str:
        """The policy to export: the best of those that beat the log, or else a clone.

        A controller may owe its returns to its rarer choices, as when they free it from a rut. So
        if the greedy clone is found to be no better, the export varies as the log does.
        """
        tried = [name for name in ("clone", "improved") if name in self.appraisals]
        if better := [name for name in tried if self.beats_log(name)]:
            return max(better, key=self.estimate)
        return "log" if tried and self.may_sample and self.can_judge("clone") else "clone"
