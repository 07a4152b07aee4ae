"""Compares a policy's scores with those of a baseline on the same seeds."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from keras_a3c.console import figure, with_interval
from keras_a3c.estimates import paired_difference, sign_flip_p_value

# A little under 5%, so that two equal policies are told apart no more often than that.
_P_CLEAR = 0.04


@dataclasses.dataclass(frozen=True)
class Baseline:
    """How a policy did beside a baseline.

    Attributes:
        mean: the baseline's mean score.
        difference: the policy's mean score minus the baseline's.
        interval: the difference's 95% interval. None if it was the same on every seed.
        wins: the share of the seeds on which the policy scored higher.
        clear: whether the difference is more than chance explains.
    """

    name: str
    mean: float
    difference: float
    interval: tuple[float, float] | None
    wins: float
    clear: bool

    @property
    def is_beaten(self) -> bool:
        return self.clear and self.difference > 0

    @property
    def judgement(self) -> str:
        """The verb of a sentence that begins with the policy, and ends with the baseline."""
        if self.difference <= 0:
            return "does not beat"
        return "clearly beats" if self.clear else "does not clearly beat"


def compare(scores: Sequence[float], name: str, its_scores: Sequence[float]) -> Baseline:
    """A t-test alone is too quick to call a few episodes, or skewed scores, clear."""
    gap, gaps = paired_difference(scores, its_scores), np.subtract(scores, its_scores)
    clear = gap.p_value <= _P_CLEAR and sign_flip_p_value(gaps) <= _P_CLEAR
    wins = float(np.mean(gaps > 0))
    return Baseline(name, float(np.mean(its_scores)), gap.value, gap.interval, wins, clear)


def describe_baseline(result: Baseline) -> str:
    return (
        f"The policy {result.judgement} {result.name}, which scores {figure(result.mean)} on the "
        f"same seeds. The difference is {'clear' if result.clear else 'within noise'}: "
        f"{with_interval(result.difference, result.interval)}. The policy is ahead in "
        f"{result.wins:.0%} of the episodes."
    )
