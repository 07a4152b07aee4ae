"""A batch that is one Gymnasium `VectorEnv`, which steps all its copies in one call.

A `VectorEnv` resets its copies automatically, and takes a seed only when all are reset together.
Seeded episodes are therefore played in rounds: one reset, and then each copy's first episode.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from keras_a3c.envs import gymnasium_api
from keras_a3c.envs.batches import vector_copies
from keras_a3c.envs.batches.episode_tracker import Step
from keras_a3c.envs.batches.interface import Description, EnvBatch, frame_rate_of
from keras_a3c.envs.gymnasium_api import MASK_IN_INFO, MASK_METHOD, required_mask
from keras_a3c.envs.info import by_row
from keras_a3c.envs.spaces.leaves import MASK_KEY, Arrays
from keras_a3c.envs.spaces.validation import (
    InvalidValueError,
    checked_reward,
    checked_rows,
    flat_mask,
)
from keras_a3c.errors import ConfigError

_FINAL_OBSERVATION_KEYS = ("final_obs", "_final_obs")
_HINT = "Set metadata['autoreset_mode'] to gymnasium.vector.AutoresetMode."


class VectorBatch(EnvBatch):
    """Each copy is one row. Both of Gymnasium's autoreset modes are supported.

    In next-step mode, a copy spends the step after its episode's end on resetting, and its row
    does not play in that step. In same-step mode, the step that ends an episode returns the next
    episode's first observation, and puts the last observation and `info` into `info`.
    """

    steps_copies_apart = False

    def _describe(self) -> Description:
        self.env: VectorEnv = self.envs[0]
        env, factory = self.env, self.spec.factory
        takes_size = factory.is_given("num_envs")
        if env.num_envs < 1 or (takes_size and env.num_envs != self.spec.size):
            raise ConfigError(
                f"{factory.name} made a VectorEnv of {env.num_envs} copies, when "
                f"num_envs={self.spec.size} were wanted."
            )
        return Description(
            factory.spaces(env.single_observation_space, env.single_action_space),
            episode_limit=vector_copies.episode_limit(env),
            atari=type(env.unwrapped).__module__.startswith("ale_py."),
            frame_rate=frame_rate_of(env),
            fixed_copies=None if takes_size else env.num_envs,
            running_normalizer=vector_copies.running_normalizer(env),
        )

    def _set_up(self) -> None:
        self._same_step = self._autoreset_mode() is AutoresetMode.SAME_STEP
        self.curriculum_methods = vector_copies.methods_named(
            gymnasium_api.CURRICULUM_METHOD, self.env
        )
        self._size = self.env.num_envs
        # Only the first copy is rendered, so it has to play every episode that is to be watched.
        self._round_size = 1 if self.spec.render else self._size

    @property
    def copies(self) -> Sequence[Any]:
        return vector_copies.local_copies(self.env)

    def find_method(self, name: str) -> Callable[..., Any] | None:
        return next(iter(vector_copies.methods_named(name, self.env)), None)

    def seed_of(self, episode_number: int) -> int:
        copy = episode_number % self._round_size
        return vector_copies.seed_of_copy(self.env, super().seed_of(episode_number - copy), copy)

    def _render(self) -> Any:
        frames: Any = self.env.render()  # either one frame for all copies, or one for each copy
        return frames if getattr(frames, "ndim", None) == 3 else frames[0]

    def _start(self) -> None:
        if self.spec.factory.max_episode_length and self._tracker.endless:
            raise ConfigError(
                "--max_episode_length cannot end one copy of a VectorEnv. Give its copies a "
                "limit of their own, as in make_vec(ID, num_envs, max_episode_steps=N)."
            )
        self._begin_round()

    def _begin_round(self) -> None:
        """Resets all the copies with the next seed, and begins as many episodes as are wanted."""
        self.spec.heartbeat.prepare()  # this is slow if the copies reset one after another
        seed: Any = self._tracker.next_seed()
        vector_copies.seed_processes(self.env, seed)
        observations, infos = gymnasium_api.reset(self.env, seed)
        self._resetting: list[int] = []  # in next-step mode, the copies that reset in the next step
        self._mask_method = vector_copies.mask_method(self.env)
        if self._mask_method or MASK_KEY in infos:
            self.offered_mask = MASK_METHOD if self._mask_method else MASK_IN_INFO
        columns = self._reader.columns(observations, self._size)
        copies = range(self._size if self._tracker.endless else self._round_size)
        self._begin_and_observe(copies, columns, self._split_infos(infos))

    def _step(self, actions: Mapping[str, np.ndarray]) -> Step:
        tracker, first_copy_played = self._tracker, self.playing[0]
        columns, infos = self._step_env(actions)
        step, ended = tracker.end_step(), tracker.ended_copies
        if tracker.endless and ended:
            absent = self._same_step and self._final_obs is None
            if absent and step.truncated.any():
                raise InvalidValueError("truncation needs info['final_obs'] in same-step mode")
            stack = functools.partial(self._stack_finals, columns)
            step = self._with_final_observations(step, [] if absent else ended, stack)
        # In same-step mode, a copy that has just ended already shows its next episode.
        if first_copy_played and not (self._same_step and 0 in ended):
            self._notify_viewers(first=False)
        if not tracker.endless:
            if self.playing.any():
                self._begin_and_observe([], columns, infos)
            elif tracker.has_episodes_left():
                self._begin_round()
        elif self._same_step:
            self._begin_and_observe(ended, columns, infos)
        elif len(ended) == self._size:  # no row would play the next step, so it is taken now
            self._begin_and_observe(ended, *self._step_env(actions))
        else:
            self._begin_and_observe(self._resetting, columns, infos)
            self._resetting = ended
        return step

    def _begin_and_observe(
        self, copies: Sequence[int], columns: list[np.ndarray], infos: list[Any]
    ) -> None:
        """Begins episodes in `copies`, which have been reset, and sets `observations`."""
        tracker, spaces = self._tracker, self._reader.spaces
        for copy in copies:
            if tracker.has_episodes_left():
                tracker.begin_episode(copy)
                tracker.join(copy, infos[copy] if infos else {})
        if spaces.given_mask:
            columns = [*columns, self._masks(infos, spaces.given_mask.size)]
        self._idle_masks = None
        if np.count_nonzero(self.playing) < self._size:
            if spaces.restricts_choices and not tracker.endless:
                self._idle_masks = self._reader.allowed(columns)
            # A row that is not playing may allow no action, so it shows a playing row's values.
            rows = np.where(self.playing, np.arange(self._size), self.playing.argmax())
            columns = [column.take(rows, axis=0) for column in columns]
        self.observations, self.infos = self._reader.checked(columns), infos or [{}] * self._size
        if self.first[0]:
            self._notify_viewers(first=True)

    def _step_env(self, actions: Mapping[str, np.ndarray]) -> tuple[list[np.ndarray], list[Any]]:
        """Steps the `VectorEnv`, fills in the tracker, and returns the observations and infos."""
        tracker, spaces, size, playing = (
            self._tracker,
            self._reader.spaces,
            self._size,
            self.playing,
        )
        actions = {name: array.copy() for name, array in actions.items()}
        # A copy that has finished its seeded episode is still stepped, and may enforce its mask.
        if self._idle_masks is not None:
            for name, allowed in spaces.highest_choices(self._idle_masks).items():
                actions[name][~playing] = allowed[~playing]
        batched = spaces.action_at(actions, slice(None))
        self.spec.heartbeat.beat()
        observations, rewards, terminated, truncated, infos = gymnasium_api.step(self.env, batched)
        np.copyto(tracker.rewards, checked_rows("reward", rewards, size), where=playing)
        checked_reward(np.abs(tracker.rewards).max())
        if not self._same_step and "final_obs" in infos:
            raise InvalidValueError(f"info has final_obs, as in same-step mode. {_HINT}SAME_STEP")
        tracker.terminated = np.logical_and(checked_rows("terminated", terminated, size), playing)
        tracker.truncated = np.logical_and(checked_rows("truncated", truncated, size), playing)
        self._final_obs, infos = infos.get("final_obs"), self._split_infos(infos)
        for row in playing.nonzero()[0].tolist() if infos else ():
            info = infos[row]
            tracker.infos[row] = (info.get("final_info", info) or {}) if self._same_step else info
        return self._reader.columns(observations, size), infos

    def _split_infos(self, infos: Mapping[Any, Any]) -> list[Any]:
        """Returns each row's `info`, or an empty list if all are empty, to skip loops over rows."""
        others = {key: value for key, value in infos.items() if key not in _FINAL_OBSERVATION_KEYS}
        return by_row(others, self._size) if others else []

    def _stack_finals(self, columns: list[np.ndarray], rows: np.ndarray) -> Arrays:
        """Returns the last observations of `rows`. In next-step mode they are in `columns`."""
        reader, finals = self._reader, self._final_obs
        masks: list[Any] = (
            self._final_masks(rows) if reader.spaces.given_mask else [None] * len(rows)
        )
        if self._same_step:
            # `final_obs` holds an object for each copy, or is batched as the observations are.
            by_copy = isinstance(finals, list) or getattr(finals, "dtype", None) == np.dtype(object)
            if by_copy and len(finals) == self._size:
                read = [
                    reader.read(finals[row], mask) for row, mask in zip(rows, masks, strict=True)
                ]
                return reader.stack(read, final=True)
            columns = reader.columns(finals, self._size)
        columns = [column.take(rows, axis=0) for column in columns]
        if reader.spaces.given_mask:
            columns.append(np.stack(masks))
        return reader.checked(columns, final=True)

    def _final_masks(self, rows: np.ndarray) -> list[Any]:
        """Returns the masks that go with the last observations of `rows`."""
        # In same-step mode the copies have already been reset, so their method comes too late.
        method = None if self._same_step else self._mask_method
        all_masks = method and functools.cache(method)

        def find(row: int) -> Any:
            return all_masks()[row] if all_masks else self._tracker.infos[row][MASK_KEY]

        return [self._reader.final_mask(functools.partial(find, row)) for row in rows.tolist()]

    def _masks(self, infos: list[Any], width: int) -> np.ndarray:
        """Returns the action masks `[B, width]`. A row that is not playing need not have one."""
        if self._mask_method:
            masks = self._mask_method()
        else:
            masks = [info.get(MASK_KEY) for info in infos] or [None] * self._size
        if len(masks) != self._size:
            raise InvalidValueError(f"{MASK_KEY} has {len(masks)} rows, not {self._size}")
        rows = [
            np.ones(width, bool)
            if mask is None and not playing
            else flat_mask(required_mask(mask), self.description.spaces.action_space)
            for mask, playing in zip(masks, self.playing, strict=True)
        ]
        if wrong := [row.shape for row in rows if row.shape != (width,)]:
            raise InvalidValueError(f"{MASK_KEY} has shape {wrong[0]} in a row, not ({width},)")
        return np.stack(rows)

    def _autoreset_mode(self) -> AutoresetMode:
        # The attribute comes first, because Gymnasium's classes share one `metadata` dictionary.
        mode = getattr(self.env.unwrapped, "autoreset_mode", None)
        if (mode := mode or self.env.metadata.get("autoreset_mode")) is None:
            mode = AutoresetMode.NEXT_STEP
            self.warnings["autoreset"] = (
                "The VectorEnv does not say when it resets, so it is taken to do so in the step "
                f"after an episode's end. {_HINT}NEXT_STEP or SAME_STEP."
            )
        for usable in (AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP):
            if mode in (usable, usable.value):
                return usable
        raise ConfigError(
            f"{self.spec.factory.name} has the autoreset mode {mode}, but a VectorEnv has to reset "
            "its copies for itself. Use AutoresetMode.NEXT_STEP or SAME_STEP."
        )
