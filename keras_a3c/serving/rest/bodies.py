"""Parses the JSON body of a `:predict` request into arrays, and formats the response."""

import itertools
import json
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from keras_a3c.envs.spaces.leaves import Arrays
from keras_a3c.serving.rest import json_arrays

MAX_BYTES = 16 * 2**20
MAX_NESTING = 32
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
# Read as int8, this maps an opening bracket to +1 and a closing bracket to -1.
_DEPTH_CHANGES = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
# The types of JSON value that each kind of NumPy dtype accepts.
_JSON_TYPES: dict[str, set[type]] = {"b": {bool}, "i": {int}, "u": {int}, "f": {int, float}}


class RequestError(Exception):
    """A request is refused, with this message and HTTP status."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


class InputSpec(NamedTuple):
    """The dtype and the shape of one of a signature's inputs."""

    dtype: np.dtype
    shape: tuple[int, ...]  # without the batch axis, and with -1 for the rows of a set


class PredictRequest:
    """A `:predict` request, which has a list of rows ("instances") or named columns ("inputs").

    The constructor makes the checks that do not depend on the model.
    """

    def __init__(self, body: bytes) -> None:
        self._content = content = _parse_json(body)
        if not isinstance(content, dict):
            raise RequestError("The body is not a JSON object.")
        if not isinstance(signature_name := content.get("signature_name", ""), str):
            raise RequestError("signature_name is not a string.")
        self.signature_name = signature_name or "serving_default"
        self._by_row = "instances" in content
        if self._by_row == ("inputs" in content):
            raise RequestError("The body needs either 'inputs' or 'instances', and not both.")

    def arrays(self, specs: Mapping[str, InputSpec]) -> Arrays:
        """Returns the request's inputs as arrays, after checking them against `specs`."""
        if self._by_row:
            if not isinstance(rows := self._content["instances"], list):
                rows = json_arrays.as_lists(rows)
            if not isinstance(rows, list):
                raise RequestError("'instances' is not a list.")
            for index, row in enumerate(rows):
                _check_names(f"Element {index} of 'instances'", row, specs.keys())
            columns = {name: [row[name] for row in rows] for name in specs}
        else:
            _check_names("'inputs'", columns := self._content["inputs"], specs.keys())
        arrays = {name: _to_array(name, columns[name], spec) for name, spec in specs.items()}
        if len({len(array) for array in arrays.values()}) > 1:
            sizes = ", ".join(f"{name} has {len(array)}" for name, array in arrays.items())
            raise RequestError(f"The inputs differ in their number of rows: {sizes}.")
        return arrays

    def format_response(self, outputs: Arrays) -> dict[str, Any]:
        """Returns the response's JSON, in rows or in columns as the request was."""
        columns = {name: array.tolist() for name, array in outputs.items()}
        if not self._by_row:
            return {"outputs": columns}
        rows = zip(*columns.values(), strict=True)
        return {"predictions": [dict(zip(columns, row, strict=True)) for row in rows]}


def _parse_json(body: bytes) -> Any:
    """Parses a body, after checking its depth of nesting by counting brackets."""
    depth_changes = np.frombuffer(body.translate(_DEPTH_CHANGES, _NOT_BRACKETS), np.int8)
    if depth_changes.cumsum(dtype=np.int32).max(initial=0) > MAX_NESTING:
        raise RequestError(f"The body is nested more than {MAX_NESTING} deep.")
    try:
        return json_arrays.parse(body)
    except (ValueError, RecursionError) as error:  # brackets in a string can hide the depth
        raise RequestError(f"JSON Parse error: {error}") from None


def _check_names(subject: str, given: Any, names: Collection[str]) -> None:
    if isinstance(given, dict) and given.keys() == names:
        return
    needed = f"It needs exactly {', '.join(sorted(names))}."
    if not isinstance(given, dict):
        raise RequestError(f"{subject} is not an object. {needed}")
    if unknown := given.keys() - names:
        raise RequestError(f"{subject} has an unknown input {min(unknown)[:100]!r}. {needed}")
    raise RequestError(f"{subject} lacks {min(set(names) - given.keys())!r}. {needed}")


def _to_array(name: str, rows: Any, spec: InputSpec) -> np.ndarray:
    """Converts nested lists to an array with exactly the shape and the dtype of `spec`.

    This is stricter than `numpy.array`, which would read 1.5 as the integer 1, and "2" or true as a
    number.
    """
    if (array := json_arrays.read_numbers(rows, *spec)) is not None:
        return array
    rows = json_arrays.as_lists(rows)
    sizes = ["rows" if size < 0 else str(size) for size in spec.shape]
    expected = f"{name} has to have the shape [{', '.join(['batch', *sizes])}]"
    if not isinstance(rows, list) or not rows:
        raise RequestError(f"{expected}, but has no rows.")
    values, shape = rows, [len(rows)]
    for axis, size in enumerate(spec.shape, start=1):
        if set(map(type, values)) - {list}:
            raise RequestError(f"{expected}, but has no axis {axis}.")
        shape.append(len(values[0]) if size < 0 else size)
        if wrong_lengths := set(map(len, values)) - {shape[-1]}:
            advice = " Pad every set to the same number of rows." if size < 0 else ""
            raise RequestError(
                f"{expected}, but its axis {axis} has length {min(wrong_lengths)}.{advice}"
            )
        values = list(itertools.chain.from_iterable(values))
    if wrong_types := set(map(type, values)) - _JSON_TYPES[spec.dtype.kind]:
        if list in wrong_types:
            raise RequestError(f"{expected}, but has more axes.")
        example = json.dumps(next(value for value in values if type(value) in wrong_types))
        raise RequestError(f"{name} has {example[:100]}, which is not of type {spec.dtype}.")
    try:
        with np.errstate(over="raise"):
            return np.array(values, spec.dtype).reshape(shape)
    except (OverflowError, FloatingPointError):
        raise RequestError(f"{name} has a number outside the range of {spec.dtype}.") from None
