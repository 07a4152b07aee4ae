"""Times an environment's steps, and says whether they are slow by a measure that load leaves be."""

import contextlib
import dataclasses
import resource
import statistics
import time
from collections.abc import Iterator

_WAITING_CPU_SHARE = 0.1  # below this, a simulator mostly waits for something else


@dataclasses.dataclass
class Timing:
    """What some steps took.

    Attributes:
        agent_steps: the steps of the batch, counted once for every row that played.
        seconds: on the clock, in all.
        costs, cpu_costs: of one agent's step. See `adding`.
    """

    agent_steps: int = 0
    seconds: float = 0.0
    costs: list[float] = dataclasses.field(default_factory=list)
    cpu_costs: list[float] = dataclasses.field(default_factory=list)

    @contextlib.contextmanager
    def adding(self, agent_steps: int) -> Iterator[None]:
        """Times one step of the batch.

        Other programs lengthen a step on the clock, but not in CPU time. So the clock counts only
        for a step that gave up the CPU of its own accord, as to wait for a simulator's process.
        """
        waits, cpu_started, started = _waits(), time.process_time(), time.perf_counter()
        yield
        seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started
        self.costs.append((seconds if _waits() > waits else cpu_seconds) / agent_steps)
        self.cpu_costs.append(cpu_seconds / agent_steps)
        self.seconds, self.agent_steps = self.seconds + seconds, self.agent_steps + agent_steps

    @property
    def cost(self) -> float:
        """The usual seconds of one agent's step, or 0 if none was timed."""
        return statistics.median(self.costs or [0.0])

    @property
    def mostly_waits(self) -> bool:
        return statistics.median(self.cpu_costs or [0.0]) < _WAITING_CPU_SHARE * self.cost


def _waits() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
