"""The interface through which runners and evaluation play environments: a batch of rows.

A row is one agent in one copy of the environment. All the rows of a batch step together.
"""

import abc
import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from keras_a3c.envs import gymnasium_api
from keras_a3c.envs.batches.episode_tracker import EpisodeTracker, Step
from keras_a3c.envs.closing import NewChildren, close_all
from keras_a3c.envs.factory import EnvFactory
from keras_a3c.envs.goals import has_goals
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.leaves import Arrays
from keras_a3c.envs.spaces.observations import ObservationReader
from keras_a3c.envs.spaces.preprocessing import Preprocessor
from keras_a3c.envs.spaces.sets.rows import with_rows
from keras_a3c.envs.spaces.validation import InvalidValueError
from keras_a3c.envs.video import opengl_advice
from keras_a3c.errors import ConfigError
from keras_a3c.user_code import exits_as_errors, one_line


class Description(NamedTuple):
    """What a batch has found out about its environment."""

    spaces: EnvSpaces  # the environment's own, before any preprocessing
    episode_limit: int | None = None  # the length at which episodes are truncated, if it is known
    frame_rate: float | None = None  # None unless the environment renders images
    atari: bool = False
    atari_screen: bool = False  # whether the observation is the emulator's raw screen
    agents: int = 1  # the number of rows for each copy
    takes_turns: bool = False  # whether one row of each copy plays at a time, and the others wait
    fixed_copies: int | None = None  # the number of copies, if the factory ignores `BatchSpec.size`
    running_normalizer: str | None = None  # the name of a wrapper that keeps running statistics
    goals: bool = False  # whether it is a goal task, as `goals.py` describes


class Heartbeat(Protocol):
    """Receives signs of life from a batch, so that a supervisor can notice a hung environment."""

    def beat(self) -> None:
        """Reports that a step or a reset begins."""

    def prepare(self) -> None:
        """Reports that something slower begins, such as making an environment."""


class _NoHeartbeat:
    def beat(self) -> None: ...

    def prepare(self) -> None: ...


@dataclasses.dataclass(frozen=True)
class BatchSpec:
    """Everything that is needed to make a batch."""

    factory: EnvFactory
    size: int = 1  # the number of copies of the environment
    preprocessor: Preprocessor | None = None  # with None, observations are left as they are
    render: bool = False  # whether the first copy is made to render images
    heartbeat: Heartbeat = dataclasses.field(default_factory=_NoHeartbeat)
    first_index: int = 0  # the first copy's `env_index`
    children: NewChildren = dataclasses.field(default_factory=NewChildren)
    shows_state: bool = False  # whether a team's observations include its `state()`

    def create(self, copy: int) -> Any:
        """Calls the factory for one copy, and returns the result without any wrapper of ours."""
        self.heartbeat.prepare()
        preprocessor = self.preprocessor
        screen_shape = (
            preprocessor.env_spaces.inputs[0].shape
            if preprocessor and preprocessor.reducer
            else None
        )
        return self.factory.create(
            self.first_index + copy,
            copies=self.size,
            render=self.render and copy == 0,
            to_be_made_grey=screen_shape,
        )

    def close(self, envs: Sequence[Any]) -> None:
        """Closes environments that `create` made, within a time limit."""
        close_all(envs, self.factory.name, self.children)


