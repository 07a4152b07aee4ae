"""The phases of a run that starts from a teacher, a log or loaded weights."""

import dataclasses
import enum
from typing import Any, Self

from keras_a3c.estimates import Estimate
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.storage.checkpoint import Checkpoint


class Phase(enum.StrEnum):
    CLONING = "cloning"
    HOLDING = "holding"  # the policy stays as it is, while its value is learned
    FADING = "fading"  # the policy improves, under a pull towards the teacher that falls to 0
    FREE = "free"


# In usual runs, as `pace.py` counts them. A log's cloning takes no steps, and ends by its own rule.
LENGTHS = {Phase.CLONING: 0.08, Phase.HOLDING: 0.04, Phase.FADING: 0.3}
# In a setback, an evaluation is below the clone's by this share of its size, beyond their noise.
_FAR_WORSE = 0.25
# After each setback the fading goes back by this share of its length, and is this much slower.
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
    warning: str = ""  # says that the clone scored far below its log

    @classmethod
    def of(cls, config: ResolvedConfig, resumed: Checkpoint | None) -> Self:
        if resumed:
            is_guided = config.imitate or config.load  # a resume may have turned these off
            return cls(**resumed.warm_start) if resumed.warm_start and is_guided else cls()
        if config.imitate:
            return cls(Phase.CLONING)
        return cls(Phase.HOLDING if config.load else Phase.FREE)

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def share_of(self, time: float) -> float:
        """Returns what a share of a usual run is as a share of the current phase."""
        return time / LENGTHS[Phase(self.phase)] * _SLOWER**-self.setbacks

    def add_evaluation(self, score: Estimate) -> None:
        """Strengthens a fading pull again, if the policy has fallen far behind the clone.

        The run's first evaluation is the clone's.
        """
        if self.floor is None:
            self.floor = score.lower_bound - _FAR_WORSE * abs(score.value)
        elif self.phase == Phase.FADING and score.upper_bound < self.floor:
            self.done, self.setbacks = max(0.0, self.done - _STEP_BACK), self.setbacks + 1

    def advance(self, share: float) -> None:
        """Adds to `done`, and begins the next phase if this one is over."""
        self.done += share
        if self.done >= 1 and self.phase != Phase.FREE:
            order = list(Phase)
            self.phase, self.done = order[order.index(Phase(self.phase)) + 1], 0.0
