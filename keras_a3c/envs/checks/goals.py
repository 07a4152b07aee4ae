"""Checks, on the steps of random play, that `compute_reward` can stand in for `step`'s reward."""

import contextlib
import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from keras_a3c.envs.batches.episode_tracker import Step
from keras_a3c.envs.batches.interface import EnvBatch
from keras_a3c.envs.goals import DESIRED, GoalMethods, Goals, as_infos, goal_leaves, rewards_agree
from keras_a3c.envs.info import numbers_in
from keras_a3c.envs.spaces.leaves import Arrays
from keras_a3c.user_code import one_line

_MAX_STEPS = 2000
# With fewer steps than this, all of them may have been at the goal by chance.
_MIN_STEPS_TO_MISS_THE_GOAL = 100


class _GoalStep(NamedTuple):
    """One row's step. Each goal is a list of its leaves."""

    achieved: list[np.ndarray]
    desired: list[np.ndarray]
    next_desired: list[np.ndarray]
    reward: float
    terminated: bool
    info: Any


class _WatchedInfo(dict[Any, Any]):
    """An `info` that adds each key that is looked up to `asked`."""

    def __init__(self, info: Any, asked: set[Any]) -> None:
        super().__init__(info)
        self._asked = asked

    def __getitem__(self, key: Any) -> Any:
        self._asked.add(key)
        return super().__getitem__(key)

    def get(self, key: Any, default: Any = None) -> Any:
        self._asked.add(key)
        return super().get(key, default)


class GoalCheck:
    """Collects the steps of a goal task, and then looks for what would make hindsight wrong.

    Attributes:
        info_names: after `fault`, the numbers of `info` that `compute_reward` reads.
    """

    def __init__(self, envs: EnvBatch) -> None:
        self._envs, self._methods = envs, GoalMethods(envs.description.spaces, envs.find_method)
        self._pairs = goal_leaves(envs.description.spaces)
        self._steps: list[_GoalStep] = []
        self.info_names: tuple[str, ...] = ()

    def add(self, before: Arrays, playing: np.ndarray, step: Step) -> None:
        """Takes a step that was just played, with the observations and `playing` from before it."""
        for row in np.flatnonzero(playing)[: _MAX_STEPS - len(self._steps)].tolist():
            ended = step.terminated[row] or step.truncated[row]
            after = (ended and step.final_observations) or self._envs.observations
            self._steps.append(
                _GoalStep(
                    [after[achieved.name][row] for achieved, _ in self._pairs],
                    [before[desired.name][row] for _, desired in self._pairs],
                    [after[desired.name][row] for _, desired in self._pairs],
                    step.rewards[row],
                    step.terminated[row],
                    {
                        key: copy.copy(x) if isinstance(x, dict | np.ndarray) else x
                        for key, x in step.infos.get(row, {}).items()
                    },
                )
            )

    def fault(self) -> str | None:
        """Returns a sentence that says why hindsight cannot use `compute_reward`, or None."""
        for reached, wanted in self._pairs:
            fits = np.can_cast(reached.dtype, wanted.dtype, "same_kind")
            if not fits or (wanted.is_categorical and reached.space != wanted.space):
                return (
                    f"{wanted.name} is {wanted.space}, which cannot hold every value of "
                    f"{reached.name}. Give the two the same space."
                )
        steps = self._steps * 2  # one goal alone would not show whether batches work
        *goals, paid, terminated, infos = zip(*steps, strict=True)
        achieved, desired, next_desired = (list(map(np.stack, zip(*g, strict=True))) for g in goals)
        self.info_names = self._numbers_read(achieved, desired, infos)
        numbers = list(map(numbers_in, infos))
        kept = {
            x: np.array([each.get(x, 0) for each in numbers], np.float32) for x in self.info_names
        }
        try:
            rewards, next_rewards, at_goal = (
                self._methods(achieved, goal, kept)[0] for goal in (desired, next_desired, achieved)
            )
        except Exception as error:
            return self._explain(error, {name: x[:1] for name, x in kept.items()})
        paid, terminated = np.array(paid), np.array(terminated)
        # A step that sets a new goal may be paid for the old goal or for the new one.
        agree = rewards_agree(paid, rewards, terminated) | rewards_agree(
            paid, next_rewards, terminated
        )
        if not agree.all():
            index = agree.argmin()
            fault = (
                f"step paid {paid[index]:g} where compute_reward gives {rewards[index]:g}. It has "
                "to give the same reward from the two goals and the numbers in info, and after "
                "any wrapper that changes the rewards or the goals."
            )
            if terminated[index]:
                fault += " That step ended the episode, so check its last observation too."
            return fault
        if len(self._steps) >= _MIN_STEPS_TO_MISS_THE_GOAL and np.array_equal(rewards, at_goal):
            return (
                f"compute_reward gives the same rewards whatever its argument {DESIRED} is. It has "
                "to use that argument, and not the goal of the current episode."
            )
        return None

    def _numbers_read(
        self, achieved: Goals, desired: Goals, infos: Sequence[Any]
    ) -> tuple[str, ...]:
        """A key that no step had counts too, as it may come with an event that did not occur."""
        asked: set[Any] = set()
        with contextlib.suppress(Exception):  # `fault` explains that
            watched = np.array([_WatchedInfo(info, asked) for info in infos])
            self._methods.with_infos(achieved, desired, watched)
        names = {key for key in asked if isinstance(key, str)}.difference(*infos)
        for info in infos:
            names.update(numbers_in({key: info[key] for key in asked & info.keys()}))
        return tuple(sorted(names))

    def _explain(self, error: Exception, kept: Arrays) -> str:
        """Finds out whether a batch failed for being a batch, or for lack of some `info`."""
        step = self._steps[0]

        def works_with(info: Any) -> bool:
            try:
                self._methods.reward_of_one(step.achieved, step.desired, info)
            except Exception:
                return False
            return True

        if works_with(step.info) and not works_with(as_infos(kept, 1)[0]):
            return (
                f"compute_reward needs more of info than its single numbers, which replay keeps as "
                f"floats ({one_line(error)}). Put what it needs into achieved_goal."
            )
        return (
            f"compute_reward has to take a batch of goals, and return a reward for each "
            f"({one_line(error)}). Compute along the last axis, as in np.linalg.norm("
            "achieved_goal - desired_goal, axis=-1). Its info is then an array of dicts."
        )
