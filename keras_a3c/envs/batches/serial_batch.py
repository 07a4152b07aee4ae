"""The base of the batches whose copies are separate objects, stepped one after another."""

import abc
import functools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from keras_a3c.envs import gymnasium_api
from keras_a3c.envs.batches.episode_tracker import Step
from keras_a3c.envs.batches.interface import EnvBatch
from keras_a3c.envs.spaces.leaves import MASK_KEY, Arrays
from keras_a3c.envs.spaces.observations import Row
from keras_a3c.envs.spaces.validation import InvalidValueError, checked_flag, checked_reward


class SerialBatch(EnvBatch):
    """Makes the copies, decides which to reset, and stacks their observations.

    A subclass steps and resets the copies, and passes what they return to `_record` and `_observe`.
    """

    @abc.abstractmethod
    def _reset_copy(self, copy: int, seed: int | None) -> None:
        """Resets a copy, and lets its agents join the episode that the tracker has just begun."""

    @abc.abstractmethod
    def _step_copies(self, actions: Mapping[str, np.ndarray]) -> None:
        """Steps each copy that is in an episode."""

    def _set_up(self) -> None:
        for copy in range(1, self.spec.size):
            self.envs.append(self.spec.create(copy))
        self.curriculum_methods = gymnasium_api.methods_named(
            gymnasium_api.CURRICULUM_METHOD, self.envs
        )

    def _start(self) -> None:
        self._latest: list[Row] = [[]] * len(self.playing)  # empty for a row that is in no episode
        self.infos = [{}] * len(self.playing)
        self._begin_and_observe(range(len(self.envs)))

    def _step(self, actions: Mapping[str, np.ndarray]) -> Step:
        tracker = self._tracker
        self._step_copies(actions)
        step = tracker.end_step()
        if tracker.ended_rows:
            step = self._with_final_observations(step, tracker.ended_rows, self._stack_finals)
            for row in tracker.ended_rows:
                self._latest[row] = []
        self._begin_and_observe(tracker.ended_copies)
        return step

    def _stack_finals(self, rows: np.ndarray) -> Arrays:
        return self._reader.stack([self._latest[row] for row in rows], final=True)

    def _begin_and_observe(self, copies: Iterable[int]) -> None:
        """Begins the next episodes in `copies`, and sets `observations`."""
        for copy in copies:
            if not self._tracker.has_episodes_left():
                break
            seed = self._tracker.next_seed()
            self._tracker.begin_episode(copy)
            self.spec.heartbeat.beat()
            self._reset_copy(copy, seed)
            if copy == 0:
                self._notify_viewers(first=True)
        # A row that is in no episode shows another row's observation.
        if stand_in := next(filter(None, self._latest), None):
            self.observations = self._reader.stack([row or stand_in for row in self._latest])

    def _record(self, row: int, reward: Any, terminated: Any, truncated: Any, info: Any) -> bool:
        """Checks and records a row's part of a step, and says whether the row ended."""
        tracker = self._tracker
        tracker.rewards[row], tracker.infos[row] = checked_reward(reward), dict(info)
        if terminated is False and truncated is False:
            return False
        tracker.terminated[row] = checked_flag("terminated", terminated, self.warnings)
        tracker.truncated[row] = checked_flag("truncated", truncated, self.warnings)
        return bool(terminated or truncated)

    def _observe(self, row: int, observation: Any, info: Any, *, final: bool = False) -> None:
        """Keeps a row's observation. A `final` one is the last of its episode."""
        mask, self.infos[row] = None, info
        if MASK_KEY in info and not self.offered_mask:
            self.offered_mask = gymnasium_api.MASK_IN_INFO
        if self._reader.spaces.given_mask:
            env = self.envs[row // self.description.agents]
            find = functools.partial(gymnasium_api.mask, env, info, self.offered_mask)
            mask = self._reader.final_mask(find) if final else find()
        try:
            self._latest[row] = self._reader.read(observation, mask)
        except InvalidValueError as error:
            self._tolerate_or_raise(row, error)
