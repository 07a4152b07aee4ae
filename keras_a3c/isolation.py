"""Runs a generator in a child process, so that a crash in native code ends only that process."""

import contextlib
import faulthandler
import math
import os
import pickle
import signal
import sys
import time
from collections.abc import Callable, Generator, Iterator
from multiprocessing.connection import Connection, Pipe
from typing import Any, NoReturn

import cloudpickle

from keras_a3c.alarm import Overdue, seconds_to_start
from keras_a3c.errors import ConfigError, UserCodeError
from keras_a3c.machine import has_one_thread
from keras_a3c.progress_line import remind
from keras_a3c.user_code import one_line, search_path, user_traceback

# This variable is set in the child, to detect a user's module that starts training on import.
ISOLATED_VARIABLE = "KERAS_A3C_ISOLATED"
_EXIT_TIMEOUT_SECONDS = 6.0  # how long a child gets to clean up before it is killed
_POLL_SECONDS = 0.2
_YIELDED, _RETURNED, _RAISED = range(3)  # the kinds of message from the child

Conversation = Generator[Any, Any, None]


class Crashed(Exception):
    """The child process has died or hung. The message says how, such as "was killed by SIGSEGV"."""


def how_it_ended(exit_code: int) -> str:
    """Describes a process's exit code in words. A code of -N means that signal N killed it."""
    if exit_code >= 0:
        return f"exited with status {exit_code}"
    number = -exit_code
    name = signal.Signals(number).name if number in list(signal.Signals) else f"signal {number}"
    memory = " (perhaps for lack of memory)" if number == signal.SIGKILL else ""
    return f"was killed by {name}{memory}"


def isolated(function: Callable[[], Conversation], runner_timeout: float | None) -> Conversation:
    """Runs the generator `function()` in a child process, and relays what it yields and is sent.

    Closing the returned generator ends the child.

    Args:
        runner_timeout: unless it is None, the child has `seconds_to_start` for each answer. That
            also ends a hang in native code, which a `time_limit` inside the child cannot.

    Raises:
        Crashed: if the child dies, or does not answer in time.
        ConfigError: if the generator raises any exception.
    """
    parent_end, child_end = Pipe()
    with child_end:
        pid, first_message = _start_child(function, parent_end, child_end)
    child_is_busy, exit_code, message = True, None, first_message
    limit = seconds_to_start(runner_timeout) if runner_timeout else math.inf
    waiting = "waiting for the environment" + (f", which has {limit:g} s" if runner_timeout else "")
    try:
        while True:
            started = time.monotonic()
            try:
                parent_end.send_bytes(message)
                # Waiting for the pipe to close is not enough, because the child's own children may
                # keep it open after the child has died.
                while not parent_end.poll(_POLL_SECONDS):
                    remind(waiting, started)
                    if time.monotonic() - started > limit:
                        raise Crashed(
                            f"gave no answer in {limit:g} s. A larger --runner_timeout allows more"
                        )
                    if (exit_code := _poll_exit_code(pid)) is not None:
                        raise Crashed(how_it_ended(exit_code))
                kind, value = pickle.loads(parent_end.recv_bytes())
            except (EOFError, ConnectionError):
                exit_code = _wait_or_kill(pid)
                raise Crashed(how_it_ended(exit_code)) from None
            child_is_busy = False
            if kind == _RETURNED:
                return
            if kind == _RAISED:
                raise value
            message, child_is_busy = cloudpickle.dumps((yield value)), True
    finally:
        parent_end.close()
        if exit_code is None:
            if child_is_busy:
                os.kill(pid, signal.SIGTERM)
            _wait_or_kill(pid)


def _start_child(
    function: Callable[[], Conversation], parent_end: Connection, child_end: Connection
) -> tuple[int, bytes]:
    """Starts the child, and returns its process id and the first message to send to it.

    The child is forked where that is safe, because forking is far quicker. Otherwise it is a new
    interpreter, and the first message is the pickled `function`.
    """
    if sys.platform == "linux" and has_one_thread():
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        if not (pid := os.fork()):
            parent_end.close()
            _child_main(child_end, function)
        return pid, pickle.dumps(None)
    try:
        pickled = cloudpickle.dumps(function)
    except Exception as error:
        raise ConfigError(f"The environment cannot be sent to another process: {error}") from error
    os.set_inheritable(child_end.fileno(), True)
    command = [sys.executable, "-P", "-m", __name__, str(child_end.fileno())]
    environment = os.environ | {"PYTHONPATH": search_path()}
    return os.posix_spawn(sys.executable, command, environment), pickled


def _wait_or_kill(pid: int) -> int:
    """Waits for the child and returns its exit code. A child that takes too long is killed."""
    deadline = time.monotonic() + _EXIT_TIMEOUT_SECONDS
    while (exit_code := _poll_exit_code(pid)) is None:
        if time.monotonic() > deadline:
            os.kill(pid, signal.SIGKILL)
        time.sleep(0.005)
    return exit_code


def _poll_exit_code(pid: int) -> int | None:
    ended, status = os.waitpid(pid, os.WNOHANG)
    return os.waitstatus_to_exitcode(status) if ended else None


def _child_main(parent: Connection, function: Callable[[], Conversation] | None) -> NoReturn:
    """Runs the generator in the child. If `function` is None, it arrives as the first message."""
    try:
        os.environ[ISOLATED_VARIABLE] = "1"
        os.set_inheritable(parent.fileno(), False)
        os.dup2(2, 1)  # the command's standard output is reserved for its results
        faulthandler.enable(2, all_threads=False)
        for number in (signal.SIGINT, signal.SIGHUP):  # the parent handles these signals
            signal.signal(number, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
        with _errors_sent_to(parent):
            received_function = pickle.loads(parent.recv_bytes())
            with contextlib.closing((function or received_function)()) as generator:
                reply = None
                while True:
                    parent.send_bytes(cloudpickle.dumps((_YIELDED, generator.send(reply))))
                    reply = pickle.loads(parent.recv_bytes())
    finally:
        with contextlib.suppress(Exception):
            sys.stdout.flush()
        os._exit(1)


@contextlib.contextmanager
def _errors_sent_to(parent: Connection) -> Iterator[None]:
    """Tells the parent that the generator has returned, or which exception it has raised.

    A traceback cannot be pickled, so the user's frames are sent as text, in a note on the error.
    """
    try:
        yield
    except StopIteration:
        parent.send((_RETURNED, None))
    except (Exception, Overdue) as error:
        cause = error.__cause__ if isinstance(error, ConfigError) else error
        reported = error if isinstance(error, ConfigError) else UserCodeError(one_line(error))
        if isinstance(reported, UserCodeError) and cause and (lines := user_traceback(cause)):
            reported.add_note(lines)
        parent.send((_RAISED, reported))


if __name__ == "__main__":
    _child_main(Connection(int(sys.argv[1])), None)
