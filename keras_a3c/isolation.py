"""Runs a generator in a child process, so that a crash in native code ends only that process."""

import contextlib
import faulthandler
import os
import pickle
import signal
import sys
import time
from collections.abc import Callable, Generator, Iterator
from multiprocessing.connection import Connection, Pipe
from typing import Any, NoReturn

import cloudpickle

from keras_a3c.errors import ConfigError, UserCodeError
from keras_a3c.machine import has_one_thread
from keras_a3c.user_code import one_line, search_path, user_traceback

# Set in the child, to catch a module that starts training when it is imported.
ISOLATED_VARIABLE = "KERAS_A3C_ISOLATED"
_SECONDS_TO_END = 6.0  # for a child to close what it has opened
_SECONDS_BETWEEN_LOOKS = 0.2
_YIELDED, _RETURNED, _RAISED = range(3)

Conversation = Generator[Any, Any, None]


class Crashed(Exception):
    """The child is gone. The message says how, as in "was killed by SIGSEGV"."""


def how_it_ended(exit_code: int) -> str:
    """A negative code is a signal's number."""
    if exit_code >= 0:
        return f"exited with status {exit_code}"
    number = -exit_code
    name = signal.Signals(number).name if number in list(signal.Signals) else f"signal {number}"
    memory = " (perhaps for lack of memory)" if number == signal.SIGKILL else ""
    return f"was killed by {name}{memory}"


def isolated(function: Callable[[], Conversation]) -> Conversation:
    """Behaves as `function()` does, which runs in a child. Close the result to end the child.

    Raises:
        Crashed: if the child dies.
        ConfigError: for any exception in the child.
    """
    ours, theirs = Pipe()
    with theirs:
        pid, first_message = _start(function, ours, theirs)
    is_busy, exit_code, message = True, None, first_message
    try:
        while True:
            try:
                ours.send_bytes(message)
                # The child's own children may hold the pipe open after its death.
                while not ours.poll(_SECONDS_BETWEEN_LOOKS):
                    if (exit_code := _exit_code(pid)) is not None:
                        raise Crashed(how_it_ended(exit_code))
                kind, value = pickle.loads(ours.recv_bytes())
            except (EOFError, ConnectionError):
                exit_code = _wait(pid)
                raise Crashed(how_it_ended(exit_code)) from None
            is_busy = False
            if kind == _RETURNED:
                return
            if kind == _RAISED:
                raise value
            message, is_busy = cloudpickle.dumps((yield value)), True
    finally:
        ours.close()
        if exit_code is None:
            if is_busy:
                os.kill(pid, signal.SIGTERM)
            _wait(pid)


def _start(
    function: Callable[[], Conversation], ours: Connection, theirs: Connection
) -> tuple[int, bytes]:
    """Returns the child's id, and the first message for it. A fork is far quicker, where safe."""
    if sys.platform == "linux" and has_one_thread():
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        if not (pid := os.fork()):
            ours.close()
            _serve(theirs, function)
        return pid, pickle.dumps(None)
    try:
        pickled = cloudpickle.dumps(function)
    except Exception as error:
        raise ConfigError(f"The environment cannot be sent to another process: {error}") from error
    os.set_inheritable(theirs.fileno(), True)
    command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno())]
    return os.posix_spawn(
        sys.executable, command, os.environ | {"PYTHONPATH": search_path()}
    ), pickled


def _wait(pid: int) -> int:
    """Returns the child's exit code, having killed it if it takes too long."""
    deadline = time.monotonic() + _SECONDS_TO_END
    while (exit_code := _exit_code(pid)) is None:
        if time.monotonic() > deadline:
            os.kill(pid, signal.SIGKILL)
        time.sleep(0.005)
    return exit_code


def _exit_code(pid: int) -> int | None:
    ended, status = os.waitpid(pid, os.WNOHANG)
    return os.waitstatus_to_exitcode(status) if ended else None


def _serve(parent: Connection, function: Callable[[], Conversation] | None) -> NoReturn:
    """The child's main program. Unless it is a fork, the first message is its function."""
    try:
        os.environ[ISOLATED_VARIABLE] = "1"
        os.set_inheritable(parent.fileno(), False)
        os.dup2(2, 1)  # standard output is for results
        faulthandler.enable(2, all_threads=False)
        for number in (signal.SIGINT, signal.SIGHUP):  # those are the parent's to handle
            signal.signal(number, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
        with _errors_sent_to(parent):
            sent = pickle.loads(parent.recv_bytes())
            with contextlib.closing((function or sent)()) as conversation:
                reply = None
                while True:
                    parent.send_bytes(cloudpickle.dumps((_YIELDED, conversation.send(reply))))
                    reply = pickle.loads(parent.recv_bytes())
    finally:
        with contextlib.suppress(Exception):
            sys.stdout.flush()
        os._exit(1)


@contextlib.contextmanager
def _errors_sent_to(parent: Connection) -> Iterator[None]:
    """A traceback cannot be pickled, so the user's part of it travels as a note on the error."""
    try:
        yield
    except StopIteration:
        parent.send((_RETURNED, None))
    except Exception as error:
        cause = error.__cause__ if isinstance(error, ConfigError) else error
        sent = error if isinstance(error, ConfigError) else UserCodeError(one_line(error))
        if isinstance(sent, UserCodeError) and cause and (lines := user_traceback(cause)):
            sent.add_note(lines)
        parent.send((_RAISED, sent))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])), None)
