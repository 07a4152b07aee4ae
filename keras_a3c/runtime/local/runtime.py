"""Workers as processes on this machine.

A queue is a ring of shared-memory slots. Only single bytes go through pipes, and a byte
is sent whole or not at all: a worker frozen or killed in mid-send cannot block the trainer.
"""

import contextlib
import os
import selectors
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from keras_a3c.isolation import how_it_ended
from keras_a3c.runtime.failures import WorkerFailure
from keras_a3c.runtime.interface import SECONDS_TO_CLOSE, HeartbeatCounter, JobSpec, Weights
from keras_a3c.runtime.local import shared_memory
from keras_a3c.runtime.local.launching import Launcher

RESULT, FAILURE = b".", b"!"
NEWEST = 255  # in a request, in place of a slot of the weights buffer


class Channels(NamedTuple):
    """The file descriptors that a worker inherits. Those of its queue's slots follow these."""

    requests: int  # pipe: a byte for each result wanted, which says with which weights
    notices: int  # pipe: RESULT or FAILURE
    shutdown: int  # pipe: never written. It closes when the trainer stops the worker, or dies
    weights: int  # the `WeightsBuffer`
    job: int  # the pickled `JobSpec`
    heartbeat: int  # the counters of a `HeartbeatCounter`
    failure: int  # the pickled `WorkerFailure`, once FAILURE has been sent
    stack: int  # the worker writes its traceback here if it crashes, or on SIGUSR1


class LocalWorker:
    """Starts a worker process, and holds the trainer's end of its channels."""

    node: str | None = None

    def __init__(
        self,
        job: JobSpec,
        queue_length: int,
        weights: int,
        launcher: Launcher,
        slot: Callable[[], int],
    ) -> None:
        """`slot` returns the byte for a request."""
        pickled_job, self._slot = job.pickled(), slot
        worker_requests, self._requests = os.pipe()
        self.notices, worker_notices = os.pipe()
        worker_shutdown, self._shutdown = os.pipe()
        worker_ends = (worker_requests, worker_notices, worker_shutdown)
        self._files = [shared_memory.new_file() for _ in range(4 + queue_length)]
        self._channels = Channels(*worker_ends, weights, *self._files[:4])
        self._slots = self._files[4:]
        self._received = 0
        self._heartbeat = HeartbeatCounter(shared_memory.counters(self._channels.heartbeat))
        shared_memory.put(self._channels.job, pickled_job)
        os.set_blocking(self.notices, False)
        self._process = launcher.launch([*self._channels, *self._slots])
        for descriptor in worker_ends:
            os.close(descriptor)

    def request(self) -> None:
        with contextlib.suppress(BrokenPipeError):  # `receive` will report that the worker died
            os.write(self._requests, bytes([self._slot()]))

    def receive(self) -> list[Any]:
        exit_status = self._process.poll()
        try:
            notices = os.read(self.notices, 4096)
        except BlockingIOError:
            notices = b""
        if FAILURE in notices:
            raise shared_memory.get(self._channels.failure)
        if exit_status is not None:
            raise WorkerFailure(how_it_ended(exit_status), self._read_stack())
        first, self._received = self._received, self._received + len(notices)
        return [
            shared_memory.get(self._slots[n % len(self._slots)])
            for n in range(first, self._received)
        ]

    def heartbeat(self) -> tuple[int, bool]:
        return self._heartbeat.read()

    def stack_trace(self) -> str:
        if self._process.poll() is None and (pid := self._process.pid):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGUSR1)
        time.sleep(0.1)
        return self._read_stack()

    def ask_to_end(self) -> None:
        os.close(self._shutdown)

    def end(self, deadline: float) -> None:
        """Waits until `deadline` for the worker to exit, kills it, and closes its channels."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(max(0.0, deadline - time.monotonic()))
        # Kill the whole process group, which includes any simulator that an environment started.
        if pid := self._process.pid:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, signal.SIGKILL)
            with contextlib.suppress(subprocess.TimeoutExpired):  # the fork server may be frozen
                self._process.wait(SECONDS_TO_CLOSE)
        for descriptor in (self._requests, self.notices, *self._files):
            os.close(descriptor)

    def _read_stack(self) -> str:
        return os.pread(self._channels.stack, 20_000, 0).decode(errors="replace")


class LocalRuntime:
    """The `Runtime` whose workers are local processes, all reading one weights buffer."""

    def __init__(self, launcher: Launcher, max_lag: int | None = None) -> None:
        """Makes the weights buffer.

        Args:
            max_lag: if it is given, a request is answered with the weights that were the newest
                when
                it was made. At most so many may be published before that answer has arrived.
        """
        self._launcher, self._keeps_versions = launcher, max_lag is not None
        self._weights_file = shared_memory.new_file()
        self._weights = shared_memory.WeightsBuffer(self._weights_file, max_lag or 0)
        self._workers: list[LocalWorker] = []
        self._selector = selectors.DefaultSelector()

    def publish(self, weights: Weights) -> None:
        self._weights.publish(weights)

    def start(self, job: JobSpec, queue_length: int) -> LocalWorker:
        worker = LocalWorker(job, queue_length, self._weights_file, self._launcher, self._slot)
        self._workers.append(worker)
        self._selector.register(worker.notices, selectors.EVENT_READ)
        return worker

    def _slot(self) -> int:
        return self._weights.newest_slot if self._keeps_versions else NEWEST

    def wait(self, timeout: float) -> None:
        self._selector.select(timeout)

    def stop(self, workers: Sequence[LocalWorker]) -> None:
        for worker in workers:
            self._workers.remove(worker)
            self._selector.unregister(worker.notices)
            worker.ask_to_end()
        deadline = time.monotonic() + SECONDS_TO_CLOSE
        for worker in workers:
            worker.end(deadline)

    def close(self) -> None:
        self.stop(list(self._workers))
        self._selector.close()
        os.close(self._weights_file)
