"""Closes environments within a time limit, and leaves nothing of theirs running."""

import collections
import contextlib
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
_SECONDS_IN_TURN = 0.5


def child_processes(pid: int | str = "self") -> set[int]:
    """Linux lists them. Elsewhere the set is empty."""
    children: set[int] = set()
    with contextlib.suppress(OSError):
        for file in Path(f"/proc/{pid}/task").glob("*/children"):
            with contextlib.suppress(OSError):  # its thread has ended
                children.update(map(int, file.read_text().split()))
    return children


def close_all(envs: Sequence[Any], name: str, children_before: set[int]) -> None:
    """Closes each of `envs`. A failure is a warning, because the results are already there.

    They are closed in turn on this thread, which some simulators insist on. If that is slow, the
    rest get a thread each. If any fails, the processes started since `children_before` are killed.
    """
    waiting, closed, errors = collections.deque(envs), [], []
    over = threading.Event()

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

    def close_the_rest_together() -> None:
        if not over.wait(_SECONDS_IN_TURN if on_main_thread else 0):
            for _ in range(len(waiting)):
                threading.Thread(target=close_next, daemon=True).start()

    # Only the main thread can be interrupted, so no other may call a `close` that could hang.
    on_main_thread = threading.current_thread() is threading.main_thread()
    deadline = time.monotonic() + SECONDS_TO_CLOSE_ENVS
    threading.Thread(target=close_the_rest_together, daemon=True).start()
    with contextlib.suppress(Overdue), time_limit(SECONDS_TO_CLOSE_ENVS):
        while waiting and on_main_thread:
            close_next()
        while len(closed) + len(errors) < len(envs) and time.monotonic() < deadline:
            time.sleep(0.01)
    over.set()
    if len(closed) < len(envs):
        cause = (
            f"raised {one_line(errors[0])}" if errors else f"took over {SECONDS_TO_CLOSE_ENVS:g} s"
        )
        warn(f"close() of {name} {cause}. Any process that it started is killed.")
        for child in child_processes() - children_before:
            _kill_tree(child)


def _kill_tree(pid: int) -> None:
    children = child_processes(pid)
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, signal.SIGKILL)
    for child in children:
        _kill_tree(child)
