"""Closes environments within a time limit, and kills their processes if closing fails."""

import collections
import contextlib
import glob
import os
import signal
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from keras_a3c.alarm import Overdue, time_limit
from keras_a3c.console import warn
from keras_a3c.user_code import one_line

SECONDS_TO_CLOSE_ENVS = 4.0
_SECONDS_TO_CLOSE_SERIALLY = 0.5  # after this, the remaining environments are closed in parallel


class NewChildren:
    """The child processes that the calling thread starts after this object is made.

    Only Linux lists a thread's children. Elsewhere `kill` does nothing.
    """

    def __init__(self) -> None:
        self._thread = f"self/task/{threading.get_native_id()}"
        self._earlier = _children(self._thread)

    def kill(self) -> None:
        for child in _children(self._thread) - self._earlier:
            _kill_tree(child)


def close_all(envs: Sequence[Any], name: str, children: NewChildren) -> None:
    """Closes each of `envs`. A failure is only a warning, because the work is already done.

    The environments are closed one after another on this thread, as some simulators require. If
    that is slow, each remaining one gets a thread of its own, unless it says that it must not. If a
    `close` raises or runs out of time, `children` are killed.
    """
    waiting, closed, errors = collections.deque(envs), [], []
    finished = threading.Event()
    may_use_threads = not any(
        getattr(getattr(env, "unwrapped", env), "closes_on_its_own_thread", False) for env in envs
    )

    def close_next() -> None:
        try:
            env = waiting.popleft()
        except IndexError:
            return
        try:
            env.close()
            closed.append(env)
        except Exception as error:
            errors.append(error)

    def watch() -> None:
        if may_use_threads and not finished.wait(_SECONDS_TO_CLOSE_SERIALLY):
            for _ in range(len(waiting)):
                threading.Thread(target=close_next, daemon=True).start()
        finished.wait(deadline - time.monotonic())
        if len(closed) < len(envs):
            cause = (
                f"raised {one_line(errors[0])}"
                if errors
                else f"took over {SECONDS_TO_CLOSE_ENVS:g} s"
            )
            warn(f"close() of {name} {cause}. Any process that it started is killed.")
            children.kill()

    # `time_limit` works only on the main thread. On another, the watcher still reports a hang.
    deadline = time.monotonic() + SECONDS_TO_CLOSE_ENVS
    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        with contextlib.suppress(Overdue), time_limit(SECONDS_TO_CLOSE_ENVS):
            while waiting:
                close_next()
            while len(closed) + len(errors) < len(envs) and time.monotonic() < deadline:
                time.sleep(0.01)
    finally:
        finished.set()
        watcher.join()


def _children(threads: str) -> set[int]:
    """Returns the child process ids of the threads that match a glob pattern under /proc."""
    children: set[int] = set()
    with contextlib.suppress(OSError):  # the process or a thread has ended
        for file in glob.glob(f"/proc/{threads}/children"):
            children.update(map(int, Path(file).read_text().split()))
    return children


def _kill_tree(pid: int) -> None:
    children = _children(f"{pid}/task/*")
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, signal.SIGKILL)
    for child in children:
        _kill_tree(child)
