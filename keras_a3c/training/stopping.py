"""Requests to stop early, which the trainer meets between updates."""

import signal
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, Self

Callback = Callable[[Mapping[str, float]], object]


class StopRequests:
    """Notes Ctrl-C and SIGTERM while it is entered. On leaving, raises what the signal would have.

    Attributes:
        signal_name: the first signal, or None.
        by_callback: a callback has returned True.
    """

    def __init__(self, deadline: float) -> None:
        """`deadline` is when `max_seconds` runs out, by `time.monotonic`."""
        self.signal_name: str | None = None
        self.by_callback = False
        self._deadline = deadline
        self._previous: dict[signal.Signals, Any] = {}

    def reason(self) -> str | None:
        if self.signal_name:
            return self.signal_name
        if self.by_callback:
            return "callback"
        return "max_seconds" if time.monotonic() >= self._deadline else None

    def is_urgent(self) -> bool:
        """Whether there is no time to wait for an evaluation."""
        return bool(self.signal_name) or time.monotonic() >= self._deadline

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():  # no other may handle signals
            for number in (signal.SIGINT, signal.SIGTERM):
                self._previous[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)
        if error_type is None and self.signal_name is not None:
            raise (
                KeyboardInterrupt
                if self.signal_name == "SIGINT"
                else SystemExit(128 + signal.SIGTERM)
            )

    def _note(self, number: int, _: object) -> None:
        # A later one changes nothing: wrappers such as `make` and `timeout` send duplicates.
        self.signal_name = self.signal_name or signal.Signals(number).name
