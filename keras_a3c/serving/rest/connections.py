"""Bounds how long a connection may stall, and how many there may be. Uvicorn bounds neither."""

import asyncio
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

SECONDS_FOR_A_REQUEST = 30.0  # to arrive and be answered, from the connection or the last answer
MAX_CONNECTIONS = 512


class BoundedConnection(H11Protocol):
    """Past the limit, the connection that has waited longest gives way to a new one.

    Refusing the new one would let a few stalled clients keep all the others out.
    """

    _timer: asyncio.TimerHandle

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._start_timer()
        if len(self.connections) > MAX_CONNECTIONS:
            ours = (each for each in self.connections if isinstance(each, BoundedConnection))
            oldest = min(ours, key=lambda each: each._timer.when())
            self.connections.discard(oldest)
            oldest.transport.abort()

    def on_response_complete(self) -> None:
        self._timer.cancel()
        self._start_timer()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def _start_timer(self) -> None:
        # Not `close`, which would wait for good on a client that does not read its answer.
        self._timer = self.loop.call_later(SECONDS_FOR_A_REQUEST, self.transport.abort)
