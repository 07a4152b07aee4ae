"""Replaces workers that die or hang, and limits how far each may get ahead of the trainer."""

import collections
import dataclasses
import time
from collections.abc import Callable
from typing import Any

from keras_a3c.alarm import seconds_to_start
from keras_a3c.errors import SetTooLargeError, TrainingError
from keras_a3c.runtime.failures import WorkerFailure
from keras_a3c.runtime.interface import JobSpec, Runtime, Worker

POLL_SECONDS = 0.1  # the longest that the trainer waits before it checks signals and timers
_RESTART_WINDOW_SECONDS = 600.0  # `max_restarts` counts the failures within this window
_SECONDS_OF_ONE_INCIDENT = 5.0  # one node's failures within this time count as one


class Supervisor:
    """Decides whether a failed worker is replaced or ends the run. All pools share one."""

    def __init__(
        self, timeout: float | None, max_restarts: int, warn: Callable[[str], None]
    ) -> None:
        self.timeout = timeout
        self.restarts = 0
        self._max_restarts = max_restarts
        self._warn = warn
        self._failure_times: collections.deque[float] = collections.deque()
        self._incident_ends: dict[str | None, float] = {}  # by node

    def report(self, name: str, failure: WorkerFailure, in_a_row: int = 1) -> None:
        """Returns if the worker is to be replaced, and raises `TrainingError` if not.

        Args:
            in_a_row: how often this worker has failed since it last delivered a result. Hangs can
                be too slow to fill the window of time, so they are counted in this way too.
        """
        if failure.details:
            self._warn(f"Traceback of {name}:\n{failure.details.rstrip()}")
        message = " ".join([name, *(["on", failure.node] if failure.node else []), failure.cause])
        if failure.rows_needed:
            raise SetTooLargeError(message, failure.rows_needed)
        if failure.fatal:
            raise TrainingError(message)
        now = time.monotonic()
        # A lost node counts once, however many runners it had.
        if failure.node is None or now >= self._incident_ends.get(failure.node, now):
            self._incident_ends[failure.node] = now + _SECONDS_OF_ONE_INCIDENT
            self._failure_times.append(now)
        while self._failure_times[0] < now - _RESTART_WINDOW_SECONDS:
            self._failure_times.popleft()
        counts = {"in ten minutes": len(self._failure_times), "with no progress between": in_a_row}
        for when, count in counts.items():
            if count > self._max_restarts:
                raise TrainingError(
                    f"More than --max_restarts={self._max_restarts} failures {when}. The last: "
                    f"{message}"
                )
        self.restarts += 1
        self._warn(f"{message}. Replacing it.")


@dataclasses.dataclass
class _WorkerState:
    """What the pool knows of one worker. A replacement inherits the queue and the requests."""

    worker: Worker
    generation: int = 0  # how many workers have had this index before
    requested: int = 0  # results that were asked for and not yet received
    queue: collections.deque[Any] = dataclasses.field(default_factory=collections.deque)
    failures_in_a_row: int = 0  # of this worker's predecessors, since the last result
    last_beat: int = -1
    seconds_silent: float = 0.0


class Pool:
    """Workers of one kind, each with a bounded queue of results.

    No method waits for a result for longer than its `timeout`.

    Attributes:
        replaces_workers: if False, a worker's `WorkerFailure` is raised to the caller.
    """

    def __init__(
        self,
        runtime: Runtime,
        supervisor: Supervisor,
        names: list[str],
        job: Callable[[int, int], JobSpec],
        queue_length: int,
    ) -> None:
        """Starts a worker for each name.

        Args:
            job: returns a worker's job, given its index and how often it has been replaced.
        """
        self.runtime, self.replaces_workers = runtime, True
        self._supervisor, self._job, self._queue_length = supervisor, job, queue_length
        self._names: list[str] = []
        self._states: list[_WorkerState] = []
        for name in names:
            self.add(name)
        self._turn = 0
        self._last_poll = time.monotonic()

    def __len__(self) -> int:
        return len(self._states)

    def add(self, name: str) -> None:
        """Starts one more worker."""
        worker = self.runtime.start(self._job(len(self), 0), self._queue_length)
        self._names.append(name)
        self._states.append(_WorkerState(worker))

    def fill(self, depth: int) -> None:
        """Requests results until each worker is `depth` ahead, or `queue_length` if less."""
        for state in self._states:
            while state.requested + len(state.queue) < min(depth, self._queue_length):
                state.worker.request()
                state.requested += 1

    def take_from_each(self, timeout: float) -> list[Any]:
        """Returns one result from every worker, in their order, or none."""
        self._receive(0.0 if all(state.queue for state in self._states) else timeout)
        if not all(state.queue for state in self._states):
            return []
        return [state.queue.popleft() for state in self._states]

    def take_any(self, timeout: float) -> list[Any]:
        """Returns one result, or none. Workers that are ready take turns."""
        self._receive(0.0 if any(state.queue for state in self._states) else timeout)
        for _ in self._states:
            self._turn = (self._turn + 1) % len(self._states)
            if queue := self._states[self._turn].queue:
                return [queue.popleft()]
        return []

    def _receive(self, timeout: float) -> None:
        """Queues the results that have arrived, and replaces workers that have failed."""
        self.runtime.wait(timeout)
        now = time.monotonic()
        # A long gap between polls may mean that the machine slept, so it must not count as a hang.
        elapsed = min(now - self._last_poll, 0.25, (self._supervisor.timeout or 1) / 2)
        self._last_poll = now
        for index, state in enumerate(self._states):
            try:
                results = state.worker.receive()
                state.queue.extend(results)
                state.requested -= len(results)
                if results:
                    state.failures_in_a_row = 0
                self._check_heartbeat(state, elapsed)
            except WorkerFailure as failure:
                if not self.replaces_workers:
                    raise
                self._replace(index, failure)

    def _check_heartbeat(self, state: _WorkerState, elapsed: float) -> None:
        beat, timeout_applies = state.worker.heartbeat()
        healthy = not state.requested or beat != state.last_beat  # it is idle, or made progress
        state.seconds_silent = 0.0 if healthy else state.seconds_silent + elapsed
        state.last_beat = beat
        if (timeout := self._supervisor.timeout) is None:
            return
        if timeout_applies and state.seconds_silent > timeout:
            cause = f"hung for longer than --runner_timeout={timeout:g} s"
            raise WorkerFailure(cause, state.worker.stack_trace(), node=state.worker.node)
        if state.seconds_silent > (limit := seconds_to_start(timeout)):
            raise WorkerFailure(f"did not start within {limit:g} s", state.worker.stack_trace())

    def _replace(self, index: int, failure: WorkerFailure) -> None:
        old = self._states[index]
        self._supervisor.report(self._names[index], failure, in_a_row := old.failures_in_a_row + 1)
        self.runtime.stop([old.worker])
        worker = self.runtime.start(self._job(index, old.generation + 1), self._queue_length)
        self._states[index] = _WorkerState(
            worker, old.generation + 1, old.requested, old.queue, in_a_row
        )
        for _ in range(old.requested):
            worker.request()
