"""A batch of single Gymnasium environments, stepped one after another."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers

from keras_a3c.envs import atari, gymnasium_api
from keras_a3c.envs.batch import BatchSpec, Description, EnvBatch, Episode, Step, frame_rate_of
from keras_a3c.envs.factory import EnvFactory
from keras_a3c.envs.info import lives_in, numbers_in
from keras_a3c.envs.observations import Row
from keras_a3c.envs.spaces import MASK_KEY, EnvSpaces
from keras_a3c.envs.validation import checked_flag, checked_reward, undeclared_entries


class GymnasiumBatch(EnvBatch):
    def __init__(self, spec: BatchSpec, made: gymnasium.Env) -> None:
        super().__init__(spec, made)
        self.envs: list[gymnasium.Env] = []
        try:
            for row in range(spec.size):
                self.envs.append(spec.create(row) if row else made)
                self.envs[row] = _wrapped(self.envs[row], spec.factory)
            self.description = _describe(self.envs[0], spec.factory.action_mask)
        except BaseException:
            self.close()
            raise
        self._reader = self._make_reader()
        self.curriculum_methods = gymnasium_api.curriculum_methods(self.envs)
        self._spaces, self._beat = self._reader.spaces, spec.heartbeat.beat

    def _start(self) -> None:
        size = len(self.envs)
        self._scores, self._lengths, self._lives = [0.0] * size, [0] * size, [0] * size
        self.first, self.playing = np.ones((2, size), bool)
        self.episode_numbers = np.zeros(size, int)
        self._latest: list[Row] = [[]] * size
        self._reset(range(size))

    def _render(self) -> Any:
        return self.envs[0].render()

    @property
    def copies(self) -> Sequence[Any]:
        return self.envs

    def close(self) -> None:
        self.spec.close(self.envs)

    def _step(self, actions: Mapping[str, np.ndarray]) -> Step:
        size, rows = len(self.envs), np.flatnonzero(self.playing).tolist()
        rewards = np.zeros(size, np.float32)
        terminated, truncated, life_lost = np.zeros((3, size), bool)
        # Stepping a simulator empties the CPU's caches, so our own work is kept apart from it.
        chosen = [self._spaces.action_at(actions, row) for row in rows]
        outcomes, episodes = [], []
        for row, action in zip(rows, chosen, strict=True):
            self._beat()
            observation, reward, ended, cut_short, info = gymnasium_api.step(self.envs[row], action)
            if ended is not False or cut_short is not False:
                ended = checked_flag("terminated", ended, self.warnings)
                cut_short = checked_flag("truncated", cut_short, self.warnings)
            self._observe(row, observation, info, final=ended or cut_short)
            outcomes.append((row, checked_reward(reward), ended, cut_short, dict(info)))
        if self.playing[0]:
            self._show(first=False)
        for row, reward, ended, cut_short, info in outcomes:
            rewards[row] = reward
            self._scores[row] += reward
            self._lengths[row] += 1
            life_lost[row] = (lives := lives_in(info)) < self._lives[row]
            self._lives[row] = lives
            if ended or cut_short or self._lengths[row] >= self._step_cap:
                terminated[row], truncated[row] = ended, not ended
                number, score = int(self.episode_numbers[row]), self._scores[row]
                episodes.append(
                    Episode(number, score, self._lengths[row], not ended, numbers_in(info))
                )
        self.first = terminated | truncated
        final = self._reader.finals(self._latest, terminated, truncated) if episodes else None
        self._reset(np.flatnonzero(self.first).tolist())
        infos = {row: info for row, *_, info in outcomes if info}
        if not self.offered_mask and MASK_KEY in next(iter(infos.values()), ()):  # unlike reset's
            self.offered_mask = gymnasium_api.MASK_IN_INFO
        return Step(rewards, terminated, truncated, life_lost, final, episodes, infos)

    def _reset(self, rows: Sequence[int]) -> None:
        """Begins the next episodes in `rows`, and stacks every row's observation."""
        for row in rows:
            seeded = self._begun < len(self._seeds)
            if not (seeded or self._endless):
                self.playing[row] = False
                continue
            self._beat()
            seed = self._seeds[self._begun] if seeded else None
            observation, info = gymnasium_api.reset(self.envs[row], seed)
            if not self._begun:
                self._inspect(self.envs[row], observation, info)
            self._observe(row, observation, info)
            self._scores[row], self._lengths[row], self._lives[row] = 0.0, 0, lives_in(info)
            self.episode_numbers[row], self._begun = self._begun, self._begun + 1
            if row == 0:
                self._show(first=True)
        if self.playing.any():
            self.observations = self._reader.stack_playing(self._latest, self.playing)

    def _observe(self, row: int, observation: Any, info: Any, *, final: bool = False) -> None:
        mask = None
        if self._spaces.given_mask and not final:
            mask = gymnasium_api.mask(self.envs[row], info, self.offered_mask)
        self._latest[row] = self._reader.read(observation, mask)

    def _inspect(self, env: gymnasium.Env, observation: Any, info: Any) -> None:
        """Looks at the first reset for what the spaces do not tell."""
        self.offered_mask = gymnasium_api.mask_source(env, info) or self.offered_mask
        if extra := undeclared_entries(env.observation_space, observation):
            self.warnings["undeclared entries"] = (
                f"{extra[0]} is not in the observation space, so the agent does not see it."
            )


def _wrapped(env: gymnasium.Env, factory: EnvFactory) -> gymnasium.Env:
    if factory.pooled_skip:
        env = wrappers.MaxAndSkipObservation(env, factory.pooled_skip)
    if factory.noop_max is not None and isinstance(env.action_space, spaces.Discrete):
        env = atari.NoopStart(env, factory.noop_max)
    if factory.max_episode_length:
        env = wrappers.TimeLimit(env, factory.max_episode_length)
    if gymnasium_api.time_limit(env):
        atari.lift_cap(env)
    return env


def _describe(env: gymnasium.Env, action_mask: bool) -> Description:
    frame_rate = frame_rate_of(env)
    return Description(
        EnvSpaces(env.observation_space, env.action_space, action_mask),
        episode_limit=gymnasium_api.time_limit(env) or atari.own_limit(env),
        frame_rate=frame_rate and (atari.frame_rate(env) or frame_rate),
        atari=atari.is_atari(env),
        atari_screen=atari.observes_screen(env),
        running_normalizer=gymnasium_api.running_normalizer([env]),
    )
