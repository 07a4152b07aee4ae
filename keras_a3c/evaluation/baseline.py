"""Compares a policy's scores with those of a baseline on the same seeds."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from keras_a3c.console import figure, with_interval
from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.envs.checks.early_endings import leads_only_by_crashing
from keras_a3c.estimates import differences, paired_difference, sign_flip_p_value
from keras_a3c.evaluation.limits import measure_limits
from keras_a3c.evaluation.roles import episodes_by_role, roles_compete
from keras_a3c.settings.limits import Bound

# A little under 5%, so that two equal policies are told apart no more often than that.
_P_CLEAR = 0.04


@dataclasses.dataclass(frozen=True)
class Difference:
    """The means of one number for a policy and its baseline, on the same seeds.

    Attributes:
        interval: the difference's 95% interval. None if it was the same on every seed.
        clear: whether the difference is more than chance explains.
    """

    policy: float
    baseline: float
    difference: float
    interval: tuple[float, float] | None
    clear: bool

    @classmethod
    def of(cls, own: Sequence[float], its: Sequence[float]) -> "Difference":
        """A t-test alone is too quick to call a few episodes, or skewed numbers, clear."""
        gap = paired_difference(own, its)
        clear = gap.p_value <= _P_CLEAR and sign_flip_p_value(differences(own, its)) <= _P_CLEAR
        return cls(float(np.mean(own)), float(np.mean(its)), gap.value, gap.interval, clear)


def compare_numbers(
    own: Sequence[Mapping[str, float]], its: Sequence[Mapping[str, float]]
) -> dict[str, Difference]:
    """Takes each episode's numbers. A name counts on the seeds where both sides have it."""
    compared = {}
    for name in dict.fromkeys(name for numbers in own for name in numbers):
        both = [
            (a[name], b[name]) for a, b in zip(own, its, strict=True) if name in a and name in b
        ]
        if both:
            compared[name] = Difference.of(*zip(*both, strict=True))
    return compared


@dataclasses.dataclass(frozen=True)
class Baseline:
    """How a policy did beside a baseline.

    Attributes:
        mean: the baseline's mean score.
        difference: the policy's mean score minus the baseline's.
        interval: the difference's 95% interval. None if it was the same on every seed.
        wins, ties: the shares of the seeds on which the policy scored higher, and the same.
        clear: whether the difference is more than chance explains.
        broken_limits: the names of the limits that the baseline clearly breaks.
        leads_by_crashing: the baseline scores higher only because it crashes sooner.
        info: the comparison of each number in the episodes' last `info`.
        roles: where different roles compete, the comparison in each. Only those then count.
    """

    name: str
    mean: float
    difference: float
    interval: tuple[float, float] | None
    wins: float
    clear: bool
    ties: float = 0.0
    broken_limits: list[str] = dataclasses.field(default_factory=list)
    leads_by_crashing: bool = False
    info: dict[str, Difference] = dataclasses.field(default_factory=dict)
    roles: dict[str, "Baseline"] = dataclasses.field(default_factory=dict)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Baseline":
        roles = {name: cls.from_json(each) for name, each in stored.get("roles", {}).items()}
        info = {name: Difference(**each) for name, each in stored.get("info", {}).items()}
        return dataclasses.replace(cls(**stored), info=info, roles=roles)

    @property
    def is_beaten(self) -> bool:
        return all(each.clear and each.difference > 0 for each in self.roles.values() or [self])

    @property
    def judgement(self) -> str:
        """The verb of a sentence that begins with the policy, and ends with the baseline."""
        if self.roles and not self.is_beaten:
            return "does not in every role clearly beat"
        if self.difference > 0:
            return "clearly beats" if self.clear else "does not clearly beat"
        if self.broken_limits or self.leads_by_crashing:  # a higher score does not make it better
            return "scores no more than"
        return "is clearly worse than" if self.clear else "does not beat"


def compare(
    episodes: Sequence[Episode],
    name: str,
    its_episodes: Sequence[Episode],
    limits: Mapping[str, Bound] = {},
    gamma: float = 1.0,
) -> Baseline | None:
    """Compares the episodes that have the same number and seed. Returns None if there are none."""
    its_by_seed = {(each.number, each.seed): each for each in its_episodes}
    own = [each for each in episodes if (each.number, each.seed) in its_by_seed]
    if not (its := [its_by_seed[each.number, each.seed] for each in own]):
        return None
    its_roles = episodes_by_role(its) if roles_compete(own) else {}
    roles = {
        role: _compared(played, name, its_roles[role], limits, gamma)
        for role, played in episodes_by_role(own).items()
        if role in its_roles
    }
    return dataclasses.replace(_compared(own, name, its, limits, gamma), roles=roles)


def _compared(
    own: list[Episode], name: str, its: list[Episode], limits: Mapping[str, Bound], gamma: float
) -> Baseline:
    scores, its_scores = ([each.score for each in side] for side in (own, its))
    gap, gaps = Difference.of(scores, its_scores), differences(scores, its_scores)
    return Baseline(
        name,
        gap.baseline,
        gap.difference,
        gap.interval,
        wins=float(np.mean(gaps > 0)),
        clear=gap.clear,
        ties=float(np.mean(gaps == 0)),
        info=compare_numbers([x.info for x in own], [x.info for x in its]),
        broken_limits=[key for key, x in measure_limits(its, limits).items() if x.is_broken],
        leads_by_crashing=leads_only_by_crashing(its, own, gamma),
    )


def describe_faults(result: Baseline) -> str:
    """Returns the sentences that say why the baseline's score is no fair mark, or else ""."""
    faults = [f"breaks the limit on {name!r}" for name in result.broken_limits]
    faults += ["scores more only because it crashes sooner"] * result.leads_by_crashing
    return f"The baseline, {result.name}, {' and '.join(faults)}." if faults else ""


def describe_baseline(result: Baseline, subject: str = "The policy") -> str:
    if result.roles:
        lines = (describe_baseline(x, f"As {role} it") for role, x in result.roles.items())
        return "\n".join(lines)
    ties = f", and level in {result.ties:.0%}" if result.ties else ""
    standing = "is clear" if result.clear else "is within noise"
    # A test of signs may doubt a difference whose interval leaves out 0.
    if not result.clear and result.interval and result.interval[0] * result.interval[1] > 0:
        standing = "rests on too few episodes to be clear"
    return (
        f"{subject} {result.judgement} {result.name}, which scores {figure(result.mean)} on the "
        f"same seeds. The difference {standing}: "
        f"{with_interval(result.difference, result.interval)}. The policy is ahead in "
        f"{result.wins:.0%} of the episodes{ties}."
    )
