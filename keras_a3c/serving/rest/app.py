"""The routes of TensorFlow Serving's REST API, with its status codes and its error bodies."""

import contextlib
import ipaddress
import json
import re
import urllib.parse
from typing import Any

import anyio
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from keras_a3c.machine import available_cores
from keras_a3c.serving.rest.bodies import MAX_BYTES, Prediction, RequestError
from keras_a3c.serving.rest.servable import Servable
from keras_a3c.serving.rest.source import NAME
from keras_a3c.serving.rest.versions import Versions
from keras_a3c.user_code import one_line

_MODEL = rf"(?ia)/v1/models/({NAME})(?:/versions/(\d{{1,18}}))?"
_PATHS = {"GET": re.compile(f"{_MODEL}(/metadata)?"), "POST": re.compile(f"{_MODEL}(:predict)")}
_SPARE_COMMAS = 1000
_METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]


def make_app(versions: Versions, loopback_host: str | None) -> Starlette:
    """`loopback_host` is the name that the server listens on, if that is on loopback."""
    # Parsed, a body takes many times its size, so only a few are parsed at once.
    at_once = anyio.CapacityLimiter(min(4, available_cores()))

    async def respond(request: Request) -> Response:
        if loopback_host is not None:
            _refuse_web_pages(request, loopback_host)
        method, path = request.method, request.scope["path"]
        if not (match := method in _PATHS and _PATHS[method].fullmatch(path)):
            status = 400 if path.lower().startswith("/v1/") else 404
            raise RequestError(f"Malformed request: {method} {path[:200]}", status)
        name, number = match[1], int(match[2]) if match[2] else None
        if not match[3]:
            return _json(_status(versions, name, number))
        number, servable = _servable(versions, name, number)
        if method == "GET":
            spec = {"name": name, "signature_name": "", "version": str(number)}
            signatures = {"signature_def": {"signature_def": servable.signature_defs}}
            return _json({"model_spec": spec, "metadata": signatures})
        body = await _body(request)
        return await anyio.to_thread.run_sync(_predict, servable, body, limiter=at_once)

    return Starlette(
        routes=[Route("/{path:path}", respond, methods=_METHODS)],
        exception_handlers={RequestError: _error, Exception: _error},
    )


def _predict(servable: Servable, body: bytes) -> Response:
    # Commas part the numbers, and counting them is far quicker than parsing.
    if body.count(b",") > servable.max_numbers + _SPARE_COMMAS:
        raise servable.too_many_rows()
    prediction = Prediction(body)
    signature = servable.signature(prediction.signature)
    inputs = servable.checked(prediction.arrays(signature.specs))
    return _json(prediction.answer(signature(inputs)))


def _refuse_web_pages(request: Request, own_host: str) -> None:
    """A page in the user's browser can reach loopback, but its requests carry its own name."""
    for header, prefix in (("Host", "//"), ("Origin", "")):
        if (value := request.headers.get(header)) is None:
            continue
        with contextlib.suppress(ValueError):
            host = urllib.parse.urlsplit(prefix + value).hostname or ""
            if host in ("localhost", own_host.lower()) or ipaddress.ip_address(host).is_loopback:
                continue
        raise RequestError(f"This server is on loopback, and refuses {header}: {value[:200]}.", 403)


def _servable(versions: Versions, name: str, number: int | None) -> tuple[int, Servable]:
    loaded = versions.loaded if name == versions.name else {}
    if (chosen := max(loaded, default=0) if number is None else number) not in loaded:
        wanted = f"Latest({name})" if number is None else f"Specific({name}, {number})"
        raise RequestError(f"Servable not found for request: {wanted}", 404)
    return chosen, loaded[chosen]


def _status(versions: Versions, name: str, number: int | None) -> dict[str, Any]:
    states = {known: ("END", error) for known, error in versions.ended.items()}
    states |= dict.fromkeys(versions.loaded, ("AVAILABLE", ""))
    if name != versions.name or number not in (None, *states):
        which = "any versions" if number is None else f"version {number}"
        raise RequestError(f"Could not find {which} of model {name}", 404)
    rows = [
        {
            "version": str(known),
            "state": state,
            "status": {"error_code": "DATA_LOSS" if error else "OK", "error_message": error},
        }
        for known, (state, error) in sorted(states.items(), reverse=True)
        if number in (None, known)
    ]
    return {"model_version_status": rows}


async def _body(request: Request) -> bytes:
    too_large = RequestError(f"The body is larger than {MAX_BYTES // 2**20} MiB.", 413)
    if int(request.headers.get("content-length", 0)) > MAX_BYTES:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BYTES:
                raise too_large
    except ClientDisconnect:
        raise RequestError("The body was cut short.") from None
    return bytes(body)


async def _error(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestError):
        return _json({"error": str(error)}, error.status)
    return _json({"error": one_line(error)[:500]}, 500)


def _json(content: Any, status: int = 200) -> Response:
    """Not Starlette's own, because TensorFlow Serving writes NaN and Infinity."""
    return Response(json.dumps(content), status, media_type="application/json")
