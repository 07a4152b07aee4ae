"""What runners and evaluation know of environments: a batch of rows that step together."""

import abc
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from keras_a3c.envs.closing import NewChildren, close_all
from keras_a3c.envs.factory import EnvFactory
from keras_a3c.envs.preprocessing import Preprocessor
from keras_a3c.envs.spaces import Arrays, EnvSpaces
from keras_a3c.envs.validation import Warnings


class Episode(NamedTuple):
    number: int  # counted in the order in which the batch began them
    score: float  # the environment's own: a whole game, unclipped and unscaled
    length: int
    truncated: bool  # it ended at a limit on its length
    info: dict[str, float]  # the numbers in its last `info`


class Step(NamedTuple):
    """What one step did to each row, as arrays `[B]`."""

    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    life_lost: np.ndarray
    # `[B, ...]`: for each truncated row, its observation from before the reset. None if none is.
    final_observations: Arrays | None
    episodes: list[Episode]
    infos: list[dict[Any, Any]]  # those that are not empty


class Description(NamedTuple):
    """What a batch finds out about its environment."""

    spaces: EnvSpaces  # its own, before any preprocessing
    episode_limit: int | None = None
    frame_rate: float | None = None  # None unless it renders images
    atari: bool = False
    atari_screen: bool = False  # it observes the raw screen


class Heartbeat(Protocol):
    def beat(self) -> None:
        """A step or a reset begins."""

    def prepare(self) -> None:
        """Something slower begins, such as making an environment."""


class _Unwatched:
    def beat(self) -> None: ...

    def prepare(self) -> None: ...


@dataclasses.dataclass(frozen=True)
class BatchSpec:
    """What a batch is to be."""

    factory: EnvFactory
    size: int = 1
    preprocessor: Preprocessor | None = None  # None: the observations that a client would send
    render: bool = False  # the first row
    heartbeat: Heartbeat = dataclasses.field(default_factory=_Unwatched)
    first_index: int = 0  # the first row's `env_index`
    children: NewChildren = dataclasses.field(default_factory=NewChildren)

    def create(self, row: int) -> Any:
        """Returns what the factory makes for a row, with no wrapper of ours."""
        self.heartbeat.prepare()
        preprocessor = self.preprocessor
        screen = (
            preprocessor.env_spaces.inputs[0].shape
            if preprocessor and preprocessor.reducer
            else None
        )
        return self.factory.create(
            self.first_index + row, render=self.render and row == 0, to_be_made_grey=screen
        )

    def close(self, made: Sequence[Any]) -> None:
        """Closes what `create` made, within a time limit."""
        close_all(made, self.factory.name, self.children)


class EnvBatch(abc.ABC):
    """Rows of environments. One whose episode ends is reset within that step.

    A subclass is made from a `BatchSpec` and the result of its `create(0)`. See `batch_kinds`.

    Attributes:
        observations: `[B, ...]`, new arrays after each step.
        first: `[B]`, whether each observation begins an episode.
        playing: `[B]`. A row that is not playing ignores its action, and reports nothing.
        episode_numbers: `[B]`, the episode that each row is in.
        offered_mask: where the environment has a mask beside the observation, used or not. It is
            known once the batch has started.
        warnings: of what the environment has done that training can live with.
        viewers: each is called with `first` whenever the first row has a new frame to `render`.
    """

    description: Description
    observations: Arrays
    first: np.ndarray
    playing: np.ndarray
    episode_numbers: np.ndarray
    offered_mask: str | None = None
    warnings: Warnings

    def __init__(self, spec: BatchSpec, made: Any) -> None:
        self.spec = spec
        self.viewers: list[Callable[[bool], None]] = []

    @abc.abstractmethod
    def start(self, seeds: Sequence[int], *, endless: bool, step_cap: int | None = None) -> None:
        """Begins an episode for each seed, as rows come free.

        Args:
            endless: after the last seed, rows go on with unseeded episodes. If not, they rest.
            step_cap: truncate episodes here.
        """

    @abc.abstractmethod
    def step(self, actions: Mapping[str, np.ndarray]) -> Step:
        """Takes actions `[B, ...]` by name. Raises `InvalidValueError` for an unusable value."""

    @abc.abstractmethod
    def render(self) -> np.ndarray:
        """Returns the first row's frame."""

    @abc.abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
