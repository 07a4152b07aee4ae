"""`Simulation`: a function that plays an episode, as a Gymnasium environment.

The function runs in a greenlet, which is a stack of its own on the caller's thread. Switching to
one takes about a microsecond, where handing over to another thread takes tens.
"""

import numbers
import threading
import types
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from keras_a3c.envs.simulations.base import CallingEnv, Event
from keras_a3c.envs.spaces.validation import InvalidValueError, checked_reward
from keras_a3c.errors import ConfigError
from keras_a3c.extras import require

# SimPy goes on with the events of the same moment before it passes an exception on, and they may
# ask for actions too. A function that asks more often than this has swallowed the exception.
_MAX_CALLS_AFTER_THE_END = 10_000
_NOT_YET_RUN = (types.GeneratorType, types.CoroutineType)


class Agent:
    """What a `Simulation`'s function is given for one episode.

    Attributes:
        np_random: a NumPy generator, which the episode's seed has seeded.
    """

    def __init__(self, np_random: np.random.Generator) -> None:
        import greenlet

        self.np_random, self._greenlet, self._thread = np_random, greenlet, threading.get_ident()
        self._reward, self._info = 0.0, dict[str, Any]()
        self._last_seen: tuple[Any, Any] | None = None  # what `truncate` was given
        self._calls_after_the_end = 0

    def act(self, observation: Any, time: float | None = None, action_mask: Any = None) -> Any:
        """Returns an action. If the episode is cut short, it raises an exception instead.

        Args:
            time: the simulation's clock. Where it is given, discounting follows it.
            action_mask: which choices are allowed, for `--action_mask`. None allows them all.
        """
        if threading.get_ident() != self._thread:
            raise InvalidValueError("agent.act has to be called on the thread that called `run`")
        caller = self._greenlet.getcurrent().parent
        if self._calls_after_the_end:
            self._calls_after_the_end += 1
            if self._calls_after_the_end > _MAX_CALLS_AFTER_THE_END and caller is not None:
                caller.switch()
            raise self._greenlet.GreenletExit
        if self._last_seen or caller is None:
            raise InvalidValueError("agent.act was called after the episode had ended")
        event = Event(observation, time, action_mask, self._reward, self._info)
        self._reward, self._info = 0.0, {}
        try:
            return caller.switch(event)
        except self._greenlet.GreenletExit:
            self._calls_after_the_end = 1
            raise

    def reward(self, amount: float, **info: Any) -> None:
        """Pays for the last action. The amounts are added up, and so is each number of `info`."""
        self._reward += checked_reward(amount)
        for name, value in info.items():
            adds_up = name in self._info and isinstance(value, numbers.Real | np.bool_)
            self._info[name] = self._info[name] + float(value) if adds_up else value

    def truncate(self, observation: Any, time: float | None = None) -> None:
        """Says that the world would go on from here. Call it just before the function returns."""
        self._last_seen = observation, time

    def _play(self, run: Callable[["Agent"], object]) -> Event:
        """Plays the episode, and returns the event that ends it."""
        if isinstance(result := run(self), _NOT_YET_RUN):
            result.close()
            raise InvalidValueError(
                "a Simulation's function has to play the whole episode before it returns, but this "
                "one has `yield` or `async`. In SimPy, make it a process, and call env.run"
            )
        observation, time = self._last_seen or (None, None)
        goes_on = self._last_seen is not None
        return Event(observation, time, None, self._reward, self._info, not goes_on, goes_on)


class Simulation(CallingEnv):
    """A Gymnasium environment, made from a function that plays one episode and calls the agent.

    Args:
        run: takes an `Agent`. Its return terminates the episode, unless it has called `truncate`.
    """

    closes_on_its_own_thread = True  # a greenlet cannot be entered from any other

    def __init__(
        self,
        run: Callable[[Agent], object],
        observation_space: gymnasium.Space,
        action_space: gymnasium.Space,
    ) -> None:
        require("simulation", "keras_a3c.Simulation")
        import greenlet

        if not callable(run):
            raise ConfigError(f"Simulation takes a function of the agent, and not {run!r:.80}.")
        self.observation_space, self.action_space = observation_space, action_space
        self._run, self._new_greenlet, self._current = run, greenlet.greenlet, greenlet.getcurrent
        self._episode: Any = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self.close()  # first, so that its `finally` blocks draw nothing from the new seed
        return super().reset(seed=seed, options=options)

    def close(self) -> None:
        """Unwinds the function, if it is in the middle of an episode."""
        episode, self._episode, self._waiting = self._episode, None, None
        if not episode:  # a greenlet is true from its start until its end
            return
        episode.parent = self._current()
        episode.throw()
        if episode:
            raise InvalidValueError(
                "the episode was cut short, but the simulation goes on asking for actions. It has "
                "to stop when agent.act raises an exception, which a bare `except` would swallow"
            )

    def _begin(self) -> Event:
        # The greenlet has no reference to `self`, so dropping the environment unwinds it too.
        self._episode = self._new_greenlet(Agent(self.np_random)._play)
        return self._answer(self._run)

    def _answer(self, action: Any) -> Event:
        self._episode.parent = self._current()
        event: Event = self._episode.switch(action)
        return event
