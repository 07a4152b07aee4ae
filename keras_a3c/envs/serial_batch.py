"""The base of the batches whose copies are separate objects, stepped one after another."""

import abc
import functools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from keras_a3c.envs import gymnasium_api
from keras_a3c.envs.batch import EnvBatch
from keras_a3c.envs.leaves import MASK_KEY, Arrays
from keras_a3c.envs.ledger import Step
from keras_a3c.envs.observations import Row
from keras_a3c.envs.validation import InvalidValueError, checked_flag, checked_reward


class SerialBatch(EnvBatch):
    """Makes the copies, decides which to reset, and stacks their observations.

    A subclass steps and resets the copies, and passes what they return to `_record` and `_observe`.
    """

    @abc.abstractmethod
    def _reset_copy(self, copy: int, seed: int | None) -> None:
        """Resets a copy, and lets its agents join the episode that the ledger has just begun."""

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
        ledger = self._ledger
        self._step_copies(actions)
        step = ledger.end_step()
        if ledger.ended_rows:
            step = self._with_final_observations(step, ledger.ended_rows, self._stack_finals)
            for row in ledger.ended_rows:
                self._latest[row] = []
        self._begin_and_observe(ledger.ended_copies)
        return step

    def _stack_finals(self, rows: np.ndarray) -> Arrays:
        return self._reader.stack([self._latest[row] for row in rows], final=True)

    def _begin_and_observe(self, copies: Iterable[int]) -> None:
        """Begins the next episodes in `copies`, and sets `observations`."""
        for copy in copies:
            if not self._ledger.has_episodes_left():
                break
            seed = self._ledger.next_seed()
            self._ledger.begin_episode(copy)
            self.spec.heartbeat.beat()
            self._reset_copy(copy, seed)
            if copy == 0:
                self._notify_viewers(first=True)
        # A row that is in no episode shows another row's observation.
        if stand_in := next(filter(None, self._latest), None):
            self.observations = self._reader.stack([row or stand_in for row in self._latest])

    def _record(self, row: int, reward: Any, terminated: Any, truncated: Any, info: Any) -> bool:
        """Checks a row's part of a step, gives it to the ledger, and says whether the row ended."""
        ledger = self._ledger
        ledger.rewards[row], ledger.infos[row] = checked_reward(reward), dict(info)
        if terminated is False and truncated is False:
            return False
        ledger.terminated[row] = checked_flag("terminated", terminated, self.warnings)
        ledger.truncated[row] = checked_flag("truncated", truncated, self.warnings)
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
