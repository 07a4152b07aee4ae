"""The phases of a run that starts from a teacher, a log or loaded weights."""

import dataclasses
import enum
from typing import Any, Self

from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.storage.checkpoint import Checkpoint


class Phase(enum.StrEnum):
    CLONING = "cloning"
    HOLDING = "holding"  # the policy stays as it is, while its value is learned
    FADING = "fading"  # the policy improves, under a pull towards the teacher that falls to 0
    FREE = "free"


# In usual runs, as `pace.py` counts them. A log's cloning takes no steps, and ends by its own rule.
LENGTHS = {Phase.CLONING: 0.08, Phase.HOLDING: 0.04, Phase.FADING: 0.3}


@dataclasses.dataclass
class Phases:
    """Where a run is among the phases. A checkpoint stores it."""

    phase: str = Phase.FREE
    done: float = 0.0  # the share of the phase that is over
    softening: float = 1.0  # see `Cloner.soften`
    report: str = ""  # says how closely the clone followed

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

    def advance(self, share: float) -> None:
        """Adds to `done`, and begins the next phase if this one is over."""
        self.done += share
        if self.done >= 1 and self.phase != Phase.FREE:
            order = list(Phase)
            self.phase, self.done = order[order.index(Phase(self.phase)) + 1], 0.0
