"""Reads a space as a person writes it in JSON. A mistake raises `ValueError`, which names it."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from keras_a3c.envs.spaces.space_json import space_from_json
from keras_a3c.errors import nearest

_MAX_NUMBERS = 2**23  # in one array
# By the type of a space: the keys that it needs, and the defaults of the others.
_SPACES: dict[str, tuple[set[str], dict[str, Any]]] = {
    "Box": (set(), {"low": -math.inf, "high": math.inf, "shape": None, "dtype": "float32"}),
    "Discrete": ({"n"}, {"start": 0}),
    "MultiDiscrete": ({"n"}, {"start": None}),
    "MultiBinary": ({"shape"}, {}),
    "Dict": ({"entries"}, {}),
    "Tuple": ({"entries"}, {}),
    "Sequence": ({"row"}, {}),
}


def declared_space(declared: Any) -> spaces.Space:
    try:
        return space_from_json(_as_stored(declared))
    except (AssertionError, OverflowError, TypeError) as error:
        raise ValueError(f"a space cannot be made: {error}") from None


def check_keys(found: Mapping[str, Any], needed: Collection[str], known: set[str]) -> None:
    for key in found.keys() - known:
        hint = nearest(key, known).rstrip("?")
        raise ValueError(f"the key {key!r:.60} is unknown{f' ({hint.strip()}?)' if hint else ''}")
    for key in needed:
        if key not in found:
            raise ValueError(f"the key {key!r} is missing")


def _as_stored(space: Any) -> dict[str, Any]:
    """Fills in what a declared space may leave out, which gives the form of `space_json.py`."""
    if not isinstance(space, dict) or space.get("type") not in _SPACES:
        raise ValueError(f'a space has to be an object whose "type" is {", ".join(_SPACES)}')
    needed, defaults = _SPACES[space["type"]]
    check_keys(space, needed, {"type", *needed, *defaults})
    space = {"dtype": "int64", "stack": False} | defaults | space
    match space["type"]:
        case "Dict":
            space["entries"] = [(key, _as_stored(x)) for key, x in dict(space["entries"]).items()]
        case "Tuple":
            space["entries"] = list(map(_as_stored, space["entries"]))
        case "Sequence":
            space["row"] = _as_stored(space["row"])
        case "MultiBinary":
            _check_size(space["shape"])
        case "Box":
            if any(np.asarray(space[side]).dtype.kind not in "iuf" for side in ("low", "high")):
                raise ValueError("a Box's bounds have to be numbers. Leave out an infinite one")
            shape = space["shape"] or np.broadcast(space["low"], space["high"]).shape or (1,)
            _check_size(shape)
            space |= {side: np.broadcast_to(space[side], shape) for side in ("low", "high")}
            space["shape"] = shape
    return space


def _check_size(shape: Any) -> None:
    if not all(type(side) is int and side >= 0 for side in shape):
        raise ValueError(f"the shape {shape!r:.60} is no list of sizes")
    if math.prod(shape) > _MAX_NUMBERS:
        raise ValueError(f"the shape {shape!r:.60} has over {_MAX_NUMBERS:,} numbers")
