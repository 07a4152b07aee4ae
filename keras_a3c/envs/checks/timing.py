"""Times an environment's steps, on the clock and against the speed of the machine."""

import contextlib
import dataclasses
import statistics
import time
from collections.abc import Iterator

import numpy as np

# The fixed calculation takes this long on the reference machine, a fast core of an AMD EPYC.
_REFERENCE_SECONDS = 45e-6
# A shared machine's speed can change twofold within a second, so it is measured all along.
_STEPS_BETWEEN_MEASUREMENTS = 25


@dataclasses.dataclass
class Timing:
    """What some steps took: on the clock, and of this process's CPU.

    Attributes:
        steps: of the whole batch. `agent_steps` counts each once for every row that played.
        slowness: measurements of how many times slower than the reference this machine was.
    """

    agent_steps: int = 0
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    slowness: list[float] = dataclasses.field(default_factory=list)
    steps: int = 0

    @contextlib.contextmanager
    def adding(self, agent_steps: int) -> Iterator[None]:
        """Times one step of the batch."""
        cpu_started, started = time.process_time(), time.perf_counter()
        yield
        self.seconds += time.perf_counter() - started
        self.cpu_seconds += time.process_time() - cpu_started
        if self.steps % _STEPS_BETWEEN_MEASUREMENTS == 0:
            self.slowness.append(_time_fixed_calculation() / _REFERENCE_SECONDS)
        self.steps, self.agent_steps = self.steps + 1, self.agent_steps + agent_steps

    @property
    def reference_step_seconds(self) -> float:
        """The time of one agent's step, scaled to the speed of the reference machine.

        An update slows down with the machine too. So this time, and not the clock's, says whether
        the runners or the trainer will be the slower side.
        """
        return self.seconds / self.agent_steps / statistics.median(self.slowness)


def _time_fixed_calculation() -> float:
    """Returns the seconds that a mix of plain Python and small NumPy calls takes."""
    numbers, started = np.ones(8), time.perf_counter()
    for _ in range(40):
        numbers = np.tanh(numbers) + sum(range(50))
    return time.perf_counter() - started
