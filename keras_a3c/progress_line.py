"""Shows that a command is still at work, and how far it has come."""

import contextlib
import html
import io
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, Self

from tqdm import tqdm

from keras_a3c.console import say, seconds_silent
from keras_a3c.notebook import LiveOutput, in_notebook

SECONDS_BETWEEN_LINES = 8.0
_CHECKS_PER_LINE = 16
_QUIET_SHARE = 1 / 8  # of that time, for which a new activity says nothing


def remind(activity: str, since: float) -> None:
    """Says that an activity goes on, if nothing was said for a while.

    Args:
        since: when the activity began, by `time.monotonic`.
    """
    seconds = time.monotonic() - since
    if (
        seconds_silent() >= SECONDS_BETWEEN_LINES
        and seconds >= _QUIET_SHARE * SECONDS_BETWEEN_LINES
    ):
        say(f"Still {activity}, after {tqdm.format_interval(seconds)}.")


def reminding(activity: str) -> contextlib.AbstractContextManager[None]:
    """Calls `remind` during a block. It starts a thread, so the block must not fork."""
    since = time.monotonic()
    return _repeating(lambda: remind(activity, since))


@contextlib.contextmanager
def _repeating(function: Callable[[], object]) -> Iterator[None]:
    """Calls a function often during a block, even while the block waits for native code."""
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(SECONDS_BETWEEN_LINES / _CHECKS_PER_LINE):
            function()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


class _NotebookBar(tqdm):
    """Draws itself with plain HTML, because tqdm's own bar for notebooks needs ipywidgets."""

    def __init__(self, **options: Any) -> None:
        self._output = LiveOutput()
        super().__init__(file=io.StringIO(), **options)

    def display(self, *_: Any, **__: Any) -> None:
        text = self.format_meter(**self.format_dict | {"ncols": 0})
        filled = f'value="{self.n}" max="{self.total}"' if self.total else ""
        filled = filled or 'value="1"' * self.disable  # it has closed
        markup = f"<progress {filled}></progress> {html.escape(text)}"
        self._output.show({"text/html": markup, "text/plain": text})


class ProgressLine:
    """Shows progress as a bar on a terminal or in a notebook, and elsewhere as a line now and then.

    Args:
        total: None if the end is not known.
    """

    def __init__(self, total: int | None, unit: str, initial: int = 0) -> None:
        initial = min(initial, total or initial)
        self._total, self._unit, self._done, self._note = total, unit, initial, "starting"
        self._rate_since = (time.monotonic(), initial)
        # The first line is due sooner after a silence, though not before it has something to say.
        head_start = min(seconds_silent(), (1 - _QUIET_SHARE) * SECONDS_BETWEEN_LINES)
        self._last_line = time.monotonic() - head_start
        self._bar = None
        if sys.stderr.isatty() or in_notebook():
            self._bar = (_NotebookBar if in_notebook() else tqdm)(
                total=total,
                initial=initial,
                unit=f" {unit}",
                unit_scale=total is None or total > 9999,
                dynamic_ncols=True,
                mininterval=0.5,
                smoothing=0.1,
            )
        self._refreshing = _repeating(self._refresh)

    def show(self, done: int, note: str) -> None:
        """Updates the number of units done so far, and the note that is shown beside it."""
        done = min(done, self._total or done)
        if self._bar is not None:
            self._bar.set_postfix_str(note, refresh=False)
            self._bar.update(done - self._done)
        self._done, self._note = done, note

    def __enter__(self) -> Self:
        self._refreshing.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._refreshing.__exit__(None, None, None)
        if self._bar is not None:
            self._bar.close()
        elif self._done > self._rate_since[1]:
            self._print_line()

    def _refresh(self) -> None:
        if self._bar is not None:
            self._bar.refresh()
        elif time.monotonic() - self._last_line >= SECONDS_BETWEEN_LINES:
            self._print_line()

    def _print_line(self) -> None:
        now, done, (then, done_then) = time.monotonic(), self._done, self._rate_since
        self._last_line = now
        count = f"{done:,}/{self._total:,}" if self._total else f"{done:,}"
        if done == done_then:
            say(f"{count} {self._unit}, none in the last {now - then:.0f} s, {self._note}")
            return
        rate, self._rate_since = (done - done_then) / (now - then), (now, done)
        speed = f"{rate:,.0f}" if rate >= 10 else f"{rate:.2g}"
        left = f", {tqdm.format_interval((self._total - done) / rate)} left" if self._total else ""
        say(f"{count} {self._unit}, {speed} {self._unit}/s, {self._note}{left}")
