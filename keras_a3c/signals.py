"""Turns Ctrl-C (SIGINT), SIGTERM and a closed terminal (SIGHUP) into the same clean shutdown."""

import contextlib
import signal
import threading
import time
import traceback
from collections.abc import Iterator
from types import FrameType

# Signals that arrive this close together count as one, because wrappers such as `make` and
# `timeout` forward a signal that the process has also received directly.
_DEBOUNCE_SECONDS = 2.0


class _Interruption(KeyboardInterrupt):
    """The exception that Ctrl-C raises inside whatever code is running.

    A subclass is needed because of `python -m`. If a plain `KeyboardInterrupt` passes through
    `exec` of a string, as when an import defines a dataclass, Python treats it as unhandled even if
    it is caught later, and kills itself with SIGINT instead of exiting.
    """


class StopSignals:
    """Records the first stop signal and, unless `deferred`, raises it in the running code.

    Attributes:
        name: the first signal's name, such as "SIGINT", or None if no signal has arrived.
        interrupted: whether a signal has raised an exception in the running code. That code may
            have caught the exception and raised a different error in its place.
    """

    def __init__(self) -> None:
        self.name: str | None = None
        self.interrupted = False
        self._deferred = False
        self._debounce_until = 0.0

    def raise_if_noted(self) -> None:
        """Raises `KeyboardInterrupt` or `SystemExit` if a signal has arrived.

        Call this after code that may have swallowed the interruption, as some imports do.
        """
        if self.name == "SIGINT":
            raise KeyboardInterrupt
        if self.name is not None:
            raise SystemExit(128 + signal.Signals[self.name])

    @contextlib.contextmanager
    def deferred(self, deferred: bool = True) -> Iterator[None]:
        """Only records signals inside the block. A nested `deferred(False)` lets them raise."""
        was_deferred, self._deferred = self._deferred, deferred
        try:
            if not deferred:
                self._interrupt()
            yield
        finally:
            self._deferred = was_deferred

    def handle(self, number: int, frame: FrameType | None) -> None:
        self.name = self.name or signal.Signals(number).name
        only_record = self._deferred or time.monotonic() < self._debounce_until
        if not (only_record or _is_called_by_loading_extension(frame)):
            self._interrupt()

    def _interrupt(self) -> None:
        if self.name is not None:
            self.interrupted, self._debounce_until = True, time.monotonic() + _DEBOUNCE_SECONDS
            if self.name == "SIGINT":
                raise _Interruption
            self.raise_if_noted()


def _is_called_by_loading_extension(frame: FrameType | None) -> bool:
    """Returns whether `frame` is Python code that a C extension has called while it loads.

    An exception raised there crashes some extensions, such as the Atari emulator.
    """
    callers = [caller.f_code.co_qualname for caller, _ in traceback.walk_stack(frame)]
    # If the loader is among the two innermost frames, the extension's own code is not running.
    return any(name.startswith("ExtensionFileLoader.") for name in callers[2:])


@contextlib.contextmanager
def stop_signals() -> Iterator[StopSignals]:
    """Handles the stop signals inside the block.

    If a signal has arrived, leaving the block raises `KeyboardInterrupt` or `SystemExit`. Nested
    blocks share one `StopSignals`. Only the main thread receives signals.
    """
    signals = StopSignals()
    with contextlib.ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            outer = getattr(signal.getsignal(signal.SIGINT), "__self__", None)
            signals = outer if isinstance(outer, StopSignals) else signals
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                handler = signal.getsignal(number)
                # An ignored SIGHUP stays ignored, so that `nohup` works.
                if number != signal.SIGHUP or handler != signal.SIG_IGN:
                    restore.callback(signal.signal, number, handler or signal.SIG_DFL)
                    signal.signal(number, signals.handle)
        try:
            signals.raise_if_noted()
            yield signals
        except (Exception, _Interruption):
            if not signals.interrupted:
                raise
        signals.raise_if_noted()
