"""Flattens nested Gymnasium spaces into named arrays, as the model and the export see them."""

import dataclasses
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from keras_a3c.errors import ConfigError

Arrays = dict[str, np.ndarray]
Path = tuple[Any, ...]

MASK_KEY = "action_mask"
_SUPPORTED = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
# Strided convolutions would lose the cells of a smaller grid, so it counts as a vector.
_MIN_IMAGE_SIDE = 16


@dataclasses.dataclass(frozen=True)
class Leaf:
    """One array of a space. `name` is its tensor's name in the export."""

    name: str
    path: Path
    space: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.space.shape)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.space.dtype)

    @property
    def channels_first(self) -> bool:
        return len(self.shape) == 3 and self.shape[0] < min(self.shape[1:])

    @property
    def is_image(self) -> bool:
        if not isinstance(self.space, spaces.Box) or len(self.shape) not in (2, 3):
            return False
        return min(self.shape[1:] if self.channels_first else self.shape[:2]) >= _MIN_IMAGE_SIDE

    @property
    def image_shape(self) -> tuple[int, ...]:
        """Height, width and channels, whichever way the image is laid out."""
        return (*self.shape[1:], self.shape[0]) if self.channels_first else (*self.shape, 1)[:3]

    def pick(self, value: Any) -> Any:
        """Returns this leaf's part of a value of the whole space."""
        for key in self.path:
            value = value[key]
        return value


class EnvSpaces:
    """An environment's two spaces and their leaves.

    Raises:
        ConfigError: if a space is not supported.
    """

    def __init__(self, observation_space: spaces.Space, action_space: spaces.Space) -> None:
        self.observation_space = observation_space
        self.action_space = action_space
        self.observations = _leaves("observation", observation_space)
        self.actions = _leaves("action", action_space)
        self.mask = self._find_mask()
        self.inputs = [leaf for leaf in self.observations if leaf is not self.mask]
        if not self.inputs or not self.actions:
            raise ConfigError("The environment has nothing to observe, or no action to take.")
        self._action_names = {leaf.path: leaf.name for leaf in self.actions}

    def __str__(self) -> str:
        return " ".join(f"{self.observation_space} and {self.action_space}".split())

    def action_at(self, actions: Mapping[str, np.ndarray], row: int) -> Any:
        """Returns one row of batched action arrays in the form that `env.step` takes."""

        def pick(path: Path, space: spaces.Space) -> Any:
            batch = actions[self._action_names[path]]
            return batch[row] if isinstance(space, spaces.Discrete) else batch[row, ...]

        return map_structure(pick, self.action_space)

    def _find_mask(self) -> Leaf | None:
        masks = [leaf for leaf in self.observations if MASK_KEY in leaf.path]
        if not masks:
            return None
        if not isinstance(self.action_space, spaces.Discrete):
            raise ConfigError(
                f"{MASK_KEY} masks only a Discrete action, but the action space is "
                f"{self.action_space}."
            )
        for mask in masks:
            if mask.path != (MASK_KEY,) or mask.shape != (self.action_space.n,):
                raise ConfigError(
                    f"{MASK_KEY} must be a top-level entry of shape ({self.action_space.n},), "
                    f"but {mask.name} has shape {mask.shape}."
                )
        return masks[0]


def map_structure(
    function: Callable[[Path, Any], Any], space: spaces.Space, path: Path = ()
) -> Any:
    """Returns dicts and tuples nested like `space`, with `function(path, leaf)` at the leaves."""
    if isinstance(space, spaces.Dict):
        return {key: map_structure(function, part, (*path, key)) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map_structure(function, part, (*path, i)) for i, part in enumerate(space))
    return function(path, space)


def _leaves(role: str, space: spaces.Space) -> list[Leaf]:
    leaves: dict[str, Leaf] = {}

    def add(path: Path, part: spaces.Space) -> None:
        where = role + "".join(f"[{key!r}]" for key in path)
        if not isinstance(part, _SUPPORTED):
            raise ConfigError(
                _unsupported(where, part, space, path if role == "observation" else ())
            )
        name = re.sub(r"\W", "_", "_".join(map(str, (role, *path))), flags=re.ASCII)
        if name in leaves:
            raise ConfigError(
                f"{where} and the entry at {list(leaves[name].path)} would both be exported as "
                f"{name!r}. Rename one of them."
            )
        leaves[name] = Leaf(name, path, part)

    map_structure(add, space)
    return list(leaves.values())


def _unsupported(where: str, part: spaces.Space, whole: spaces.Space, path: Path) -> str:
    message = (
        f"{where} is a {type(part).__name__} space. Only Box, Discrete, MultiDiscrete, "
        "MultiBinary, and Dict or Tuple of those are supported."
    )
    if not path or not isinstance(whole, spaces.Dict):
        return message
    keep = [key for key in whole if key != path[0]]
    return (
        f"{message} Put a factory that drops {path[0]!r} in my_env.py, and train my_env:make: "
        f"def make(): return gymnasium.wrappers.FilterObservation(gymnasium.make(ID), {keep!r})"
    )
