"""The trainer's side of the fork server. Only for Linux, where libraries are safe to fork."""

import contextlib
import errno
import fcntl
import os
import signal
import socket
import sys
import time
import weakref
from collections.abc import Sequence
from typing import NoReturn

from keras_a3c.machine import has_one_thread
from keras_a3c.runtime.local import fork_server
from keras_a3c.runtime.local.fork_server import STATUS_MESSAGE
from keras_a3c.runtime.local.launching import Launcher, Process, Spawner, spawn, worker_environment


def best_launcher(*, fork_this_process: bool) -> Launcher:
    """Returns the fastest launcher that is safe on this platform.

    Args:
        fork_this_process: whether the fork server may be a fork of this process. That is safe if
            it has imported TensorFlow, but has run neither TensorFlow nor the user's code.
    """
    if sys.platform != "linux":
        return Spawner()
    return Forker(fork_this_process=fork_this_process and has_one_thread())


class ForkedProcess:
    """A forked worker. The fork server is its parent, so its pid and exit status come by pipe."""

    def __init__(self, status_pipe: int) -> None:
        os.set_blocking(status_pipe, False)
        self._status_pipe = status_pipe
        self._numbers: list[int] = []  # the pid, and then the exit status
        weakref.finalize(self, os.close, status_pipe)

    @property
    def pid(self) -> int | None:
        self.poll()
        return self._numbers[0] if self._numbers else None

    def poll(self) -> int | None:
        with contextlib.suppress(BlockingIOError):
            while len(self._numbers) < 2:
                if not (message := os.read(self._status_pipe, STATUS_MESSAGE.size)):
                    # The worker has ended, and the server died before it could report how.
                    return -signal.SIGKILL
                self._numbers += STATUS_MESSAGE.unpack(message)
            return self._numbers[1]
        return None

    def wait(self, timeout: float) -> None:
        """Waits up to `timeout` for the worker to exit, unless the server has yet to fork it.

        Such a worker finds its shutdown pipe closed as soon as it starts, and ends itself.
        """
        deadline = time.monotonic() + timeout
        while self.pid and self.poll() is None and time.monotonic() < deadline:
            time.sleep(0.005)


class Forker:
    """The launcher that asks a fork server for workers, and replaces the server if it dies."""

    def __init__(self, *, fork_this_process: bool) -> None:
        self._cleanup = contextlib.ExitStack()
        self._start(fork_this_process)
        self._inherited: object = _inheritance()  # None once the server is in use

    def launch(self, descriptors: Sequence[int]) -> Process:
        # The server may have started before the user's module was imported, which may change these.
        if self._inherited not in (None, _inheritance()):
            self.close()
            self._start(fork_this_process=False)
        self._inherited = None
        read_end, write_end = os.pipe()
        process = ForkedProcess(read_end)
        try:
            socket.send_fds(self._requests, [b"."], [write_end, *descriptors])
        except ConnectionError:
            self.close()
            self._start(fork_this_process=False)
            return self.launch(descriptors)
        except OSError as error:
            if error.errno != errno.ETOOMANYREFS:  # Linux limits a user's descriptors in flight
                raise
            return Spawner().launch(descriptors)
        finally:
            os.close(write_end)
        return process

    def close(self) -> None:
        self._cleanup.close()

    def _start(self, fork_this_process: bool) -> None:
        self._requests, server_end = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._cleanup.enter_context(self._requests)
        with server_end:
            if fork_this_process:
                self._fork(server_end)
            else:
                self._spawn(server_end)

    def _fork(self, requests: socket.socket) -> None:
        """Forks the server from this process, so that the trainer shares its memory too."""
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        if not (pid := os.fork()):
            _become_server(requests)
        self._cleanup.callback(_kill_and_reap, pid)

    def _spawn(self, requests: socket.socket) -> None:
        """Starts the server as a new interpreter."""
        shutdown, write_end = os.pipe()
        self._cleanup.callback(os.close, write_end)
        process = spawn(fork_server.__name__, [requests.fileno(), shutdown])
        self._cleanup.enter_context(process)
        self._cleanup.callback(process.kill)
        # The server cannot watch for the trainer's death while it imports TensorFlow. With these
        # flags, the kernel ends the server with SIGIO when the trainer's end of the pipe closes.
        fcntl.fcntl(shutdown, fcntl.F_SETOWN, process.pid)
        fcntl.fcntl(shutdown, fcntl.F_SETFL, os.O_ASYNC)
        os.close(shutdown)


def _inheritance() -> object:
    """Returns what a server that started now would pass on to its workers."""
    return os.getcwd(), worker_environment()


def _become_server(requests: socket.socket) -> NoReturn:
    """Gives this fork of the trainer the state of a process from `spawn`, and runs the server."""
    try:
        os.setpgid(0, 0)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, signal.SIG_DFL)
        os.dup2(devnull := os.open(os.devnull, os.O_RDWR), 0)
        os.dup2(2, 1)
        # Release every inherited file, above all the run folder's lock, which has to end with the
        # trainer. The descriptors are redirected rather than closed: a library may still write to
        # one, as Python's resource tracker does, and would hit the next file to get that number.
        kept = {0, 1, 2, devnull, requests.fileno()}
        for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - kept:
            os.dup2(devnull, descriptor, inheritable=False)
        os.environ.update(worker_environment())
        fork_server.serve(requests)
    finally:
        os._exit(0)


def _kill_and_reap(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError, ChildProcessError):
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
