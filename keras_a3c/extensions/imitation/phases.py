"""The phases of a run that starts from an expert, a log or loaded weights."""

import dataclasses
import enum
from typing import Any, Self

from keras_a3c.estimates import Estimate
from keras_a3c.training.facts import RunFacts


class Phase(enum.StrEnum):
    CLONING = "cloning"
    CRITIC_WARM_UP = "holding"  # the policy stays as it is, while its value is learned
    ANNEALING = "fading"  # the policy improves, while the cloning loss's weight falls to 0
    FREE = "free"


# In shares of `Progress.horizon`. A log's cloning takes no steps, and ends by its own rule.
LENGTHS = {Phase.CLONING: 0.08, Phase.CRITIC_WARM_UP: 0.04, Phase.ANNEALING: 0.3}
# In a setback, an evaluation is below the clone's by this share of its size, beyond their noise.
_FAR_WORSE = 0.25
# After each one the annealing goes back by this share of its length, and is this much slower.
_STEP_BACK, _SLOWER = 0.35, 1.5


@dataclasses.dataclass
class Phases:
    """Where a run is among the phases. A checkpoint stores it."""

    phase: str = Phase.FREE
    done: float = 0.0  # the share of the phase that is over
    softening: float = 1.0  # see `Cloner.soften`
    report: str = ""  # says how closely the clone followed
    floor: float | None = None  # the score below which an evaluation is a setback
    setbacks: int = 0
    log_digest: str | None = None  # by which a resumed run notices another log
    warning: str = ""  # says that the clone scored far below its log

    @classmethod
    def of(cls, facts: RunFacts, stored: dict[str, Any] | None) -> Self:
        if facts.resumed:
            return cls(**stored or {})
        return cls(Phase.CLONING if facts.config.imitate else Phase.CRITIC_WARM_UP)

    @property
    def is_cloning(self) -> bool:
        return self.phase == Phase.CLONING

    @property
    def holds_policy(self) -> bool:
        return self.phase in (Phase.CLONING, Phase.CRITIC_WARM_UP)

    @property
    def left_to_anneal(self) -> float:
        return 1 - self.done if self.phase == Phase.ANNEALING else 0.0

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def phase_share(self, horizon_share: float) -> float:
        """Returns what a share of the horizon is as a share of the current phase."""
        return horizon_share / LENGTHS[Phase(self.phase)] * _SLOWER**-self.setbacks

    def add_evaluation(self, score: Estimate) -> None:
        """Raises the cloning loss's weight again, if the policy has fallen far behind the clone.

        The run's first evaluation is the clone's.
        """
        if self.floor is None:
            self.floor = score.lower_bound - _FAR_WORSE * abs(score.value)
        elif self.phase == Phase.ANNEALING and score.upper_bound < self.floor:
            self.done, self.setbacks = max(0.0, self.done - _STEP_BACK), self.setbacks + 1

    def advance(self, share: float) -> None:
        """Adds to `done`, and begins the next phase if this one is over."""
        self.done += share
        if self.done >= 1 and self.phase != Phase.FREE:
            order = list(Phase)
            self.phase, self.done = order[order.index(Phase(self.phase)) + 1], 0.0
