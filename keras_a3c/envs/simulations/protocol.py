"""Reads and writes the lines of the protocol of `exec:`, which docs/simulations.md describes.

A line that breaks it raises `ValueError`, whose message says how.
"""

import json
from typing import Any

import numpy as np
from gymnasium import spaces

from keras_a3c.envs.simulations.base import Event
from keras_a3c.envs.spaces.declared import check_keys, declared_space

VERSION = 1
MAX_LINE_BYTES = 2**24
_EVENT_KEYS = {"observation", "time", "action_mask", "reward", "info", "terminated", "truncated"}
_encode = json.JSONEncoder(default=lambda array: array.tolist()).encode


def line_of(key: str, value: Any) -> bytes:
    text = value if isinstance(value, int | np.integer) else _encode(value)  # the first is quicker
    return f'{{"{key}": {text}}}\n'.encode()


def read_spaces(line: bytes) -> tuple[spaces.Space, spaces.Space]:
    """Reads a program's first line. Returns the observation space and the action space."""
    declared = _json_object(line)
    if declared.get("protocol") != VERSION:
        raise ValueError(f'its first line has to declare "protocol": {VERSION}, and its spaces')
    keys = {"protocol", "observation_space", "action_space"}
    check_keys(declared, keys, keys)
    return declared_space(declared["observation_space"]), declared_space(declared["action_space"])


def read_event(line: bytes) -> Event:
    """Reads any later line. Its observation, mask and time are checked where they are used."""
    event = _json_object(line)
    reward, info = event.get("reward", 0.0), event.get("info", {})
    terminated, truncated = event.get("terminated", False), event.get("truncated", False)
    check_keys(event, () if terminated else ("observation",), _EVENT_KEYS)
    if type(reward) not in (int, float) or type(info) is not dict:
        raise ValueError('"reward" has to be a number, and "info" an object')
    if terminated not in (0, 1) or truncated not in (0, 1):
        raise ValueError('"terminated" and "truncated" have to be true or false')
    shown = event.get("observation"), event.get("time"), event.get("action_mask")
    return Event(*shown, reward, info, bool(terminated), bool(truncated))


def _json_object(line: bytes) -> dict[str, Any]:
    try:
        found = json.loads(line)
    except (RecursionError, ValueError):
        found = None
    if not isinstance(found, dict):
        raise ValueError("that is no JSON object. Its own output belongs on standard error")
    return found
