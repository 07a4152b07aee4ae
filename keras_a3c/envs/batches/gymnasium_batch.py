"""A batch of single Gymnasium environments."""

from collections.abc import Mapping

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers

from keras_a3c.envs import atari, gymnasium_api
from keras_a3c.envs.batches.interface import Description, frame_rate_of
from keras_a3c.envs.batches.serial_batch import SerialBatch
from keras_a3c.envs.factory import EnvFactory
from keras_a3c.envs.spaces.validation import OutsideSpaceError, undeclared_entries


class GymnasiumBatch(SerialBatch):
    """Each copy has one agent, so a row and a copy are the same thing."""

    # Gymnasium's API promises a last observation, so one that is malformed or not finite is a bug.
    _tolerated_at_termination = OutsideSpaceError

    def _describe(self) -> Description:
        env = self.envs[0] = _wrapped(self.envs[0], self.spec.factory)
        frame_rate = frame_rate_of(env)
        return Description(
            self.spec.factory.spaces(env.observation_space, env.action_space),
            episode_limit=gymnasium_api.time_limit(env) or atari.episode_limit(env),
            frame_rate=frame_rate and (atari.frame_rate(env) or frame_rate),
            atari=atari.is_atari(env),
            atari_screen=atari.observes_screen(env),
            running_normalizer=gymnasium_api.running_normalizer([env]),
        )

    def _set_up(self) -> None:
        super()._set_up()
        self.envs[1:] = [_wrapped(env, self.spec.factory) for env in self.envs[1:]]

    def _reset_copy(self, copy: int, seed: int | None) -> None:
        observation, info = gymnasium_api.reset(env := self.envs[copy], seed)
        self._tracker.join(copy, info)
        if self.episode_numbers[copy] == 0:  # the first reset shows what the spaces do not declare
            if env.has_wrapper_attr("action_masks"):
                self.offered_mask = gymnasium_api.MASK_METHOD
            if extra := undeclared_entries(env.observation_space, observation):
                self.warnings["undeclared entries"] = (
                    f"{extra[0]} is not in the observation space, so the agent does not see it."
                )
        self._observe(copy, observation, info)

    def _step_copies(self, actions: Mapping[str, np.ndarray]) -> None:
        rows, beat = self.playing.nonzero()[0].tolist(), self.spec.heartbeat.beat
        # A simulator's step leaves the CPU's caches cold, which makes Python slow. So the actions
        # are prepared before the loop, and the tracker does its work after it.
        env_actions = [self._reader.spaces.action_at(actions, row) for row in rows]
        for row, action in zip(rows, env_actions, strict=True):
            beat()
            env = self.envs[row]
            observation, reward, terminated, truncated, info = gymnasium_api.step(env, action)
            ended = self._record(row, reward, terminated, truncated, info)
            self._observe(row, observation, info, final=ended)
        if self.playing[0]:
            self._notify_viewers(first=False)


def _wrapped(env: gymnasium.Env, factory: EnvFactory) -> gymnasium.Env:
    """Returns the environment with the wrappers that the settings ask for."""
    if factory.pooled_skip:
        env = wrappers.MaxAndSkipObservation(env, factory.pooled_skip)
    if factory.noop_max is not None and isinstance(env.action_space, spaces.Discrete):
        env = atari.NoopStart(env, factory.noop_max)
    if factory.max_episode_length:
        env = wrappers.TimeLimit(env, factory.max_episode_length)
    if gymnasium_api.time_limit(env):
        atari.remove_frame_limit(env)
    return env
