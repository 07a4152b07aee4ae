"""Messages for the user, on standard error unless a notebook would show that in red."""

import errno
import os
import shlex
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TextIO

from tqdm import tqdm

from keras_a3c.notebook import in_notebook
from keras_a3c.redaction import scrubbed

_WARNING = "Warning: "
_last_said = time.monotonic()


class _SafeStream:
    """Wraps a stream, and discards output once the stream's pipe or terminal has been closed."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._call(self._stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._call(self._stream.flush)

    def _call(self, method: Any, *arguments: str) -> None:
        try:
            method(*arguments)
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EIO):
                raise
            # Redirect the descriptor, or Python's flush of the buffer at exit would fail too.
            with open(os.devnull, "wb") as devnull:
                os.dup2(devnull.fileno(), self._stream.fileno())


def outlive_readers() -> None:
    """Keeps every `print`, including an environment's, from failing on a closed pipe or terminal.

    This replaces `sys.stdout` and `sys.stderr`, so call it only in a process that keras-a3c owns.
    """
    sys.stdout, sys.stderr = (stream and _SafeStream(stream) for stream in (sys.stdout, sys.stderr))
    # tqdm's default lock is shared with forked processes, and one could be killed while holding it.
    tqdm.set_lock(threading.RLock())


def say(message: str) -> None:
    """Prints a line with its secrets redacted, without breaking a progress bar."""
    global _last_said
    _last_said = time.monotonic()
    stream = sys.stdout if in_notebook() and not message.startswith(_WARNING) else sys.stderr
    with tqdm.external_write_mode(stream):
        print(scrubbed(message), file=_SafeStream(stream), flush=True)


def seconds_silent() -> float:
    """Returns how long ago `say` was last called."""
    return time.monotonic() - _last_said


def warn(message: str) -> None:
    say(_WARNING + message)


def figure(value: float) -> str:
    """Formats a score with two decimals, or with three significant digits if it is small."""
    return f"{value:.2f}" if abs(value) >= 1 or value == 0 else f"{value:.3g}"


def with_interval(value: float, interval: tuple[float, float] | None) -> str:
    """Formats an estimate, and its 95% interval if it has one."""
    if interval is None:
        return figure(value)
    return "{} (95% interval {} to {})".format(*map(figure, (value, *interval)))


def table(rows: Sequence[Sequence[str]]) -> str:
    """Formats rows of text as left-aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def path_argument(path: Path) -> str:
    """Formats a path so that it can be pasted into a shell, and is not mistaken for a flag."""
    return shlex.quote(f"./{path}" if str(path).startswith("-") else str(path))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
