"""Messages and progress for the user, all on standard error."""

import errno
import os
import shlex
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self, TextIO

from tqdm import tqdm

from keras_a3c.redaction import scrubbed


class _Outliving:
    """A stream that drops its text once its pipe or its terminal has been closed."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._attempt(self._stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def _attempt(self, method: Any, *arguments: str) -> None:
        try:
            method(*arguments)
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EIO):
                raise
            # What is still in the buffer goes there too, when Python flushes it on exit.
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())


def outlive_readers() -> None:
    """Keeps any `print`, an environment's included, from failing. Only for our own processes."""
    sys.stdout, sys.stderr = (stream and _Outliving(stream) for stream in (sys.stdout, sys.stderr))
    tqdm.set_lock(threading.RLock())  # its own is shared with forks, and a killed one may hold it


def say(message: str) -> None:
    """Prints a line without breaking a progress bar."""
    with tqdm.external_write_mode(sys.stderr):
        print(scrubbed(message), file=_Outliving(sys.stderr), flush=True)


def warn(message: str) -> None:
    say(f"Warning: {message}")


def figure(value: float) -> str:
    """Writes a score of any size so that its first digits show."""
    return f"{value:.2f}" if abs(value) >= 1 or value == 0 else f"{value:.3g}"


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def path_argument(path: Path) -> str:
    """A path that can be pasted into a shell, and that no command takes for a flag."""
    return shlex.quote(f"./{path}" if str(path).startswith("-") else str(path))


class Progress:
    """A bar on a terminal. Anywhere else, such as a log file, a plain line every few seconds."""

    _SECONDS_BETWEEN_LINES = 10.0

    def __init__(self, total: int, unit: str, initial: int = 0) -> None:
        initial = min(initial, total)
        self._total, self._unit, self._done, self._note = total, unit, initial, ""
        self._last_time, self._last_done = time.monotonic(), initial
        self._bar = None
        if sys.stderr.isatty():
            self._bar = tqdm(
                total=total,
                initial=initial,
                unit=f" {unit}",
                unit_scale=total > 9999,
                dynamic_ncols=True,
                mininterval=0.5,
                smoothing=0.1,
            )

    def show(self, done: int, note: str) -> None:
        done = min(done, self._total)
        if self._bar is not None:
            self._bar.set_postfix_str(note, refresh=False)
            self._bar.update(done - self._done)
        self._done, self._note = done, note
        if self._bar is None and time.monotonic() - self._last_time >= self._SECONDS_BETWEEN_LINES:
            self._print_line()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
        else:
            self._print_line()

    def _print_line(self) -> None:
        if self._done == self._last_done:
            return
        now = time.monotonic()
        rate = (self._done - self._last_done) / (now - self._last_time)
        left = tqdm.format_interval((self._total - self._done) / rate)
        speed = f"{rate:,.0f}" if rate >= 10 else f"{rate:.2g}"
        say(
            f"{self._done:,}/{self._total:,} {self._unit}, {speed} {self._unit}/s, "
            f"{self._note}, {left} left"
        )
        self._last_time, self._last_done = now, self._done
