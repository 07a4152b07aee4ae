"""The part of a runner that lives on a Ray node."""

import asyncio
import contextlib
import os
import pickle
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import ray

from keras_a3c.envs.closing import SECONDS_TO_CLOSE_ENVS
from keras_a3c.model.backend import start_tensorflow_in_worker
from keras_a3c.runtime.failures import WorkerFailure, describe_failure
from keras_a3c.runtime.interface import WORKER_VARIABLE, HeartbeatCounter, Job, JobSpec, Weights


class Status(NamedTuple):
    """An actor's heartbeat, and where the actor runs."""

    beat: int
    timeout_applies: bool
    node: str  # the machine's address


class _Closing(BaseException):
    """Raised to end the job. An environment's `except Exception` does not catch it."""


class _InterruptingHeartbeat(HeartbeatCounter):
    """A heartbeat that can end the job at its next beat, as a thread cannot be sent a signal."""

    closing = False

    def beat(self) -> None:
        if self.closing:
            raise _Closing
        super().beat()


class JobHost:
    """Runs a job on one thread, and answers the trainer on another, also while the job hangs."""

    def __init__(self, pickled_job: bytes) -> None:
        os.environ[WORKER_VARIABLE] = "1"
        os.dup2(2, 1)  # Ray forwards both to the trainer, whose standard output is for results
        self._node = ray.util.get_node_ip_address()
        self._heartbeat = _InterruptingHeartbeat([0, 0])
        self._cleanup = contextlib.ExitStack()
        self._newest_weights: Weights | None = None
        self._thread = ThreadPoolExecutor(1)
        self._thread_id = self._thread.submit(threading.get_ident).result()
        self._job = self._thread.submit(self._create, pickled_job)

    async def run(self, weights: Weights, keeps_version: bool) -> Any:
        """Returns the job's result, or its `WorkerFailure`."""
        self._keep_newest(weights)
        return await asyncio.wrap_future(
            self._thread.submit(self._run, weights if keeps_version else None)
        )

    async def status(self, weights: Weights | None) -> Status | WorkerFailure:
        self._keep_newest(weights)
        if self._job.done() and isinstance(failure := self._job.result(), WorkerFailure):
            return failure
        return Status(*self._heartbeat.read(), self._node)

    async def stack_trace(self) -> str:
        return "".join(traceback.format_stack(sys._current_frames()[self._thread_id]))

    async def close(self) -> None:
        self._heartbeat.closing = True
        closing = asyncio.wrap_future(self._thread.submit(self._cleanup.close))
        await asyncio.wait([closing], timeout=1)
        if not closing.done():  # the job may be in a long step
            await asyncio.to_thread(self._cleanup.close)
            await asyncio.wait([closing], timeout=SECONDS_TO_CLOSE_ENVS)

    def _keep_newest(self, weights: Weights | None) -> None:
        """Remembers the newest weights, so that requests that are already queued use them too."""
        if weights and (self._newest_weights is None or weights.step > self._newest_weights.step):
            self._newest_weights = weights

    def _create(self, pickled_job: bytes) -> Job | WorkerFailure:
        try:
            start_tensorflow_in_worker()
            spec: JobSpec = pickle.loads(pickled_job)
            return spec.create(self._heartbeat, self._cleanup)
        except ModuleNotFoundError as error:
            cause = f"on {self._node} cannot import {error.name!r}. Install it on every node"
            return WorkerFailure(cause, fatal=True)
        except BaseException as error:
            return describe_failure(error, f"on {self._node} ")

    def _run(self, weights: Weights | None) -> Any:
        if isinstance(job := self._job.result(), WorkerFailure):
            return job
        try:
            self._heartbeat.beat()
            assert self._newest_weights is not None
            return job.run(weights or self._newest_weights)
        except BaseException as error:
            return describe_failure(error, f"on {self._node} ")
