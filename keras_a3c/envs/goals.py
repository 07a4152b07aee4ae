"""Goal tasks, as Gymnasium-Robotics defines them, and the rewards that they give for any goal.

The observation is a Dict with `achieved_goal` and `desired_goal`. The environment's method
`compute_reward(achieved_goal, desired_goal, info)` takes a batch of each, and returns the rewards.
"""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.leaves import Leaf, map_structure
from keras_a3c.envs.spaces.validation import InvalidValueError

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"

Goals = Sequence[np.ndarray]  # a batch of goals, as an array `[N, ...]` for each of their leaves
# Takes achieved and desired goals, and `[N]` for each number of `info` that is kept. Returns the
# rewards `[N]`, and whether each pair ends the episode, or None if the environment does not say.
GoalJudge = Callable[[Goals, Goals, Mapping[str, np.ndarray]], tuple[np.ndarray, np.ndarray | None]]


def goal_leaves(spaces: EnvSpaces) -> list[tuple[Leaf, Leaf]]:
    """Pairs the leaves of the achieved and the desired goal. Returns none unless they all match."""
    achieved, desired = (
        {(leaf.path[1:], leaf.shape): leaf for leaf in spaces.inputs if leaf.path[:1] == (key,)}
        for key in (ACHIEVED, DESIRED)
    )
    return [(achieved[key], desired[key]) for key in achieved if achieved.keys() == desired.keys()]


def has_goals(spaces: EnvSpaces, find_method: Callable[[str], Any]) -> bool:
    return bool(goal_leaves(spaces)) and find_method("compute_reward") is not None


def rewards_agree(paid: np.ndarray, computed: np.ndarray, terminated: np.ndarray) -> np.ndarray:
    """Whether `step` paid what `compute_reward` gives. A crash may add a penalty to it."""
    return np.isclose(paid, computed, rtol=1e-3, atol=1e-5) | (terminated & (paid < computed))


class GoalMethods:
    """The `GoalJudge` that calls the methods of an environment in this process."""

    def __init__(self, spaces: EnvSpaces, find_method: Callable[[str], Any]) -> None:
        """Takes a batch's spaces, and its `find_method`."""
        self._space: Any = spaces.observation_space
        self._paths = [achieved.path[1:] for achieved, _ in goal_leaves(spaces)]
        self._compute_reward = find_method("compute_reward")
        self._compute_terminated = find_method("compute_terminated")

    def __call__(
        self, achieved: Goals, desired: Goals, info: Mapping[str, np.ndarray] = {}
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Raises `InvalidValueError` unless `compute_reward` gives each goal a finite number."""
        return self.with_infos(achieved, desired, as_infos(info, len(achieved[0])))

    def with_infos(
        self, achieved: Goals, desired: Goals, infos: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Does the same with an array of dicts, which is how `compute_reward` is given `info`."""
        count = len(achieved[0])
        if len(achieved) == achieved[0].ndim == 1:  # a lone number, as Stable-Baselines3 passes it
            achieved, desired = [achieved[0][:, None]], [desired[0][:, None]]
        rewards = self._compute_reward(*self._nested(achieved, desired), infos)
        if (rewards := np.asarray(rewards, np.float32)).size != count:
            raise InvalidValueError(f"it returned shape {rewards.shape} for {count} goals")
        if not np.isfinite(rewards).all():
            raise InvalidValueError("it returned a reward that is not finite")
        return rewards.reshape(count), self._terminated(achieved, desired, infos)

    def reward_of_one(self, achieved: Goals, desired: Goals, info: Any) -> float:
        """Calls `compute_reward` as `step` would, for goals that have no batch axis."""
        return float(np.squeeze(self._compute_reward(*self._nested(achieved, desired), info)))

    def _terminated(self, achieved: Goals, desired: Goals, infos: np.ndarray) -> np.ndarray | None:
        """Returns which pairs end the episode, as far as `compute_terminated` tells.

        Gymnasium-Robotics does not require that method to take batches. One that does not is only
        asked whether meeting a goal exactly ends the episode. If it does not, no goal does.
        """
        if self._compute_terminated is None:
            return None
        with contextlib.suppress(Exception):
            flags = self._compute_terminated(*self._nested(achieved, desired), infos)
            return np.asarray(flags, bool).reshape(len(infos))
        with contextlib.suppress(Exception):
            goal = [leaf[0] for leaf in achieved]
            if not self._compute_terminated(*self._nested(goal, goal), {}):
                return np.zeros(len(infos), bool)
        return None

    def _nested(self, achieved: Goals, desired: Goals) -> list[Any]:
        """Returns copies of both goals, in the dicts and tuples that the observation has."""

        def nest(key: str, goals: Goals) -> Any:
            by_path = dict(zip(self._paths, goals, strict=True))
            return map_structure(lambda path, _: by_path[path].copy(), self._space[key])

        return [nest(ACHIEVED, achieved), nest(DESIRED, desired)]


def as_infos(columns: Mapping[str, np.ndarray], count: int) -> np.ndarray:
    """Returns an `info` for each row. In a column's name, a `/` joins the keys of nested dicts."""
    infos: list[dict[str, Any]] = [{} for _ in range(count)]
    for name, column in columns.items():
        *outer, key = name.split("/")
        for info, value in zip(infos, column.tolist(), strict=True):
            functools.reduce(lambda inner, each: inner.setdefault(each, {}), outer, info)[key] = (
                value
            )
    return np.array(infos)
