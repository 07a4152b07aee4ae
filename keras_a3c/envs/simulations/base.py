"""Presents a simulation that asks for actions as an environment that is stepped."""

import abc
from typing import Any, NamedTuple

import gymnasium

from keras_a3c.envs.spaces.leaves import MASK_KEY
from keras_a3c.envs.spaces.validation import InvalidValueError

ELAPSED_KEY = "elapsed"  # of `info`, where a simulation with a clock says how long a step took
_MAX_EMPTY_EPISODES = 100


class Event(NamedTuple):
    """A simulation asks for an action, or ends its episode.

    `reward` and `info` are what the last action has brought.
    """

    observation: Any
    time: Any
    action_mask: Any
    reward: float
    info: dict[str, Any]
    terminated: bool = False
    truncated: bool = False


class CallingEnv(gymnasium.Env, abc.ABC):
    """The base of the environments whose simulation calls the agent."""

    mask_is_optional = True  # where it gives none, every action is allowed
    _waiting: Event | None = None  # the event that the next action answers

    @abc.abstractmethod
    def _begin(self) -> Event:
        """Starts an episode, which draws from `np_random`. Returns its first event."""

    @abc.abstractmethod
    def _answer(self, action: Any) -> Event:
        """Gives the simulation its action, and returns its next event."""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Begins an episode. One that ends before it asks for any action is passed over."""
        self._waiting = None
        super().reset(seed=seed)
        for _ in range(_MAX_EMPTY_EPISODES):
            event = self._begin()
            if not (event.terminated or event.truncated):
                self._waiting, self._early_reward = event, event.reward
                return event.observation, _with_mask(event)
        raise InvalidValueError(
            f"the simulation ended {_MAX_EMPTY_EPISODES} episodes in a row without asking for an "
            "action"
        )

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        before, self._waiting = self._waiting, None
        if before is None:
            raise gymnasium.error.ResetNeeded("No episode is under way. Call reset first.")
        event = self._answer(action)
        info = _with_mask(event)
        if event.terminated:  # nothing follows, so neither an observation nor a time is needed
            if before.time is not None:
                info[ELAPSED_KEY] = 0.0 if event.time is None else _between(before.time, event.time)
            if event.observation is None:
                event = event._replace(observation=before.observation)
        elif before.time is not None or event.time is not None:
            info[ELAPSED_KEY] = _between(before.time, event.time)
        if not (event.terminated or event.truncated):
            self._waiting = event
        # What was paid before the first action belongs to the score, so the first step has it.
        reward, self._early_reward = event.reward + self._early_reward, 0.0
        return event.observation, reward, event.terminated, event.truncated, info


def _with_mask(event: Event) -> dict[str, Any]:
    return event.info if event.action_mask is None else event.info | {MASK_KEY: event.action_mask}


def _between(earlier: Any, later: Any) -> float:
    if earlier is None or later is None:
        raise InvalidValueError(
            "the simulation gave its time with one observation, and not with another. Give it with "
            "every request for an action, and with a truncation"
        )
    try:
        elapsed = float(later - earlier)
    except TypeError:
        raise InvalidValueError(f"the simulation's time is {later!r:.60}, and no number") from None
    if not 0 <= elapsed < float("inf"):
        raise InvalidValueError(
            f"the simulation's time went from {earlier} to {later}. It has to be finite, and must "
            "not fall during an episode"
        )
    return elapsed
