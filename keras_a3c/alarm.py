"""A time limit on the user's code, where it runs in the calling process."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator


class Overdue(BaseException):
    """Not an `Exception`, so that an environment's own handlers let it pass."""


@contextlib.contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    """Raises `Overdue` inside the block if it takes longer.

    It is a signal, so it works on the main thread alone, and not inside native code that never
    returns to Python. A timer of the caller's is held back until the block ends.
    """
    if seconds is None or threading.current_thread() is not threading.main_thread():
        yield
        return

    def ring(*_: object) -> None:
        raise Overdue(f"no answer within {seconds:g} s")

    started, handler = time.monotonic(), signal.signal(signal.SIGALRM, ring)
    left, interval = signal.setitimer(signal.ITIMER_REAL, min(seconds, 1e8))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler or signal.SIG_DFL)
        if left:
            left = max(1e-3, left - (time.monotonic() - started))
            signal.setitimer(signal.ITIMER_REAL, left, interval)
