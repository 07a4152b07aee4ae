"""A time limit for user code that runs in the calling process."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator

_SECONDS_TO_START = 600.0


def seconds_to_start(runner_timeout: float) -> float:
    """Returns the time limit for work that is slower than a step, such as making an environment."""
    return max(runner_timeout, _SECONDS_TO_START)


class Overdue(BaseException):
    """A block has exceeded its `time_limit`.

    This is not an `Exception`, so that an environment's `except Exception` does not swallow it.
    """


@contextlib.contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    """Raises `Overdue` inside the block if the block takes longer than `seconds`.

    The limit uses SIGALRM, so it works only on the main thread, and cannot interrupt native code
    that never returns to Python. If the caller has set a timer, that timer cannot fire until the
    block has ended.
    """
    if seconds is None or threading.current_thread() is not threading.main_thread():
        yield
        return

    def raise_overdue(*_: object) -> None:
        raise Overdue(f"no answer within {seconds:g} s")

    started, old_handler = time.monotonic(), signal.signal(signal.SIGALRM, raise_overdue)
    old_delay, old_interval = signal.setitimer(signal.ITIMER_REAL, min(seconds, 1e8))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, old_handler or signal.SIG_DFL)
        if old_delay:
            old_delay = max(1e-3, old_delay - (time.monotonic() - started))
            signal.setitimer(signal.ITIMER_REAL, old_delay, old_interval)
