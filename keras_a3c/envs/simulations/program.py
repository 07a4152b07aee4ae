"""`exec:COMMAND`: a program in any language, as a Gymnasium environment."""

import contextlib
import json
import os
import select
import shlex
import subprocess
import time
from collections.abc import Callable
from typing import IO, Any, TypeVar

from keras_a3c.alarm import Overdue
from keras_a3c.console import warn
from keras_a3c.envs.simulations import protocol
from keras_a3c.envs.simulations.base import CallingEnv, Event
from keras_a3c.errors import ConfigError
from keras_a3c.isolation import how_it_ended
from keras_a3c.redaction import PLACEHOLDER
from keras_a3c.user_code import COMMAND_PREFIX

KWARGS_VARIABLE = "KERAS_A3C_ENV_KWARGS"
_SECONDS_BEFORE_A_HINT = 10.0  # for the first line, which has ten minutes in all
_SECONDS_TO_EXIT = 2.0
# A quick program answers sooner than a sleeping process wakes up, so the wait begins by polling.
_SECONDS_AWAKE = 1e-4
_FLUSH = "A program has to end each line with a newline, and then flush its standard output"
_Read = TypeVar("_Read")


class ProgramError(ChildProcessError):
    """The program has ended, or has broken the protocol."""


class _Finished(ProgramError):
    """It has exited with the status 0."""


def words_of(env_id: str) -> list[str]:
    """Splits `exec:COMMAND` as a shell would, though none is involved."""
    if PLACEHOLDER in env_id:
        raise ConfigError(
            "This policy was trained on a program whose command an export leaves out, because it "
            f"could hold a secret. Pass --env_id={COMMAND_PREFIX}COMMAND."
        )
    try:
        words = shlex.split(env_id.removeprefix(COMMAND_PREFIX))
    except ValueError as error:
        raise ConfigError(f"The command in {env_id} cannot be split: {error}.") from None
    if not words:
        raise ConfigError(f"{COMMAND_PREFIX} needs a command, as in {COMMAND_PREFIX}./simulator.")
    return words


class Program(CallingEnv):
    """Runs the command `words`, which finds `kwargs` as JSON in an environment variable."""

    def __init__(self, words: list[str], kwargs: dict[str, Any]) -> None:
        self._words, self._variables = words, {KWARGS_VARIABLE: json.dumps(kwargs)}
        self._process: subprocess.Popen[bytes] | None = None
        self._owes_answer = False
        self.observation_space, self.action_space = self._launch()

    def send_action(self, action: Any) -> None:
        """Lets the program begin its step. `step` then only waits for the result."""
        self._send(protocol.line_of("action", action))

    def close(self) -> None:
        """Closes the program's input, which tells it to exit. If it does not, it is killed."""
        self._end(_SECONDS_TO_EXIT)

    def _begin(self) -> Event:
        line = protocol.line_of("reset", int(self.np_random.integers(2**31)))
        if self._owes_answer:  # its next line would be taken for the new episode's
            self._end(0)
        if self._process:
            self._send(line)
            with contextlib.suppress(_Finished):  # a program may play one episode, and exit
                return self._receive(protocol.read_event)
        if self._launch() != (self.observation_space, self.action_space):
            raise ProgramError("the program declared other spaces when it was started again")
        self._send(line)
        return self._receive(protocol.read_event)

    def _answer(self, action: Any) -> Event:
        if not self._owes_answer:
            self.send_action(action)
        return self._receive(protocol.read_event)

    def _launch(self) -> tuple[Any, Any]:
        """Starts the program, and returns the spaces that it declares."""
        try:
            self._process = process = subprocess.Popen(
                self._words,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | self._variables,
            )
        except OSError as error:
            name = self._words[0]
            here = f" Write ./{name} for the file here." * (
                os.path.exists(name) and "/" not in name
            )
            raise ConfigError(f"Cannot run {name}: {error.strerror}.{here}") from None
        assert process.stdin and process.stdout
        self._input: IO[bytes] = process.stdin
        self._output: IO[bytes] = process.stdout
        self._poller = select.poll()
        self._poller.register(self._output, select.POLLIN)
        if not self._poller.poll(1000 * _SECONDS_BEFORE_A_HINT):
            warn(f"{self._words[0]} has not declared its spaces yet. {_FLUSH}.")
        return self._receive(protocol.read_spaces)

    def _send(self, line: bytes) -> None:
        self._owes_answer = True
        try:
            self._input.write(line)
            self._input.flush()
        except BrokenPipeError:
            pass  # `_receive` finds out what has happened

    def _receive(self, read: Callable[[bytes], _Read]) -> _Read:
        """Reads the program's next line with `read`. Any failure ends the program."""
        try:
            deadline = time.perf_counter() + _SECONDS_AWAKE
            while not self._poller.poll(0) and time.perf_counter() < deadline:
                os.sched_yield()
            line, self._owes_answer = self._output.readline(protocol.MAX_LINE_BYTES + 1), False
            return self._checked(line, read)
        except BaseException as error:
            self._end(0)
            if isinstance(error, Overdue):
                raise Overdue(f"the program (has it flushed its output?) gave {error}") from None
            raise

    def _checked(self, line: bytes, read: Callable[[bytes], _Read]) -> _Read:
        if not line:
            raise self._how_it_stopped()
        if len(line) > protocol.MAX_LINE_BYTES:
            raise ProgramError(
                f"the program wrote a line of over {protocol.MAX_LINE_BYTES:,} bytes"
            )
        try:
            return read(line)
        except ValueError as error:
            text = line[:200].decode(errors="replace").strip()
            raise ProgramError(f"the program wrote {text!r}, but {error}") from None

    def _how_it_stopped(self) -> ProgramError:
        assert self._process
        try:
            code = self._process.wait(_SECONDS_TO_EXIT)
        except subprocess.TimeoutExpired:
            return ProgramError("the program closed its standard output")
        kind = ProgramError if code else _Finished
        return kind(f"the program {how_it_ended(code)} while its next line was awaited")

    def _end(self, seconds: float) -> None:
        process, self._process, self._waiting = self._process, None, None
        self._owes_answer = False
        if process is None:
            return
        try:
            if seconds:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.communicate(timeout=seconds)
        finally:
            process.kill()
            with contextlib.suppress(BrokenPipeError), process:  # closes the pipes, and waits
                pass
