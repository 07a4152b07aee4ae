"""Listens, watches for new versions, and ends on a signal once the requests in flight have."""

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

_SECONDS_BETWEEN_LOOKS = 1.0
_SECONDS_TO_FINISH = 30  # that requests in flight get, after a signal


def serve(source: Source, host: str, port: int) -> None:
    with stop_signals() as signals, _bound(host, port) as listener:
        start_tensorflow(1)  # for each request
        tf.get_logger().setLevel("ERROR")  # the session loader is deprecated, and says so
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
            timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        )
        gc.set_threshold(100_000)  # or the lists of one frame set off dozens of collections
        with signals.deferred(), _watching(versions.refresh):
            print(_url(listener, source.name), flush=True)
            _Server(config, signals).run([listener])


class _Server(uvicorn.Server):
    """Leaves signals to `StopSignals`, so that they end this command as they end any other."""

    def __init__(self, config: uvicorn.Config, signals: StopSignals) -> None:
        super().__init__(config)
        self._signals = signals

    def capture_signals(self) -> Any:
        return contextlib.nullcontext()

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or self._signals.name is not None


def _bound(host: str, port: int) -> socket.socket:
    """Listens from the start, so that a port in use is refused before the wait for TensorFlow."""
    try:
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"Cannot listen on --host={host} --port={port}: {error}") from None
    # Connections inherit it. Without it, an answer's body waits 40 ms behind its headers.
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
def _watching(refresh: Callable[[], None]) -> Iterator[None]:
    over = threading.Event()

    def watch() -> None:
        while not over.wait(_SECONDS_BETWEEN_LOOKS):
            with contextlib.suppress(OSError):  # the folder may be back by the next look
                refresh()

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        over.set()
        watcher.join()
