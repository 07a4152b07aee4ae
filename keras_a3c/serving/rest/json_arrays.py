"""Reads the numbers of a JSON body into arrays, without making a Python object for each.

One Atari frame has 100,800 numbers in 33,600 lists. Making those takes far longer than the model.
"""

import json
import math
from typing import Any

import numpy as np
import simdjson

_MAX_KEYS = 1000  # simdjson finds a key by searching, so a larger object is converted whole
_NUMBER_CHARACTERS = b"0123456789+-.eE"


def parse(body: bytes) -> Any:
    """Parses as `json.loads` does, but may leave arrays for `read_numbers` or `as_lists`."""
    try:
        return _with_python_objects(simdjson.Parser().parse(body))
    except (ValueError, RuntimeError):
        return json.loads(body)  # it also takes NaN, as TensorFlow Serving does, and locates errors


def read_numbers(rows: Any, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray | None:
    """Returns `[N, *shape]`, or None unless `rows` are plainly numbers of that shape and dtype."""
    parts = rows if isinstance(rows, list) else [rows]
    if dtype.kind == "b" or min(shape, default=1) < 1 or set(map(type, parts)) != {simdjson.Array}:
        return None
    # Without its numbers, the text of a row is the same for all rows of one shape.
    outline = b""
    for size in reversed(shape):
        outline = b"[" + b",".join([outline] * size) + b"]"
    text = b",".join(part.mini for part in parts).translate(None, _NUMBER_CHARACTERS)
    text = text if parts is rows else text[1:-1]
    if len(text) + 1 != (len(outline) + 1) * len(rows) or text != b",".join([outline] * len(rows)):
        return None
    code, wide = ("d", np.float64) if dtype.kind == "f" else ("i", np.int64)
    try:
        numbers = np.concatenate([np.frombuffer(x.as_buffer(of_type=code), wide) for x in parts])
    except (TypeError, ValueError):  # a number is not whole, or too large
        return None
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    is_whole = len(numbers) == len(rows) * math.prod(shape) > 0
    if not (is_whole and limits.min <= numbers.min() and numbers.max() <= limits.max):
        return None
    return numbers.astype(dtype).reshape(len(rows), *shape)


def as_lists(value: Any) -> Any:
    """Converts whatever arrays `parse` has left in a value."""
    if isinstance(value, dict):
        return {key: as_lists(part) for key, part in value.items()}
    if isinstance(value, list) and {dict, list, simdjson.Array} & set(map(type, value)):
        return list(map(as_lists, value))
    return value.as_list() if isinstance(value, simdjson.Array) else value


def _with_python_objects(value: Any) -> Any:
    """Converts objects, and the arrays that begin with one."""
    if isinstance(value, simdjson.Object):
        if len(value) > _MAX_KEYS or len(set(value)) < len(value):
            return value.as_dict()  # in which the last of two equal keys counts
        return {key: _with_python_objects(value[key]) for key in value}
    if isinstance(value, simdjson.Array) and value and isinstance(value[0], simdjson.Object):
        return list(map(_with_python_objects, value))
    return value
