"""Flattens nested Gymnasium spaces into named arrays, as the model and the export see them."""

import copy
import dataclasses
import functools
import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from keras_a3c.errors import ConfigError, nearest

Arrays = dict[str, np.ndarray]
Path = tuple[Any, ...]

MASK_KEY = "action_mask"
_SUPPORTED = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
# Strided convolutions would lose the cells of a smaller grid, so it is read as a vector.
_MIN_IMAGE_SIDE = 16


@dataclasses.dataclass(frozen=True)
class Leaf:
    """One array of a space that may be nested: a Box, Discrete, MultiDiscrete or MultiBinary."""

    name: str  # its tensor's name in the export
    path: Path  # the keys and indices that lead to it through Dict and Tuple spaces
    space: Any
    is_image: bool = False  # whether the model reads it with convolutions

    @functools.cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.space.shape)

    @functools.cached_property
    def dtype(self) -> np.dtype:
        return np.dtype(self.space.dtype)

    @property
    def channels_first(self) -> bool:
        return len(self.shape) == 3 and self.shape[0] < min(self.shape[1:])

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def exceeds_float32(self) -> bool:
        """Whether its dtype has values that float32 would round."""
        return not np.can_cast(self.dtype, np.float32)

    @property
    def is_categorical(self) -> bool:
        return isinstance(self.space, spaces.Discrete | spaces.MultiDiscrete)

    @property
    def is_grid(self) -> bool:
        return isinstance(self.space, spaces.Box) and len(self.shape) in (2, 3)

    @property
    def has_picture_shape(self) -> bool:
        return self.is_grid and min(self.image_shape[:2]) >= _MIN_IMAGE_SIDE

    @property
    def looks_like_picture(self) -> bool:
        """Whether it has an image's shape, and also an image's dtype, bounds or channels.

        The shape alone is not enough, because a table of sensor readings can have it too.
        """
        if not self.has_picture_shape:
            return False
        low, high = np.unique(self.space.low).tolist(), np.unique(self.space.high).tolist()
        pixels = self.dtype == np.uint8 or (low in ([0], [-1]) and high in ([1], [255]))
        return pixels or (len(self.shape) == 3 and self.image_shape[2] in (1, 3))

    def choices(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns, flat, how many values each element can take, and the lowest. Not for a Box."""
        counts = (
            self.space.n
            if isinstance(self.space, spaces.Discrete)
            else getattr(self.space, "nvec", 2)
        )
        start = getattr(self.space, "start", 0)
        counts, start = (
            np.broadcast_to(x, self.shape).ravel().astype(np.int64) for x in (counts, start)
        )
        return counts, start

    @property
    def is_bounded_box(self) -> bool:
        return isinstance(self.space, spaces.Box) and bool(self._bounded().all())

    def _bounded(self) -> np.ndarray:
        """Returns which elements have real bounds. A huge one stands for "unbounded"."""
        bounds = np.array([self.space.low, self.space.high], np.float64).reshape(2, -1)
        return np.abs(bounds).max(axis=0) < 1e15

    def centre_and_radius(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the middle and half the width of each element's range in a Box, flat.

        An unbounded element gets a radius of 1, and the centre nearest to 0 that its bounds allow.
        """
        low, high = (
            bound.ravel().astype(np.float64) for bound in (self.space.low, self.space.high)
        )
        bounded = self._bounded()
        near_zero = np.clip(0, low + 1, np.maximum(low + 1, high - 1))
        low, high = np.where(bounded, low, near_zero - 1), np.where(bounded, high, near_zero + 1)
        return (high + low) / 2, (high - low) / 2

    @property
    def image_shape(self) -> tuple[int, ...]:
        """Height, width and channels, whichever way the image is laid out."""
        return (*self.shape[1:], self.shape[0]) if self.channels_first else (*self.shape, 1)[:3]

    def pick(self, value: Any) -> Any:
        """Returns this leaf's part of a value of the whole space."""
        for key in self.path:
            value = value[key]
        return value


# The policy's extra input under `--previous_reward`. It is 0 when an episode starts.
REWARD = Leaf("reward", (), spaces.Box(-np.inf, np.inf, ()))


class EnvSpaces:
    """An environment's observation and action spaces, and their leaves.

    Attributes:
        inputs: the observation's leaves that the network sees.
        masks: the leaves that together say which choices of the action are allowed.
        observations: the inputs and the masks together.
        actions: the action's leaves.
        given_mask: under `--action_mask`, the mask that is not part of the observation.

    Raises:
        ConfigError: if a space is not supported.
    """

    def __init__(
        self, observation_space: spaces.Space, action_space: spaces.Space, action_mask: bool = False
    ) -> None:
        self.observation_space = observation_space
        self.action_space = action_space
        self.observations = _leaves("observation", observation_space)
        self.actions = _leaves("action", action_space)
        self.masks = [leaf for leaf in self.observations if MASK_KEY in leaf.path]
        self.inputs = [leaf for leaf in self.observations if MASK_KEY not in leaf.path]
        if not self.inputs or not self.actions:
            raise ConfigError("The environment has nothing to observe, or no action to take.")
        self.given_mask = None
        if self.masks:
            self._check_masks()
        elif action_mask:
            shape = (int(self.mask_parts().sum()),)
            self.given_mask = Leaf(MASK_KEY, (), spaces.Box(0, 1, shape, np.dtype(bool).type))
            self.masks = [self.given_mask]
            self.observations.append(self.given_mask)

    @property
    def observation_bytes(self) -> int:
        return sum(leaf.size * leaf.dtype.itemsize for leaf in self.observations)

    @property
    def maskable_actions(self) -> list[Leaf]:
        """The parts of the action that a flat mask covers, in its order."""
        return [leaf for leaf in self.actions if leaf.is_categorical]

    def mask_parts(self) -> np.ndarray:
        """Returns how many of a flat mask's values belong to each choice that the action makes."""
        if not self.maskable_actions:
            raise ConfigError(
                f"{MASK_KEY} masks only a Discrete or MultiDiscrete action, or such parts of a "
                f"Dict or Tuple, but the action space is {self.action_space}."
            )
        return np.concatenate([leaf.choices()[0] for leaf in self.maskable_actions])

    def highest_choices(self, preferences: np.ndarray) -> Arrays:
        """Returns the argmax of each discrete choice, given `[B, n]` laid out as a flat mask."""
        parts = iter(np.split(preferences, np.cumsum(self.mask_parts())[:-1], axis=1))
        actions = {}
        for leaf in self.maskable_actions:
            chosen = np.stack([next(parts).argmax(axis=1) for _ in range(leaf.size)], axis=1)
            chosen = (chosen + leaf.choices()[1]).astype(leaf.dtype)
            actions[leaf.name] = chosen.reshape(-1, *leaf.shape)
        return actions

    def allowed(self, observations: Arrays) -> np.ndarray:
        """Returns the flat masks `[B, n]` of batched observations, which have to have masks."""
        return np.concatenate([observations[leaf.name] for leaf in self.masks], axis=1) > 0

    def forbidden_rows(self, observations: Arrays, actions: Arrays) -> np.ndarray:
        """Returns the rows of a batch whose action makes a choice that its mask forbids."""
        if not self.masks:
            return np.zeros(0, int)
        allowed = self.allowed(observations)
        choices = [
            actions[leaf.name].reshape(len(allowed), -1) - leaf.choices()[1]
            for leaf in self.maskable_actions
        ]
        parts = self.mask_parts()
        columns = np.concatenate(choices, axis=1).astype(int) + np.cumsum(parts) - parts
        return np.flatnonzero(~np.take_along_axis(allowed, columns, axis=1).all(axis=1))

    def with_inputs(self, inputs: Sequence[Leaf]) -> "EnvSpaces":
        """Returns a copy of these spaces with other input leaves, such as preprocessed ones."""
        changed = copy.copy(self)
        changed.inputs, changed.observations = list(inputs), [*inputs, *self.masks]
        if not self.inputs[0].path:
            changed.observation_space = inputs[0].space
        return changed

    def image_names(self, images: Collection[str]) -> tuple[str, ...]:
        """Returns the names of the inputs that a value of `--images` stands for."""
        if list(images) == ["all"]:
            return tuple(leaf.name for leaf in self.inputs if leaf.has_picture_shape)
        grids = [leaf.name for leaf in self.inputs if leaf.is_grid]
        for name in set(images) - set(grids):
            hint = nearest(name, grids) or f" It has {', '.join(grids) or 'none'}."
            raise ConfigError(
                f"--images={name}: the observation has no Box of 2 or 3 axes by that name.{hint}"
            )
        return tuple(images)

    def __str__(self) -> str:
        return " ".join(f"{self.observation_space} and {self.action_space}".split())

    def action_at(self, actions: Mapping[str, np.ndarray], row: int | slice) -> Any:
        """Returns a row, or a slice of rows, of batched actions in the form that `step` takes."""
        if not self.actions[0].path:  # the usual action is one array, which needs no nesting
            return _action_rows(self.actions[0], actions, row)
        parts = (_action_rows(leaf, actions, row) for leaf in self.actions)
        return map_structure(lambda *_: next(parts), self.action_space)

    def _check_masks(self) -> None:
        """Puts masks that have the action's keys in the action's order, and checks their sizes."""
        paths = [leaf.path for leaf in self.maskable_actions]
        parts, allowed_sizes = self.mask_parts().tolist(), [[int(self.mask_parts().sum())]]
        in_order = [m for path in paths for m in self.masks if m.path[1:][: len(path)] == path]
        if mirrors_action := len(in_order) == len(self.masks):
            self.masks = in_order
        # A Dict of masks needs the action's keys, or it is unclear which mask is for which part.
        if mirrors_action or all(isinstance(leaf.path[-1], int) for leaf in self.masks):
            allowed_sizes += [
                parts,
                [int(leaf.choices()[0].sum()) for leaf in self.maskable_actions],
            ]
        top_level = all(leaf.path[0] == MASK_KEY for leaf in self.masks)
        shapes = [leaf.shape for leaf in self.masks]
        if not top_level or shapes not in [[(size,) for size in sizes] for sizes in allowed_sizes]:
            split = f", or a Tuple of sizes {parts}" if len(parts) > 1 else ""
            split += ", or be nested as the action is" if paths[0] else ""
            raise ConfigError(
                f"{MASK_KEY} must be a top-level entry of shape ({sum(parts)},){split}, but "
                f"{self.masks[0].name} has shape {shapes[0]}."
            )


def map_structure(
    function: Callable[[Path, Any], Any], space: spaces.Space, path: Path = ()
) -> Any:
    """Returns dicts and tuples nested like `space`, with `function(path, leaf)` at the leaves."""
    if isinstance(space, spaces.Dict):
        return {key: map_structure(function, part, (*path, key)) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map_structure(function, part, (*path, i)) for i, part in enumerate(space))
    return function(path, space)


def _action_rows(leaf: Leaf, actions: Mapping[str, np.ndarray], row: int | slice) -> Any:
    """A Discrete action is a NumPy integer. Any other is an array, even if it has no axes."""
    batch = actions[leaf.name]
    return batch[row] if isinstance(leaf.space, spaces.Discrete) else batch[row, ...]


def _leaves(role: str, space: spaces.Space) -> list[Leaf]:
    leaves: dict[str, Leaf] = {}

    def add(path: Path, part: spaces.Space) -> None:
        where = role + "".join(f"[{key!r}]" for key in path)
        if not isinstance(part, _SUPPORTED):
            raise ConfigError(
                _unsupported_message(where, part, space, path if role == "observation" else ())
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


def _unsupported_message(where: str, part: spaces.Space, whole: spaces.Space, path: Path) -> str:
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
