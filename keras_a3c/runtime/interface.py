"""What a runtime provides: workers that run a job on the latest weights, when asked to."""

import dataclasses
import pkgutil
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import cloudpickle
import numpy as np

from keras_a3c.envs.closing import SECONDS_TO_CLOSE_ENVS
from keras_a3c.errors import ConfigError

# Set in workers, to catch a module that starts training when a worker imports it.
WORKER_VARIABLE = "KERAS_A3C_WORKER"
SECONDS_TO_CLOSE = SECONDS_TO_CLOSE_ENVS + 1.5  # that a worker gets, before it is killed


class Weights(NamedTuple):
    version: int  # the number of updates behind them
    step: int
    vector: np.ndarray
    task: Any = None  # what a job is to do with them, if it has a choice. A few numbers at most


class Pulse:
    """Two counters by which a worker shows that it is getting on."""

    def __init__(self, counters: Any) -> None:
        self._counters = counters

    def beat(self) -> None:
        """Something begins that has to end within `runner_timeout`."""
        self._counters[0] += 1
        self._counters[1] = 1

    def prepare(self) -> None:
        """Something begins that may take longer, such as importing or tracing."""
        self._counters[0] += 1
        self._counters[1] = 0

    def read(self) -> tuple[int, bool]:
        """Returns the count, and whether `runner_timeout` applies."""
        return self._counters[0], bool(self._counters[1])


class Job(Protocol):
    def run(self, weights: Weights) -> Any: ...


@dataclasses.dataclass(frozen=True)
class JobSpec:
    """A job's class by name, so that workers start while the trainer imports TensorFlow."""

    entry_point: str
    arguments: dict[str, Any]

    def pickled(self) -> bytes:
        try:
            return bytes(cloudpickle.dumps(self))
        except Exception as error:
            raise ConfigError(
                f"The environment cannot be sent to a runner process: {error}"
            ) from error

    def create(self, pulse: Pulse, cleanup: Any) -> Job:
        """`cleanup` is an `ExitStack` that is unwound however the worker ends."""
        job: Job = pkgutil.resolve_name(self.entry_point)(pulse, cleanup, **self.arguments)
        return job


class Worker(Protocol):
    node: str | None  # the address of its machine, in a cluster

    def request(self) -> None:
        """Asks for one more result. Never blocks."""

    def receive(self) -> list[Any]:
        """Returns the results that have arrived. Never blocks. Raises `WorkerFailure`."""

    def pulse(self) -> tuple[int, bool]: ...

    def where(self) -> str:
        """Returns what is known of where it hangs."""


class Runtime(Protocol):
    def publish(self, weights: Weights) -> None: ...

    def start(self, job: JobSpec, queue_length: int) -> Worker: ...

    def wait(self, timeout: float) -> None:
        """Returns when a worker has news, or after `timeout` seconds."""

    def stop(self, workers: Sequence[Any]) -> None:
        """Lets workers close their environments, and kills those that take too long."""

    def close(self) -> None:
        """Stops every worker."""
