"""Limits how long a connection may stall and how many may be open, which Uvicorn does not do."""

import asyncio
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

# A request has this long to arrive and be answered, counted from when the connection was opened or
# from its previous response.
REQUEST_TIMEOUT_SECONDS = 30.0
MAX_CONNECTIONS = 512


class BoundedConnection(H11Protocol):
    """An HTTP connection that times out, and that counts towards `MAX_CONNECTIONS`.

    Past that limit, the connection that has waited longest is closed. Refusing the new connection
    instead would let a few stalled clients lock all the others out.
    """

    _timer: asyncio.TimerHandle

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._start_timer()
        if len(self.connections) > MAX_CONNECTIONS:
            bounded = (each for each in self.connections if isinstance(each, BoundedConnection))
            oldest = min(bounded, key=lambda each: each._timer.when())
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
        # `transport.close` would wait forever for a client that does not read its response.
        self._timer = self.loop.call_later(REQUEST_TIMEOUT_SECONDS, self.transport.abort)
