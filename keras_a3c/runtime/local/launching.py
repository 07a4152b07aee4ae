"""The interface for starting a local worker, and the launcher that starts a new interpreter."""

import os
import subprocess
import sys
from collections.abc import Sequence
from typing import Protocol

from keras_a3c.runtime.interface import WORKER_VARIABLE
from keras_a3c.user_code import search_path

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Process(Protocol):
    """The part of `subprocess.Popen` that the runtime uses. The process leads its own group."""

    @property
    def pid(self) -> int | None:
        """The process id, or None while the process is still to be forked."""

    def poll(self) -> int | None: ...

    def wait(self, timeout: float) -> object:
        """Waits for the exit. After `timeout`, it returns or raises `TimeoutExpired`."""


class Launcher(Protocol):
    """Starts worker processes."""

    def launch(self, descriptors: Sequence[int]) -> Process:
        """Starts `worker.main` on copies of `descriptors`. Never blocks."""

    def close(self) -> None: ...


class Spawner:
    """Starts each worker as a new interpreter, which has to import TensorFlow for itself."""

    def launch(self, descriptors: Sequence[int]) -> Process:
        return spawn("keras_a3c.runtime.local.worker", descriptors)

    def close(self) -> None:
        pass


def spawn(module: str, descriptors: Sequence[int]) -> subprocess.Popen[bytes]:
    """Runs a module in a new interpreter, which inherits `descriptors`."""
    return subprocess.Popen(
        command(module, descriptors),
        stdin=subprocess.DEVNULL,
        stdout=2,  # standard output is for results
        pass_fds=descriptors,
        process_group=0,  # so that Ctrl-C reaches only the trainer
        env=worker_environment(),
    )


def command(module: str, descriptors: Sequence[int]) -> list[str]:
    return [sys.executable, "-P", "-m", module, *map(str, descriptors)]


def worker_environment() -> dict[str, str]:
    return _ONE_THREAD | os.environ | {WORKER_VARIABLE: "1", "PYTHONPATH": search_path()}
