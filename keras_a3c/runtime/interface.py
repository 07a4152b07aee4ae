"""The interface that the local and the Ray runtime share.

A runtime starts workers. Each worker holds one job, such as a runner or the evaluator, and runs
that job on published weights once for each request.
"""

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
SECONDS_TO_CLOSE = SECONDS_TO_CLOSE_ENVS + 1.5  # for a worker to exit, before it is killed


class Weights(NamedTuple):
    """One version of the network's weights, as the trainer publishes it to workers."""

    version: int  # the number of updates so far
    step: int  # the number of environment steps so far
    vector: np.ndarray  # all the weights, flattened
    task: Any = None  # a few numbers that instruct the job, such as which episodes to evaluate


class HeartbeatCounter:
    """A worker's heartbeat, from which the trainer can tell that the worker hangs.

    It is two integers: a count of beats, and whether `runner_timeout` applies to the current work.
    """

    def __init__(self, counters: Any) -> None:
        self._counters = counters

    def beat(self) -> None:
        """Reports the start of work that has to end within `runner_timeout`."""
        self._counters[0] += 1
        self._counters[1] = 1

    def prepare(self) -> None:
        """Reports the start of work that may take longer, such as importing or tracing."""
        self._counters[0] += 1
        self._counters[1] = 0

    def read(self) -> tuple[int, bool]:
        """Returns the count of beats, and whether `runner_timeout` applies."""
        return self._counters[0], bool(self._counters[1])


class Job(Protocol):
    """The work that a worker does for each request. Its result is sent to the trainer."""

    def run(self, weights: Weights) -> Any: ...


@dataclasses.dataclass(frozen=True)
class JobSpec:
    """Describes a job for a worker to create.

    The class is given as `module:name`, so that the trainer can start its workers before it has
    imported TensorFlow. A local worker lowers its priority by `niceness`.
    """

    entry_point: str
    arguments: dict[str, Any]
    niceness: int = 0

    def pickled(self) -> bytes:
        try:
            return bytes(cloudpickle.dumps(self))
        except Exception as error:
            raise ConfigError(
                f"The environment cannot be sent to a runner process: {error}"
            ) from error

    def create(self, heartbeat: HeartbeatCounter, cleanup: Any) -> Job:
        """Builds the job. `cleanup` is an `ExitStack` that the worker unwinds when it ends."""
        job: Job = pkgutil.resolve_name(self.entry_point)(heartbeat, cleanup, **self.arguments)
        return job


class Worker(Protocol):
    """The trainer's handle on one worker."""

    node: str | None  # the address of its machine, in a cluster

    def request(self) -> None:
        """Asks for one more result. Never blocks."""

    def receive(self) -> list[Any]:
        """Returns the results that have arrived. Never blocks. Raises `WorkerFailure`."""

    def heartbeat(self) -> tuple[int, bool]:
        """Returns the count of beats, and whether `runner_timeout` applies."""

    def stack_trace(self) -> str:
        """Returns where the job is executing, or an empty string if the worker does not answer."""


class Runtime(Protocol):
    """Starts and stops workers, and carries the weights to them."""

    def publish(self, weights: Weights) -> None: ...

    def start(self, job: JobSpec, queue_length: int) -> Worker: ...

    def wait(self, timeout: float) -> None:
        """Returns when a worker has sent something, or after `timeout` seconds."""

    def stop(self, workers: Sequence[Any]) -> None:
        """Lets workers close their environments, and kills those that take too long."""

    def close(self) -> None:
        """Stops every worker."""
