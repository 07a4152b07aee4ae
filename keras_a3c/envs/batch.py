"""What runners and evaluation know of environments: a batch of rows that step together."""

import abc
import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from keras_a3c.envs.closing import NewChildren, close_all
from keras_a3c.envs.factory import EnvFactory
from keras_a3c.envs.observations import ObservationReader
from keras_a3c.envs.preprocessing import Preprocessor
from keras_a3c.envs.spaces import Arrays, EnvSpaces
from keras_a3c.envs.validation import Warnings, blaming
from keras_a3c.envs.video import opengl_advice
from keras_a3c.errors import ConfigError
from keras_a3c.user_code import one_line


class Episode(NamedTuple):
    number: int  # counted in the order in which the batch began them
    score: float  # the environment's own: a whole game, unclipped and unscaled
    length: int
    truncated: bool  # it ended at a limit on its length
    info: dict[str, float]  # the numbers in its last `info`
    seed: int | None = None  # what its `reset` was given. Only known for whole, seeded episodes
    cut: bool = False  # it had no limit, and evaluation ended it in case it is endless


class Step(NamedTuple):
    """What one step did to each row, as arrays `[B]`."""

    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    life_lost: np.ndarray
    # `[B, ...]`: for each truncated row, its observation from before the reset. None if none is.
    # Only an endless batch has to give them.
    final_observations: Arrays | None
    episodes: list[Episode]
    infos: dict[int, dict[Any, Any]]  # by row. An empty one may be left out


class Description(NamedTuple):
    """What a batch finds out about its environment."""

    spaces: EnvSpaces  # its own, before any preprocessing
    episode_limit: int | None = None
    frame_rate: float | None = None  # None unless it renders images
    atari: bool = False
    atari_screen: bool = False  # it observes the raw screen
    agents: int = 1  # rows for each copy
    fixed_copies: int | None = None  # where the factory decides how many, and not `BatchSpec.size`
    running_normalizer: str | None = None  # a wrapper that keeps statistics of its own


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
    size: int = 1  # copies of the environment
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
            self.first_index + row,
            copies=self.size,
            render=self.render and row == 0,
            to_be_made_grey=screen,
        )

    def close(self, made: Sequence[Any]) -> None:
        """Closes what `create` made, within a time limit."""
        close_all(made, self.factory.name, self.children)


class EnvBatch(abc.ABC):
    """Rows of environments. One whose episode ends begins the next at once, or after a rest.

    A subclass is made from a `BatchSpec` and the result of its `create(0)`. See `batch_kinds`.

    Attributes:
        observations: `[B, ...]`, new arrays after each step.
        first: `[B]`, whether each observation begins an episode.
        playing: `[B]`. A row that is not playing ignores its action, reports nothing, and shows a
            valid observation. It comes back with `first`. Some row plays while episodes are left.
        episode_numbers: `[B]`, the episode that each row is in.
        offered_mask: where the environment has a mask beside the observation, used or not. It is
            known once the batch has started.
        curriculum_methods: every `set_training_step` of its environments and their wrappers.
        steps_copies_apart: whether a copy that is not playing is really left alone.
        warnings: of what the environment has done that training can live with.
        viewers: each is called with `first` whenever the first row has a new frame to `render`.
    """

    description: Description
    observations: Arrays
    first: np.ndarray
    playing: np.ndarray
    episode_numbers: np.ndarray
    offered_mask: str | None = None
    curriculum_methods: Sequence[Callable[[int], object]] = ()
    steps_copies_apart = True
    warnings: Warnings

    def __init__(self, spec: BatchSpec, made: Any) -> None:
        self.spec = spec
        self.viewers: list[Callable[[bool], None]] = []
        self._steps = 0

    def start(self, seeds: Sequence[int], *, endless: bool, step_cap: int | None = None) -> None:
        """Begins an episode for each seed, as rows come free. One that starts is finished.

        Args:
            endless: after the last seed, rows go on with unseeded episodes. If not, they rest.
            step_cap: truncate episodes here.
        """
        with blaming(self.spec.factory.name, self._steps):
            self._seeds, self._endless, self._step_cap = seeds, endless, step_cap or math.inf
            self._begun = 0  # episodes
            self._start()

    def step(self, actions: Mapping[str, np.ndarray]) -> Step:
        """Takes actions `[B, ...]` by name. Raises `InvalidValueError` for an unusable value."""
        self._steps += 1
        with blaming(self.spec.factory.name, self._steps):
            return self._step(actions)

    @property
    @abc.abstractmethod
    def copies(self) -> Sequence[Any]:
        """The single environments behind the rows, as far as they are in this process."""

    def set_training_step(self, step: int) -> None:
        """Tells a curriculum how far the run has come, if the environment has one."""
        for method in self.curriculum_methods:
            self.spec.heartbeat.beat()
            method(step)

    def seed_of(self, episode_number: int) -> int:
        """Returns what `reset` was given for an episode of a batch that is not endless."""
        return self._seeds[episode_number]

    @abc.abstractmethod
    def _start(self) -> None: ...

    @abc.abstractmethod
    def _step(self, actions: Mapping[str, np.ndarray]) -> Step: ...

    def render(self) -> np.ndarray:
        """Returns the first row's frame."""
        try:
            return np.asarray(self._render())
        except Exception as error:
            if advice := opengl_advice(error):
                name = self.spec.factory.name
                raise ConfigError(f"{name} cannot render: {one_line(error)}{advice}") from error
            raise

    @abc.abstractmethod
    def _render(self) -> Any: ...

    def _show(self, *, first: bool) -> None:
        for viewer in self.viewers:
            viewer(first)

    def _make_reader(self) -> ObservationReader:
        """Needs `description`, and sets `warnings`."""
        preprocessor = self.spec.preprocessor or Preprocessor(self.description.spaces)
        reader = ObservationReader(preprocessor, self.spec.factory.strict_observations)
        self.warnings = reader.warnings
        return reader

    @abc.abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def frame_rate_of(env: Any) -> float | None:
    """Returns None unless it renders images."""
    if getattr(env, "render_mode", None) != "rgb_array":
        return None
    return float(getattr(env, "metadata", {}).get("render_fps") or 30)
