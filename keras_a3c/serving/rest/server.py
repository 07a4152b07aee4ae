"""Runs the HTTP server, which polls for new versions and shuts down gracefully on a signal."""

import contextlib
import gc
import ipaddress
import socket
import threading
import urllib.parse
from collections.abc import Callable, Iterator
from typing import Any

import uvicorn

from keras_a3c.console import warn
from keras_a3c.errors import ConfigError
from keras_a3c.model.backend import start_tensorflow, tf
from keras_a3c.serving.rest.connections import BoundedConnection
from keras_a3c.serving.rest.source import Source
from keras_a3c.signals import StopSignals, stop_signals

_POLL_SECONDS = 1.0
_SHUTDOWN_TIMEOUT_SECONDS = 30  # how long requests in flight get to finish after a signal


def serve(source: Source, host: str, port: int) -> None:
    """Serves the versions of `source` until a signal arrives. Prints the URL once it is ready."""
    with stop_signals() as signals, _listen(host, port) as listener:
        start_tensorflow(1)  # each request computes on one thread
        tf.get_logger().setLevel("ERROR")  # hides the session loader's deprecation warning
        from keras_a3c.serving.rest.app import make_app
        from keras_a3c.serving.rest.versions import Versions

        versions = Versions(source)
        versions.refresh()
        if not versions.loaded:
            raise ConfigError(f"No version in {source.folder} can be loaded.")
        config = uvicorn.Config(
            make_app(versions, host if _is_loopback(listener.getsockname()[0]) else None),
            http=BoundedConnection,
            ws="none",
            lifespan="off",
            log_level="warning",
            timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
        )
        # At the default threshold, parsing one frame triggers dozens of garbage collections.
        gc.set_threshold(100_000)
        with signals.deferred(), _polling(versions.refresh):
            print(_url(listener, source.name), flush=True)
            _Server(config, signals).run([listener])


class _Server(uvicorn.Server):
    """A Uvicorn server that leaves signals to `StopSignals`, as every other command does."""

    def __init__(self, config: uvicorn.Config, signals: StopSignals) -> None:
        super().__init__(config)
        self._signals = signals

    def capture_signals(self) -> Any:
        return contextlib.nullcontext()

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or self._signals.name is not None


def _listen(host: str, port: int) -> socket.socket:
    """Opens the listening socket. Doing so before TensorFlow loads reports a busy port at once."""
    try:
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"Cannot listen on --host={host} --port={port}: {error}") from None
    # Accepted connections inherit this option. Without it, a response's body is sent 40 ms after
    # its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if not _is_loopback(address[0]):
        warn(
            f"--host={host} lets other machines in, and the server has no authentication or "
            "encryption. Put a proxy that has them in front of it."
        )
    return listener


def _is_loopback(address: Any) -> bool:
    return ipaddress.ip_address(address).is_loopback


def _url(listener: socket.socket, name: str) -> str:
    host, port, *_ = listener.getsockname()
    host = f"[{host}]" if listener.family == socket.AF_INET6 else host
    return f"http://{host}:{port}/v1/models/{urllib.parse.quote(name)}"


@contextlib.contextmanager
def _polling(refresh: Callable[[], None]) -> Iterator[None]:
    """Calls `refresh` periodically on a background thread while the block runs."""
    stopped = threading.Event()

    def poll() -> None:
        while not stopped.wait(_POLL_SECONDS):
            with contextlib.suppress(OSError):  # the folder may be back by the next poll
                refresh()

    thread = threading.Thread(target=poll)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()
