"""The trainer's side of the fork server. Only for Linux, where libraries are safe to fork."""

import contextlib
import errno
import fcntl
import os
import signal
import socket
import subprocess
import sys
import time
import weakref
from collections.abc import Sequence
from typing import NoReturn

from keras_a3c.machine import has_one_thread
from keras_a3c.runtime import fork_server
from keras_a3c.runtime.fork_server import NEWS
from keras_a3c.runtime.launching import Launcher, Process, Spawner, spawn, worker_environment


def best_launcher(*, from_here: bool) -> Launcher:
    """`from_here`: this process has imported TensorFlow, and run neither it nor users' code."""
    if sys.platform != "linux":
        return Spawner()
    return Forker(from_here=from_here and has_one_thread())


class ForkedProcess:
    """A worker that is the server's child, and so is known only by its news."""

    def __init__(self, news: int) -> None:
        os.set_blocking(news, False)
        self._news = news
        self._numbers: list[int] = []
        self._status: int | None = None
        weakref.finalize(self, os.close, news)

    @property
    def pid(self) -> int | None:
        self.poll()
        return self._numbers[0] if self._numbers else None

    def poll(self) -> int | None:
        with contextlib.suppress(BlockingIOError):
            while self._status is None:
                if not (news := os.read(self._news, NEWS.size)):
                    self._status = -signal.SIGKILL  # with the server, which would have said more
                    break
                self._numbers += NEWS.unpack(news)
                if len(self._numbers) == 2:
                    self._status = self._numbers[1]
        return self._status

    def wait(self, timeout: float | None = None) -> None:
        """Does not wait for a worker yet to be forked, which ends as it finds its lifeline cut."""
        started = time.monotonic()
        while self.pid and self.poll() is None:
            if timeout is not None and time.monotonic() - started >= timeout:
                raise subprocess.TimeoutExpired("worker", timeout)
            time.sleep(0.005)


class Forker:
    """Has workers forked, and starts another server if the first is killed."""

    def __init__(self, *, from_here: bool) -> None:
        self._cleanup = contextlib.ExitStack()
        self._start(from_here)

    def launch(self, descriptors: Sequence[int]) -> Process:
        ours, theirs = os.pipe()
        process = ForkedProcess(ours)
        try:
            socket.send_fds(self._requests, [b"."], [theirs, *descriptors])
        except ConnectionError:
            self.close()
            self._start(from_here=False)
            return self.launch(descriptors)
        except OSError as error:
            if error.errno != errno.ETOOMANYREFS:  # Linux limits a user's descriptors in flight
                raise
            return Spawner().launch(descriptors)
        finally:
            os.close(theirs)
        return process

    def close(self) -> None:
        self._cleanup.close()

    def _start(self, from_here: bool) -> None:
        self._requests, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._cleanup.enter_context(self._requests)
        with theirs:
            if from_here:
                self._fork(theirs)
            else:
                self._spawn(theirs)

    def _fork(self, requests: socket.socket) -> None:
        """The trainer then shares TensorFlow's memory too."""
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        if not (pid := os.fork()):
            _become_server(requests)
        self._cleanup.callback(_end, pid)

    def _spawn(self, requests: socket.socket) -> None:
        lifeline, ours = os.pipe()
        self._cleanup.callback(os.close, ours)
        process = spawn(fork_server.__name__, [requests.fileno(), lifeline])
        self._cleanup.enter_context(process)
        self._cleanup.callback(process.kill)
        # While it imports, it cannot look out for the trainer's death. So that sends it SIGIO.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, process.pid)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
        os.close(lifeline)


def _become_server(requests: socket.socket) -> NoReturn:
    """Leaves this copy of the trainer as `spawn` would have left a new process."""
    try:
        os.setpgid(0, 0)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, signal.SIG_DFL)
        os.dup2(nowhere := os.open(os.devnull, os.O_RDWR), 0)
        os.dup2(2, 1)
        # Lets go of every file, above all the claim on the run folder, which has to end with the
        # trainer. Their numbers stay taken, because a library may still write to one that it
        # remembers, as Python's resource tracker does, and would hit whatever had the number next.
        kept = {0, 1, 2, nowhere, requests.fileno()}
        for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - kept:
            os.dup2(nowhere, descriptor, inheritable=False)
        os.environ.update(worker_environment())
        fork_server.serve(requests)
    finally:
        os._exit(0)


def _end(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError, ChildProcessError):
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
