"""The leaves of a nested Gymnasium space: the named arrays that the model and the export see."""

import dataclasses
import functools
import math
import re
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from keras_a3c.errors import ConfigError, nearest

Arrays = dict[str, np.ndarray]
Path = tuple[Any, ...]

MASK_KEY = "action_mask"
ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
# Strided convolutions would lose the cells of a smaller grid, so it is no picture.
_MIN_IMAGE_SIDE = 16
_BOARD_SIDES = range(3, 27)


class ArraySpec(NamedTuple):
    """An array of a batch. Its shape has no batch axis, and None for any number of rows."""

    shape: tuple[Any, ...]
    dtype: np.dtype


@dataclasses.dataclass(frozen=True)
class Leaf:
    """One array of a space that may be nested: a Box, Discrete, MultiDiscrete or MultiBinary.

    A `RowSet` has the methods from `features` on too, so one loop serves both kinds of entry.
    """

    name: str  # its tensor's name in the export
    path: Path  # the keys and indices that lead to it through Dict and Tuple spaces
    space: Any
    is_image: bool = False  # whether the model reads it with convolutions
    is_grid: bool = False  # whether the model reads its cells as codes, with one convolution
    is_table: bool = False  # whether the model reads its first axis as the rows of a set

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
    def has_grid_shape(self) -> bool:
        return (
            isinstance(self.space, spaces.Box) and len(self.shape) in (2, 3) and not self.is_table
        )

    @property
    def has_picture_shape(self) -> bool:
        return self.has_grid_shape and min(self.image_shape[:2]) >= _MIN_IMAGE_SIDE

    @property
    def looks_like_board(self) -> bool:
        """Whether, in a game, it may be a grid of cells with a few planes."""
        sides = self.image_shape[:2] if self.has_grid_shape else (0,)
        return all(side in _BOARD_SIDES for side in sides)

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
        return follow(self.path, value)

    @property
    def features(self) -> tuple["Leaf", ...]:
        """The leaves that the model normalises and reads."""
        return (self,)

    def specs(self, *, padded: bool) -> dict[str, ArraySpec]:
        """Returns the arrays that hold the entry in a batch."""
        return {self.name: ArraySpec(self.shape, self.dtype)}

    def chosen_values(self, batch: Arrays, chosen: np.ndarray) -> Arrays:
        """Returns each feature's values where `chosen`, with as many leading axes as that has."""
        array = batch[self.name]
        # A copy is avoided where possible, since pickle sends a shared array only once.
        return {self.name: array if chosen.all() else array[chosen][(None,) * (chosen.ndim - 1)]}

    def unpadded(self, batch: Arrays, index: int) -> Any:
        """Returns a copy of one observation of a batch, as `ObservationReader` keeps it."""
        return batch[self.name][index].copy()

    def column(self, batch: Arrays) -> Any:
        """Returns all of a batch's observations, as `ObservationReader.checked` takes them."""
        return batch[self.name]

    def value_at(self, batch: Arrays, index: int) -> Any:
        """Returns one observation of a batch, as the environment would give it."""
        value = batch[self.name][index, ...]
        return int(value) if isinstance(self.space, spaces.Discrete) else value

    def of_fixed_shape(self, batch: Arrays) -> Arrays:
        """Returns arrays that tell observations apart, and whose shapes never change."""
        return {self.name: batch[self.name]}


# The policy's extra input under `--previous_reward`. It is 0 when an episode starts.
REWARD = Leaf("reward", (), spaces.Box(-np.inf, np.inf, ()))
# The extra input of a policy that is told its role: that role's place in `Roles.names`.
ROLE = Leaf("role", (), spaces.Box(0, 2**31 - 1, (), np.int32))
TEAM_STATE = "team_state"  # the name of a team's `state()`, as an input of the critic


def map_structure(
    function: Callable[[Path, Any], Any], space: spaces.Space, path: Path = ()
) -> Any:
    """Returns dicts and tuples nested like `space`, with `function(path, leaf)` at the leaves."""
    if isinstance(space, spaces.Dict):
        return {key: map_structure(function, part, (*path, key)) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map_structure(function, part, (*path, i)) for i, part in enumerate(space))
    return function(path, space)


def paths_in(space: spaces.Space, path: Path = ()) -> list[Path]:
    """Returns the path of each leaf of a space, which is itself at `path`."""
    paths: list[Path] = []
    map_structure(lambda each, _: paths.append(each), space, path)
    return paths


def follow(path: Path, value: Any) -> Any:
    """Returns the part of a nested value that `path` leads to."""
    for key in path:
        value = value[key]
    return value


def tensor_name(*words: Any) -> str:
    """Returns the export's name for the part of a space that `words` lead to."""
    return re.sub(r"\W", "_", "_".join(map(str, words)), flags=re.ASCII)


def subscripted(role: str, path: Path) -> str:
    """Returns a part of a space as Python code would name it, such as `observation['jobs']`."""
    return role + "".join(f"[{key!r}]" for key in path)


def full_names(flag: str, given: Iterable[str], known: Collection[str], kind: str) -> list[str]:
    """Returns the entries that a flag names. It may leave out their prefix `observation_`."""
    names = []
    for name in given:
        names.append(name if name in known else tensor_name("observation", name))
        if names[-1] not in known:
            hint = nearest(name, known) or f" It has {', '.join(known) or 'none'}."
            raise ConfigError(f"--{flag}={name}: the observation has no {kind} by that name.{hint}")
    return names
