"""The routes of TensorFlow Serving's REST API, with its status codes and its error bodies."""

import contextlib
import ipaddress
import json
import re
import urllib.parse
from typing import Any

import anyio
import pydantic_core
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from keras_a3c.machine import available_cores
from keras_a3c.serving.rest.bodies import MAX_BYTES, PredictRequest, RequestError
from keras_a3c.serving.rest.servable import Servable
from keras_a3c.serving.rest.source import MODEL_NAME_PATTERN
from keras_a3c.serving.rest.versions import Versions
from keras_a3c.user_code import one_line

_MODEL = rf"(?ia)/v1/models/({MODEL_NAME_PATTERN})(?:/versions/(\d{{1,18}}))?"
_PATHS = {"GET": re.compile(f"{_MODEL}(/metadata)?"), "POST": re.compile(f"{_MODEL}(:predict)")}
_COMMA_ALLOWANCE = 1000  # for commas in a body that do not separate input numbers
_METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]


def make_app(versions: Versions, loopback_host: str | None) -> Starlette:
    """Returns the ASGI application that serves `versions`.

    Args:
        loopback_host: the `--host` if the server listens on loopback, and otherwise None.
    """
    # A parsed body takes many times its size in memory, so only a few are handled at once.
    predict_limiter = anyio.CapacityLimiter(min(4, available_cores()))

    async def respond(request: Request) -> Response:
        if loopback_host is not None:
            _refuse_foreign_origins(request, loopback_host)
        method, path = request.method, request.scope["path"]
        if not (match := method in _PATHS and _PATHS[method].fullmatch(path)):
            status = 400 if path.lower().startswith("/v1/") else 404
            raise RequestError(f"Malformed request: {method} {path[:200]}", status)
        name, number = match[1], int(match[2]) if match[2] else None
        if not match[3]:
            return _json_response(_model_status(versions, name, number))
        number, servable = _find_servable(versions, name, number)
        if method == "GET":
            spec = {"name": name, "signature_name": "", "version": str(number)}
            signatures = {"signature_def": {"signature_def": servable.signature_defs}}
            return _json_response({"model_spec": spec, "metadata": signatures})
        body = await _read_body(request)
        return await anyio.to_thread.run_sync(_predict, servable, body, limiter=predict_limiter)

    return Starlette(
        routes=[Route("/{path:path}", respond, methods=_METHODS)],
        exception_handlers={RequestError: _error_response, Exception: _error_response},
    )


def _predict(servable: Servable, body: bytes) -> Response:
    # Counting commas bounds how many numbers the body has, and is far quicker than parsing it.
    if body.count(b",") > servable.max_numbers + _COMMA_ALLOWANCE:
        raise servable.too_many_rows()
    request = PredictRequest(body)
    signature = servable.signature(request.signature_name)
    inputs = servable.checked(request.arrays(signature.specs))
    # This writes floats ten times as fast as `json.dumps`, and a state may have thousands.
    response = pydantic_core.to_json(request.format_response(signature(inputs)))
    return Response(response, media_type="application/json")


def _refuse_foreign_origins(request: Request, own_host: str) -> None:
    """Refuses a request whose `Host` or `Origin` header does not name loopback.

    Any web page in the user's browser can send requests to loopback, but those requests carry the
    page's own host name in one of these headers.
    """
    for header, prefix in (("Host", "//"), ("Origin", "")):
        if (value := request.headers.get(header)) is None:
            continue
        with contextlib.suppress(ValueError):
            host = urllib.parse.urlsplit(prefix + value).hostname or ""
            if host in ("localhost", own_host.lower()) or ipaddress.ip_address(host).is_loopback:
                continue
        raise RequestError(f"This server is on loopback, and refuses {header}: {value[:200]}.", 403)


def _find_servable(versions: Versions, name: str, number: int | None) -> tuple[int, Servable]:
    """Returns the requested version's number and model. A `number` of None means the latest."""
    loaded = versions.loaded if name == versions.name else {}
    if (chosen := max(loaded, default=0) if number is None else number) not in loaded:
        wanted = f"Latest({name})" if number is None else f"Specific({name}, {number})"
        raise RequestError(f"Servable not found for request: {wanted}", 404)
    return chosen, loaded[chosen]


def _model_status(versions: Versions, name: str, number: int | None) -> dict[str, Any]:
    states = {version: ("END", error) for version, error in versions.unavailable.items()}
    states |= dict.fromkeys(versions.loaded, ("AVAILABLE", ""))
    if name != versions.name or number not in (None, *states):
        which = "any versions" if number is None else f"version {number}"
        raise RequestError(f"Could not find {which} of model {name}", 404)
    rows = [
        {
            "version": str(version),
            "state": state,
            "status": {"error_code": "DATA_LOSS" if error else "OK", "error_message": error},
        }
        for version, (state, error) in sorted(states.items(), reverse=True)
        if number in (None, version)
    ]
    return {"model_version_status": rows}


async def _read_body(request: Request) -> bytes:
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


async def _error_response(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestError):
        return _json_response({"error": str(error)}, error.status)
    return _json_response({"error": one_line(error)[:500]}, 500)


def _json_response(content: Any, status: int = 200) -> Response:
    """Escapes what is not ASCII, since an error may quote text that UTF-8 cannot encode."""
    return Response(json.dumps(content), status, media_type="application/json")
