"""A `:predict` request's JSON to arrays, and arrays to the answer's."""

import itertools
import json
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from keras_a3c.envs.spaces import Arrays

MAX_BYTES = 16 * 2**20
MAX_NESTING = 32
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_DEPTH_CHANGES = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_JSON_TYPES: dict[str, set[type]] = {"b": {bool}, "i": {int}, "u": {int}, "f": {int, float}}


class RequestError(Exception):
    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


class Spec(NamedTuple):
    dtype: np.dtype
    shape: tuple[int, ...]  # of one row


class Prediction:
    """A request that is well formed, as far as that can be told without the model."""

    def __init__(self, body: bytes) -> None:
        self._content = content = _parsed(body)
        if not isinstance(content, dict):
            raise RequestError("The body is not a JSON object.")
        if not isinstance(signature := content.get("signature_name", ""), str):
            raise RequestError("signature_name is not a string.")
        self.signature = signature or "serving_default"
        self._by_row = "instances" in content
        if self._by_row == ("inputs" in content):
            raise RequestError("The body needs either 'inputs' or 'instances', and not both.")

    def arrays(self, specs: Mapping[str, Spec]) -> Arrays:
        if self._by_row:
            if not isinstance(rows := self._content["instances"], list):
                raise RequestError("'instances' is not a list.")
            for index, row in enumerate(rows):
                _check_names(f"Element {index} of 'instances'", row, specs.keys())
            columns = {name: [row[name] for row in rows] for name in specs}
        else:
            _check_names("'inputs'", columns := self._content["inputs"], specs.keys())
        arrays = {name: _array(name, columns[name], spec) for name, spec in specs.items()}
        if len({len(array) for array in arrays.values()}) > 1:
            sizes = ", ".join(f"{name} has {len(array)}" for name, array in arrays.items())
            raise RequestError(f"The inputs differ in their number of rows: {sizes}.")
        return arrays

    def answer(self, outputs: Arrays) -> dict[str, Any]:
        columns = {name: array.tolist() for name, array in outputs.items()}
        if not self._by_row:
            return {"outputs": columns}
        rows = zip(*columns.values(), strict=True)
        return {"predictions": [dict(zip(columns, row, strict=True)) for row in rows]}


def _parsed(body: bytes) -> Any:
    changes = np.frombuffer(body.translate(_DEPTH_CHANGES, _NOT_BRACKETS), np.int8)
    if changes.cumsum(dtype=np.int32).max(initial=0) > MAX_NESTING:
        raise RequestError(f"The body is nested more than {MAX_NESTING} deep.")
    try:
        return json.loads(body)
    except (ValueError, RecursionError) as error:  # brackets in a string can hide the depth
        raise RequestError(f"JSON Parse error: {error}") from None


def _check_names(what: str, given: Any, names: Collection[str]) -> None:
    if isinstance(given, dict) and given.keys() == names:
        return
    needed = f"It needs exactly {', '.join(sorted(names))}."
    if not isinstance(given, dict):
        raise RequestError(f"{what} is not an object. {needed}")
    if unknown := given.keys() - names:
        raise RequestError(f"{what} has an unknown input {min(unknown)[:100]!r}. {needed}")
    raise RequestError(f"{what} lacks {min(set(names) - given.keys())!r}. {needed}")


def _array(name: str, rows: Any, spec: Spec) -> np.ndarray:
    """Stricter than `numpy.array`, which would read 1.5 as 1, and "2" or true as a number."""
    expected = f"{name} has to have the shape [{', '.join(['batch', *map(str, spec.shape)])}]"
    if not isinstance(rows, list) or not rows:
        raise RequestError(f"{expected}, but has no rows.")
    values = rows
    for axis, size in enumerate(spec.shape, start=1):
        if set(map(type, values)) != {list}:
            raise RequestError(f"{expected}, but has no axis {axis}.")
        if wrong := set(map(len, values)) - {size}:
            raise RequestError(f"{expected}, but its axis {axis} has length {min(wrong)}.")
        values = list(itertools.chain.from_iterable(values))
    if wrong_types := set(map(type, values)) - _JSON_TYPES[spec.dtype.kind]:
        if list in wrong_types:
            raise RequestError(f"{expected}, but has more axes.")
        example = json.dumps(next(value for value in values if type(value) in wrong_types))
        raise RequestError(f"{name} has {example[:100]}, which is not of type {spec.dtype}.")
    try:
        with np.errstate(over="raise"):
            return np.array(values, spec.dtype).reshape(len(rows), *spec.shape)
    except (OverflowError, FloatingPointError):
        raise RequestError(f"{name} has a number outside the range of {spec.dtype}.") from None
