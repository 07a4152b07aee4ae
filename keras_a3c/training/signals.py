"""Turns Ctrl-C and SIGTERM into a request that the trainer meets between updates."""

import signal
import threading
from typing import Any, Self


class StopSignals:
    """Notes the first signal. On leaving, raises what that signal usually does.

    Attributes:
        name: "SIGINT", "SIGTERM" or None.
    """

    def __init__(self) -> None:
        self.name: str | None = None
        self._previous: dict[signal.Signals, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():  # no other may handle signals
            for number in (signal.SIGINT, signal.SIGTERM):
                self._previous[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)
        if error_type is None and self.name is not None:
            raise KeyboardInterrupt if self.name == "SIGINT" else SystemExit(128 + signal.SIGTERM)

    def _note(self, number: int, _: object) -> None:
        # A later one changes nothing: wrappers such as `make` and `timeout` send duplicates.
        self.name = self.name or signal.Signals(number).name
