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
from collections.abc import Sequence
from typing import Any, NamedTuple

from keras_a3c.isolation import how_it_ended
from keras_a3c.runtime import shared_memory
from keras_a3c.runtime.failures import WorkerFailure
from keras_a3c.runtime.interface import SECONDS_TO_CLOSE, JobSpec, Pulse, Weights
from keras_a3c.runtime.launching import Launcher

RESULT, FAILURE = b".", b"!"


class Channels(NamedTuple):
    """The descriptors that a worker inherits, before those of its slots."""

    requests: int  # pipe: a byte for each result wanted
    notices: int  # pipe: RESULT or FAILURE
    lifeline: int  # pipe: never written. It closes when the trainer stops the worker, or dies
    weights: int
    job: int
    pulse: int
    failure: int
    stack: int  # where a worker that hangs writes its traceback, on SIGUSR1


class LocalWorker:
    node: str | None = None

    def __init__(self, job: JobSpec, queue_length: int, weights: int, launcher: Launcher) -> None:
        pickled_job = job.pickled()
        their_requests, self._requests = os.pipe()
        self.notices, their_notices = os.pipe()
        their_lifeline, self._lifeline = os.pipe()
        theirs = (their_requests, their_notices, their_lifeline)
        self._files = [shared_memory.new_file() for _ in range(4 + queue_length)]
        self._channels = Channels(*theirs, weights, *self._files[:4])
        self._slots = self._files[4:]
        self._received = 0
        self._pulse = Pulse(shared_memory.counters(self._channels.pulse))
        shared_memory.put(self._channels.job, pickled_job)
        os.set_blocking(self.notices, False)
        self._process = launcher.launch([*self._channels, *self._slots])
        for descriptor in theirs:
            os.close(descriptor)

    def request(self) -> None:
        with contextlib.suppress(BrokenPipeError):  # `receive` reports the death
            os.write(self._requests, b".")

    def receive(self) -> list[Any]:
        status = self._process.poll()
        try:
            notices = os.read(self.notices, 4096)
        except BlockingIOError:
            notices = b""
        if FAILURE in notices:
            raise shared_memory.get(self._channels.failure)
        if status is not None:
            raise WorkerFailure(how_it_ended(status), self._stack())
        first, self._received = self._received, self._received + len(notices)
        return [
            shared_memory.get(self._slots[n % len(self._slots)])
            for n in range(first, self._received)
        ]

    def pulse(self) -> tuple[int, bool]:
        return self._pulse.read()

    def where(self) -> str:
        if self._process.poll() is None and (pid := self._process.pid):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGUSR1)
        time.sleep(0.1)
        return self._stack()

    def ask_to_end(self) -> None:
        os.close(self._lifeline)

    def end(self, deadline: float) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(max(0.0, deadline - time.monotonic()))
        # The whole group, so that a simulator that an environment started goes too.
        if pid := self._process.pid:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, signal.SIGKILL)
            with contextlib.suppress(subprocess.TimeoutExpired):  # the fork server may be frozen
                self._process.wait(SECONDS_TO_CLOSE)
        for descriptor in (self._requests, self.notices, *self._files):
            os.close(descriptor)

    def _stack(self) -> str:
        return os.pread(self._channels.stack, 20_000, 0).decode(errors="replace")


class LocalRuntime:
    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._weights_file = shared_memory.new_file()
        self._weights = shared_memory.WeightsBuffer(self._weights_file)
        self._workers: list[LocalWorker] = []
        self._selector = selectors.DefaultSelector()

    def publish(self, weights: Weights) -> None:
        self._weights.publish(weights)

    def start(self, job: JobSpec, queue_length: int) -> LocalWorker:
        worker = LocalWorker(job, queue_length, self._weights_file, self._launcher)
        self._workers.append(worker)
        self._selector.register(worker.notices, selectors.EVENT_READ)
        return worker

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
