"""Requests to stop early, which the trainer checks between updates."""

import dataclasses
import time
from collections.abc import Callable, Mapping

from keras_a3c.signals import StopSignals

Callback = Callable[[Mapping[str, float]], object]


@dataclasses.dataclass
class StopRequests:
    """The three things that stop a run early: a signal, a callback and `max_seconds`."""

    signals: StopSignals
    deadline: float  # when `max_seconds` runs out, by `time.monotonic`
    by_callback: bool = False

    def reason(self) -> str | None:
        """Returns why the run should stop now, or None if it should go on."""
        if self.signals.name:
            return self.signals.name
        if self.by_callback:
            return "callback"
        return "max_seconds" if time.monotonic() >= self.deadline else None

    def is_urgent(self) -> bool:
        """Whether a signal has arrived, which leaves no time for an evaluation or an export."""
        return self.signals.name is not None
