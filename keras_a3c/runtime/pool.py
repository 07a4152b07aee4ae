"""Keeps workers alive, and bounds how far each may get ahead."""

import collections
import dataclasses
import time
from collections.abc import Callable
from typing import Any

from keras_a3c.errors import TrainingError
from keras_a3c.runtime.failures import WorkerFailure
from keras_a3c.runtime.interface import JobSpec, Runtime, Worker

POLL_SECONDS = 0.1  # the longest that the trainer waits before it looks at signals and clocks
RESTART_WINDOW = 600.0
_SECONDS_TO_PREPARE = 600.0
_SECONDS_OF_ONE_INCIDENT = 5.0


class Supervisor:
    """Decides what a failure leads to. Runners and the evaluator share one."""

    def __init__(
        self, timeout: float | None, max_restarts: int, warn: Callable[[str], None]
    ) -> None:
        self.timeout = timeout
        self.restarts = 0
        self._max_restarts = max_restarts
        self._warn = warn
        self._recent: collections.deque[float] = collections.deque()
        self._incident_ends: dict[str, float] = {}  # by node

    def report(self, name: str, failure: WorkerFailure) -> None:
        """Returns if the worker is to be replaced, and raises `TrainingError` if not."""
        if failure.details:
            self._warn(f"Traceback of {name}:\n{failure.details.rstrip()}")
        what = " ".join([name, *(["on", failure.node] if failure.node else []), failure.cause])
        if failure.fatal:
            raise TrainingError(what)
        now = time.monotonic()
        if failure.node is None:
            self._recent.append(now)
        elif now >= self._incident_ends.get(failure.node, now):
            # A lost node counts once, however many runners it had.
            self._incident_ends[failure.node] = now + _SECONDS_OF_ONE_INCIDENT
            self._recent.append(now)
        while self._recent[0] < now - RESTART_WINDOW:
            self._recent.popleft()
        if len(self._recent) > self._max_restarts:
            raise TrainingError(
                f"More than --max_restarts={self._max_restarts} failures in ten minutes. The "
                f"last: {what}"
            )
        self.restarts += 1
        self._warn(f"{what}. Replacing it.")


@dataclasses.dataclass
class _Seat:
    worker: Worker
    generation: int = 0
    requested: int = 0  # asked for and not yet received
    queue: collections.deque[Any] = dataclasses.field(default_factory=collections.deque)
    last_beat: int = -1
    silence: float = 0.0


class Pool:
    """Workers with a bounded queue each. No method blocks for longer than it is told to."""

    def __init__(
        self,
        runtime: Runtime,
        supervisor: Supervisor,
        names: list[str],
        job: Callable[[int, int], JobSpec],
        queue_length: int,
    ) -> None:
        """`job(index, generation)` is a worker's job; each replacement is a new generation."""
        self.runtime = runtime
        self._supervisor, self._names, self._job = supervisor, names, job
        self._queue_length = queue_length
        self._seats = [_Seat(runtime.start(job(i, 0), queue_length)) for i in range(len(names))]
        self._turn = 0
        self._last_look = time.monotonic()

    def fill(self, depth: int) -> None:
        """Lets each worker get `depth` results ahead, at most `queue_length`."""
        for seat in self._seats:
            while seat.requested + len(seat.queue) < min(depth, self._queue_length):
                seat.worker.request()
                seat.requested += 1

    def take_from_each(self, timeout: float) -> list[Any]:
        """Returns one result from every worker, in their order, or none."""
        self._receive(lambda: all(seat.queue for seat in self._seats), timeout)
        if not all(seat.queue for seat in self._seats):
            return []
        return [seat.queue.popleft() for seat in self._seats]

    def take_any(self, timeout: float) -> list[Any]:
        """Returns one result, or none. Workers that are ready take turns."""
        self._receive(lambda: any(seat.queue for seat in self._seats), timeout)
        for _ in self._seats:
            self._turn = (self._turn + 1) % len(self._seats)
            if queue := self._seats[self._turn].queue:
                return [queue.popleft()]
        return []

    def _receive(self, ready: Callable[[], bool], timeout: float) -> None:
        self.runtime.wait(0.0 if ready() else timeout)
        now = time.monotonic()
        # Only time that the trainer saw pass counts: a long gap means that the machine slept.
        elapsed = min(now - self._last_look, 0.25, (self._supervisor.timeout or 1) / 2)
        self._last_look = now
        for index, seat in enumerate(self._seats):
            try:
                results = seat.worker.receive()
                seat.queue.extend(results)
                seat.requested -= len(results)
                self._check_pulse(seat, elapsed)
            except WorkerFailure as failure:
                self._replace(index, failure)

    def _check_pulse(self, seat: _Seat, elapsed: float) -> None:
        beat, timed = seat.worker.pulse()
        waiting = not seat.requested
        seat.silence = 0.0 if waiting or beat != seat.last_beat else seat.silence + elapsed
        seat.last_beat = beat
        if (timeout := self._supervisor.timeout) is None:
            return
        if timed and seat.silence > timeout:
            cause = f"hung for longer than --runner_timeout={timeout:g} s"
            raise WorkerFailure(cause, seat.worker.where(), node=seat.worker.node)
        if seat.silence > (limit := max(timeout, _SECONDS_TO_PREPARE)):
            raise WorkerFailure(f"did not start within {limit:g} s", seat.worker.where())

    def _replace(self, index: int, failure: WorkerFailure) -> None:
        old = self._seats[index]
        self._supervisor.report(self._names[index], failure)
        self.runtime.stop([old.worker])
        worker = self.runtime.start(self._job(index, old.generation + 1), self._queue_length)
        self._seats[index] = _Seat(worker, old.generation + 1, old.requested, old.queue)
        for _ in range(old.requested):
            worker.request()
