"""A batch that is one Gymnasium `VectorEnv`, which steps all its copies in a call.

Such an environment resets its copies for itself, and takes a seed only for all of them at once.
So seeded episodes are played in rounds: a reset, and then each copy's first episode.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from keras_a3c.envs import gymnasium_api, vector_copies
from keras_a3c.envs.batch import BatchSpec, Description, EnvBatch, Episode, Step, frame_rate_of
from keras_a3c.envs.info import by_row, lives_in, numbers_in
from keras_a3c.envs.observations import stand_ins
from keras_a3c.envs.spaces import MASK_KEY, Arrays, EnvSpaces, map_structure
from keras_a3c.envs.validation import InvalidValueError, checked_reward, checked_rows, flat_mask
from keras_a3c.errors import ConfigError

_FINAL_OBSERVATION = ("final_obs", "_final_obs")
_DECLARE = "Set metadata['autoreset_mode'] to gymnasium.vector.AutoresetMode."


class VectorBatch(EnvBatch):
    """In next-step mode, a row rests during the step in which its copy only resets."""

    steps_copies_apart = False

    def __init__(self, spec: BatchSpec, made: VectorEnv) -> None:
        super().__init__(spec, made)
        self.env = made
        try:
            self._size, self.description = made.num_envs, _describe(spec, made)
            self._reader = self._make_reader()
            self._same_step = self._autoreset_mode() is AutoresetMode.SAME_STEP
            self.curriculum_methods = vector_copies.curriculum_methods(made)
        except BaseException:
            self.close()
            raise
        self._action_names = {leaf.path: leaf.name for leaf in self.description.spaces.actions}

    @property
    def copies(self) -> Sequence[Any]:
        return vector_copies.local_copies(self.env)

    def close(self) -> None:
        self.spec.close([self.env])

    def seed_of(self, episode_number: int) -> int:
        index = episode_number % self._episodes_in_a_round()
        return vector_copies.seed_of_copy(self.env, self._seeds[episode_number - index], index)

    def _episodes_in_a_round(self) -> int:
        """Only the first copy is rendered, so it has to play each episode that is to be seen."""
        return 1 if self.spec.render else self._size

    def _render(self) -> Any:
        frames: Any = self.env.render()
        return frames if getattr(frames, "ndim", None) == 3 else frames[0]  # one for all, or each

    def _start(self) -> None:
        if limit := self.spec.factory.max_episode_length:
            if self._endless:
                raise ConfigError(
                    "--max_episode_length cannot end one copy of a VectorEnv. Give its copies a "
                    "limit of their own, as in make_vec(ID, num_envs, max_episode_steps=N)."
                )
            self._step_cap = limit
        self._begin_round()

    def _begin_round(self) -> None:
        self.spec.heartbeat.prepare()  # all its copies may reset in turn
        vector_copies.seed_processes(self.env, seed := self._seeds[self._begun])
        observations, infos = gymnasium_api.reset(self.env, seed)
        wanted = min(len(self._seeds) - self._begun, self._episodes_in_a_round())
        self.playing = np.arange(self._size) < (self._size if self._endless else wanted)
        self._scores = np.zeros(self._size)
        self._lengths, self._lives, self.episode_numbers = np.zeros((3, self._size), int)
        self._resetting = np.zeros(self._size, bool)
        self._mask_method = vector_copies.mask_method(self.env)
        if self._mask_method or MASK_KEY in infos:
            method, in_info = gymnasium_api.MASK_METHOD, gymnasium_api.MASK_IN_INFO
            self.offered_mask = method if self._mask_method else in_info
        columns = self._reader.columns(observations, self._size)
        self._begin(self.playing.copy(), columns, self._by_row(infos))

    def _step(self, actions: Mapping[str, np.ndarray]) -> Step:
        columns, rewards, terminated, truncated, infos = self._call(actions)
        played = self.playing
        rewards = np.where(played, rewards, 0)
        self._scores += rewards
        self._lengths += played
        terminated = terminated & played
        truncated = (truncated | (self._lengths >= self._step_cap)) & played & ~terminated
        ended, own = terminated | truncated, self._own_infos(infos)
        life_lost = np.zeros_like(played)
        if own:
            lives = np.array([lives_in(info) for info in own])
            life_lost, self._lives = played & (lives < self._lives), lives
        episodes = [
            Episode(
                int(self.episode_numbers[row]),
                float(self._scores[row]),
                int(self._lengths[row]),
                bool(truncated[row]),
                numbers_in(own[row]) if own else {},
            )
            for row in np.flatnonzero(ended).tolist()
        ]
        final = self._finals(columns, truncated) if self._endless and truncated.any() else None
        if played[0] and not (ended[0] and self._same_step):  # or the frame is the next episode's
            self._show(first=False)
        self._go_on(actions, ended, columns, infos)
        shown = {row: own[row] for row in np.flatnonzero(played).tolist() if own and own[row]}
        rewards = rewards.astype(np.float32)
        return Step(rewards, terminated, truncated, life_lost, final, episodes, shown)

    def _go_on(self, actions: Any, ended: np.ndarray, columns: Any, infos: list[Any]) -> None:
        """Settles which rows play the next step, and what they see."""
        if not self._endless:
            self.playing = self.playing & ~ended
            if self.playing.any():
                self._begin(np.zeros_like(ended), columns, infos)
            elif self._begun < len(self._seeds):
                self._begin_round()
        elif self._same_step:
            self._begin(ended, columns, infos)
        elif ended.all():  # nothing would be played in the next step, so it is taken now
            columns, *_, infos = self._call(actions)
            self._begin(ended, columns, infos)
        else:
            begun, self._resetting, self.playing = self._resetting, ended, ~ended
            self._begin(begun, columns, infos)

    def _begin(self, rows: np.ndarray, columns: list[np.ndarray], infos: list[Any]) -> None:
        """Notes that episodes begin in `rows`, and reads every playing row's observation."""
        self.first, count = rows, int(rows.sum())
        self._scores[rows] = self._lengths[rows] = 0
        self.episode_numbers[rows] = self._begun + np.arange(count)
        self._begun += count
        for row in np.flatnonzero(rows).tolist() if infos else ():
            self._lives[row] = lives_in(infos[row])
        spaces = self._reader.spaces
        if spaces.given_mask:
            columns = [*columns, self._masks(infos, spaces.given_mask.size)]
        self._idle_masks = None
        if spaces.masks and not (self._endless or self.playing.all()):
            self._idle_masks = np.concatenate(columns[-len(spaces.masks) :], axis=1)
        places = stand_ins(self.playing)
        self.observations = self._reader.checked([column[places] for column in columns])
        if rows[0]:
            self._show(first=True)

    def _call(self, actions: Mapping[str, np.ndarray]) -> Any:
        space = self.description.spaces.action_space
        actions = {name: array.copy() for name, array in actions.items()}
        if self._idle_masks is not None:
            self._make_legal(actions, self._idle_masks)
        batched = map_structure(lambda path, _: actions[self._action_names[path]], space)
        self.spec.heartbeat.beat()
        observations, rewards, terminated, truncated, infos = gymnasium_api.step(self.env, batched)
        rewards = checked_rows("reward", rewards, self._size).astype(np.float64)
        checked_reward(np.abs(rewards[self.playing]).max())
        if not self._same_step and "final_obs" in infos:
            raise InvalidValueError(
                f"info has final_obs, as in same-step mode. {_DECLARE}SAME_STEP"
            )
        return (
            self._reader.columns(observations, self._size),
            rewards,
            checked_rows("terminated", terminated, self._size).astype(bool),
            checked_rows("truncated", truncated, self._size).astype(bool),
            self._by_row(infos),
        )

    def _make_legal(self, actions: Arrays, masks: np.ndarray) -> None:
        """A copy that has played its seeded episode plays on unseen, but not against its mask."""
        for name, allowed in self.description.spaces.highest_choices(masks > 0).items():
            actions[name][~self.playing] = allowed[~self.playing]

    def _by_row(self, infos: Mapping[Any, Any]) -> list[Any]:
        """Empty for an empty `info`, which spares a fast simulator the loops over rows."""
        self._final_batch = infos.get("final_obs")
        others = {key: value for key, value in infos.items() if key not in _FINAL_OBSERVATION}
        return by_row(others, self._size) if others else []

    def _own_infos(self, infos: list[Any]) -> list[Any]:
        """Returns each step's own `info`, where the reset's has taken its place."""
        return [info.get("final_info", info) or {} for info in infos] if self._same_step else infos

    def _finals(self, columns: list[np.ndarray], truncated: np.ndarray) -> Arrays:
        places, finals = stand_ins(truncated), self._final_batch
        if self._same_step:
            if finals is None:
                raise InvalidValueError(
                    "a truncated episode needs info['final_obs'] in same-step mode"
                )
            if isinstance(finals, list) or getattr(finals, "dtype", None) == np.dtype(object):
                return self._reader.stack(
                    [self._reader.read(finals[r]) for r in places], final=True
                )
            columns = self._reader.columns(finals, self._size)
        seen = [column[places] for column in columns]
        if mask := self._reader.spaces.given_mask:
            seen.append(np.ones((self._size, *mask.shape), bool))
        return self._reader.checked(seen, final=True)

    def _masks(self, infos: list[Any], width: int) -> np.ndarray:
        if self._mask_method:
            masks = self._mask_method()
        else:
            masks = [info.get(MASK_KEY) for info in infos] or [None] * self._size
        if len(masks) != self._size:
            raise InvalidValueError(f"{MASK_KEY} has {len(masks)} rows, not {self._size}")
        rows = [
            np.ones(width, bool)
            if mask is None and not playing
            else gymnasium_api.required_mask(mask)
            for mask, playing in zip(masks, self.playing, strict=True)
        ]
        rows = [flat_mask(row, self.description.spaces.action_space) for row in rows]
        if wrong := [row.shape for row in rows if row.shape != (width,)]:
            raise InvalidValueError(f"{MASK_KEY} has shape {wrong[0]} in a row, not ({width},)")
        return np.stack(rows)

    def _autoreset_mode(self) -> AutoresetMode:
        # Gymnasium's own write the mode into a dictionary that every instance shares.
        mode = getattr(self.env.unwrapped, "autoreset_mode", None)
        if (mode := mode or self.env.metadata.get("autoreset_mode")) is None:
            mode = AutoresetMode.NEXT_STEP
            self.warnings["autoreset"] = (
                "The VectorEnv does not say when it resets, so it is taken to do so in the step "
                f"after an episode's end. {_DECLARE}NEXT_STEP or SAME_STEP."
            )
        for usable in (AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP):
            if mode in (usable, usable.value):
                return usable
        raise ConfigError(
            f"{self.spec.factory.name} has the autoreset mode {mode}, but a VectorEnv has to reset "
            "its copies for itself. Use AutoresetMode.NEXT_STEP or SAME_STEP."
        )


def _describe(spec: BatchSpec, env: VectorEnv) -> Description:
    takes_size = spec.factory.is_given("num_envs")
    if env.num_envs < 1 or (takes_size and env.num_envs != spec.size):
        raise ConfigError(
            f"{spec.factory.name} made a VectorEnv of {env.num_envs} copies, when "
            f"num_envs={spec.size} were wanted."
        )
    spaces = (env.single_observation_space, env.single_action_space)
    return Description(
        EnvSpaces(*spaces, spec.factory.action_mask),
        episode_limit=vector_copies.episode_limit(env),
        atari=type(env.unwrapped).__module__.startswith("ale_py."),
        frame_rate=frame_rate_of(env),
        fixed_copies=None if takes_size else env.num_envs,
        running_normalizer=vector_copies.running_normalizer(env),
    )
