"""Ctrl-C, SIGTERM and a closed terminal, which all ask for the same clean end."""

import contextlib
import signal
import threading
import time
import traceback
from collections.abc import Iterator
from types import FrameType

_SECONDS_OF_ONE_REQUEST = 2.0  # wrappers such as `make` and `timeout` pass on duplicates


class _Interruption(KeyboardInterrupt):
    """Ctrl-C, as it is raised inside other code.

    If a plain `KeyboardInterrupt` passes through `exec` of a string, as when an import defines a
    dataclass, `python -m` takes it for unhandled, and kills itself in place of exiting.
    """


class StopSignals:
    """Notes the first signal. It also interrupts the code that is running, unless `deferred`.

    Attributes:
        name: such as "SIGINT", or None.
        interrupted: whether it has raised inside other code. An error that follows may be that
            code's own way of passing the interruption on.
    """

    def __init__(self) -> None:
        self.name: str | None = None
        self.interrupted = False
        self._deferred = False
        self._quiet_until = 0.0

    def raise_if_noted(self) -> None:
        """Call it after code that may have swallowed the interruption, as some imports do."""
        if self.name == "SIGINT":
            raise KeyboardInterrupt
        if self.name is not None:
            raise SystemExit(128 + signal.Signals[self.name])

    @contextlib.contextmanager
    def deferred(self, deferred: bool = True) -> Iterator[None]:
        """Inside, a signal is only noted. `deferred(False)` lets it interrupt again."""
        before, self._deferred = self._deferred, deferred
        try:
            if not deferred:
                self._interrupt()
            yield
        finally:
            self._deferred = before

    def handle(self, number: int, frame: FrameType | None) -> None:
        self.name = self.name or signal.Signals(number).name
        quiet = self._deferred or time.monotonic() < self._quiet_until
        if not (quiet or _is_called_by_loading_extension(frame)):
            self._interrupt()

    def _interrupt(self) -> None:
        if self.name is not None:
            self.interrupted, self._quiet_until = True, time.monotonic() + _SECONDS_OF_ONE_REQUEST
            if self.name == "SIGINT":
                raise _Interruption
            self.raise_if_noted()


def _is_called_by_loading_extension(frame: FrameType | None) -> bool:
    """An exception there crashes some C extensions, such as the Atari emulator's."""
    callers = [caller.f_code.co_qualname for caller, _ in traceback.walk_stack(frame)]
    # The loader is one of the first two only before or after the extension runs.
    return any(name.startswith("ExtensionFileLoader.") for name in callers[2:])


@contextlib.contextmanager
def stop_signals() -> Iterator[StopSignals]:
    """Handles the signals. On leaving after one, it raises `KeyboardInterrupt` or `SystemExit`.

    Nested blocks share one `StopSignals`. Only the main thread gets signals.
    """
    signals = StopSignals()
    with contextlib.ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            outer = getattr(signal.getsignal(signal.SIGINT), "__self__", None)
            signals = outer if isinstance(outer, StopSignals) else signals
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                handler = signal.getsignal(number)
                if number != signal.SIGHUP or handler != signal.SIG_IGN:  # as under `nohup`
                    restore.callback(signal.signal, number, handler or signal.SIG_DFL)
                    signal.signal(number, signals.handle)
        try:
            signals.raise_if_noted()
            yield signals
        except (Exception, _Interruption):
            if not signals.interrupted:
                raise
        signals.raise_if_noted()