class EnvBatch(abc.ABC):
    """Copies of an environment that step together, and are reset when their episodes end.

    A subclass makes, steps and resets one kind of environment, and reports what happened to the
    `EpisodeTracker`, which does the bookkeeping. `batch_kinds` picks the subclass, and passes it a
    `BatchSpec` and the result of the spec's `create(0)`.

    Attributes:
        envs: what the factory has made, with our wrappers on.
        observations: `[B, ...]` by name. Each step makes new arrays.
        infos: for each playing row, the `info` that came with its observation.
        offered_mask: where the environment offers an action mask outside its observation, whether
            or not the mask is used. This is known once the batch has started.
        curriculum_methods: every `set_training_step` of the environments and their wrappers.
        steps_copies_apart: whether each copy is stepped by a call of its own, so that a copy with
            no episode to play is left alone.
        warnings: about faults of the environment that do not prevent training.
        viewers: functions to call whenever the first copy has a new frame to `render`. Their
            argument says whether the frame begins an episode.
    """

    observations: Arrays
    infos: list[Any]
    offered_mask: str | None = None
    curriculum_methods: Sequence[Callable[[int], object]] = ()
    steps_copies_apart = True
    # The faults that are only a warning in the observation that comes with `terminated`.
    _tolerated_at_termination: type[InvalidValueError] = InvalidValueError

    def __init__(self, spec: BatchSpec, first_env: Any) -> None:
        self.spec, self.envs, self._steps = spec, [first_env], 0
        self.viewers: list[Callable[[bool], None]] = []
        try:
            described = self._describe()
            self.description = described._replace(
                goals=has_goals(described.spaces, self.find_method)
            )
            preprocessor = spec.preprocessor or Preprocessor(self.description.spaces)
            self._reader = ObservationReader(preprocessor)
            self.warnings = self._reader.warnings
            self._set_up()
        except BaseException:
            self.close()
            raise

    @property
    def first(self) -> np.ndarray:
        """`[B]`: whether each row's observation is its first of an episode."""
        return self._tracker.first

    @property
    def playing(self) -> np.ndarray:
        """`[B]`: whether each row acts in the next step. Some row does while episodes are left.

        A row that is not playing ignores its action, and shows some valid observation. If it is
        between episodes, steps report nothing for it, and it comes back with `first`. If it is
        waiting in mid-episode, steps may pay it or end it, and only its first turn has `first`.
        """
        return self._tracker.playing

    @property
    def episode_numbers(self) -> np.ndarray:
        """`[B]`: the episode that each playing or waiting row is in."""
        return self._tracker.episode_numbers

    @property
    def seated(self) -> np.ndarray:
        """`[B]`: whether each row is in an episode, be it playing or waiting."""
        seated = np.zeros_like(self.playing)
        seated[[row for each in self._tracker.open_episodes.values() for row in each.live_rows]] = (
            True
        )
        return seated

    @property
    def agent_indices(self) -> np.ndarray:
        """`[B]`: each row's place among the agents of its copy."""
        return np.arange(len(self.playing)) % self.description.agents

    @property
    def copies(self) -> Sequence[Any]:
        """The single environments behind the rows, as far as they are in this process."""
        return self.envs

    def start(self, seeds: Sequence[int], *, endless: bool, step_cap: int | None = None) -> None:
        """Begins an episode for each seed: as many as fit now, and the rest as copies come free.

        Args:
            endless: whether copies go on with unseeded episodes after the last seed, as in
                training. Otherwise each copy finishes its episode and then stops playing.
            step_cap: the length at which episodes are truncated.
        """
        copies, agents = self.description.fixed_copies or self.spec.size, self.description.agents
        limit = min(step_cap or math.inf, self.spec.factory.max_episode_length or math.inf)
        self._tracker = EpisodeTracker(copies, agents, seeds, endless=endless, step_cap=limit)
        try:
            with exits_as_errors():
                self._start()
        except InvalidValueError as error:
            raise self._with_context(error) from None

    def step(self, actions: Mapping[str, np.ndarray]) -> Step:
        """Plays one step with `actions`, which are arrays `[B, ...]` by name.

        Raises:
            InvalidValueError: if the environment returns a value that cannot be used.
        """
        self._steps += 1
        self._tracker.begin_step()
        try:
            with exits_as_errors():
                return self._step(actions)
        except InvalidValueError as error:
            raise self._with_context(error) from None

    def stagger_copies(self, longer_than: int) -> None:
        """See `EpisodeTracker.stagger_copies`. It needs copies that can be reset alone."""
        if self.steps_copies_apart:
            self._tracker.stagger_copies(longer_than)

    def set_training_step(self, step: int) -> None:
        """Tells the environment's curriculum, if it has one, how far the run has come."""
        for method in self.curriculum_methods:
            self.spec.heartbeat.beat()
            method(step)

    def find_method(self, name: str) -> Callable[..., Any] | None:
        """Returns a method of the first copy, or of its outermost wrapper that has one so named."""
        return next(iter(gymnasium_api.methods_named(name, self.envs[:1])), None)

    def seed_of(self, episode_number: int) -> int:
        """Returns the seed that `reset` was given for an episode of a batch that is not endless."""
        return self._tracker.seeds[episode_number]

    def render(self) -> np.ndarray:
        """Returns the first copy's frame."""
        try:
            return np.asarray(self._render())
        except Exception as error:
            if advice := opengl_advice(error):
                name = self.spec.factory.name
                raise ConfigError(f"{name} cannot render: {one_line(error)}{advice}") from error
            raise

    def close(self) -> None:
        self.spec.close(self.envs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abc.abstractmethod
    def _describe(self) -> Description:
        """Examines `envs[0]`, and raises `ConfigError` if it cannot be played."""

    @abc.abstractmethod
    def _set_up(self) -> None:
        """Makes any further copies, and sets `curriculum_methods`."""

    @abc.abstractmethod
    def _start(self) -> None:
        """Resets the copies for their first episodes, and sets `observations`."""

    @abc.abstractmethod
    def _step(self, actions: Mapping[str, np.ndarray]) -> Step:
        """Steps the copies, tells the tracker, begins new episodes, and sets `observations`."""

    def _render(self) -> Any:
        return self.envs[0].render()

    def _with_final_observations(
        self, step: Step, rows: list[int], stack: Callable[[np.ndarray], Arrays]
    ) -> Step:
        """Adds the last observations of `rows` to a step. Call it before `observations` changes.

        Args:
            stack: returns the checked last observations `[K, ...]` of any `K` of those rows.
        """
        final = {name: array.copy() for name, array in self.observations.items()}
        # All the rows are checked at once. After a fault each is checked alone, to find the cause.
        groups = [np.array(rows)] if rows else []
        while groups:
            try:
                for name, array in stack(group := groups.pop()).items():
                    if array.shape[1:] != final[name].shape[1:]:  # a set, padded to its longest
                        count = max(array.shape[1], final[name].shape[1])
                        array, final[name] = with_rows(array, count), with_rows(final[name], count)
                    final[name][group] = array
            except InvalidValueError as error:
                if len(group) == 1:
                    self._tolerate_or_raise(group[0], error)
                else:
                    groups = np.split(group, len(group))
        return step._replace(final_observations=final)

    def _tolerate_or_raise(self, row: int, error: InvalidValueError) -> None:
        """Raises the fault of an observation, unless the row has terminated, and then warns."""
        if not (
            self._tracker.terminated[row] and isinstance(error, self._tolerated_at_termination)
        ):
            raise error
        self.warnings.setdefault(
            "terminal observation",
            f"{error}. The episode terminated there, so the previous observation takes its place.",
        )

    def _notify_viewers(self, *, first: bool) -> None:
        for viewer in self.viewers:
            viewer(first)

    def _with_context(self, error: InvalidValueError) -> InvalidValueError:
        """Adds to an error which environment gave the value, and when."""
        when = f"at its step {self._steps:,}" if self._steps else "at its first reset"
        return error.with_message(f"{self.spec.factory.name} gave a bad value {when}: {error}")


def frame_rate_of(env: Any) -> float | None:
    """Returns the frames per second of an environment that renders images, and otherwise None."""
    if getattr(env, "render_mode", None) != "rgb_array":
        return None
    return float(getattr(env, "metadata", {}).get("render_fps") or 30)
