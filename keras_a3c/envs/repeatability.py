"""Finds out whether an episode follows from its seed and its actions alone.

It does not in an environment that walks through recorded data, where each `reset` takes the next
day whatever the seed, or in one that draws from a generator that no seed reaches.
"""

import time
from collections.abc import Callable, Sequence

import numpy as np

from keras_a3c.alarm import time_limit
from keras_a3c.envs.batch import EnvBatch
from keras_a3c.envs.spaces import Arrays
from keras_a3c.seeds import seeded_globals

SEEDS_TO_REPLAY = 16  # at most
_STEPS_IN_AN_OPENING = 25
_MOST_STEPS, _MOST_SECONDS = 150, 0.25  # over all the openings, before their replays
_TOLERANCE = 1e-3  # as a share of how much a value changes in the course of the opening
# A physics engine may keep traces of one episode for the next, which a collision can magnify. So
# the observations of a few replays may drift apart, in an environment that is right to call seeded.
_MOST_DRIFTING = 0.7

Act = Callable[[np.ndarray], Arrays]  # from the last step's rewards to the next actions


def seeds_repeat(
    envs: EnvBatch, seeds: Sequence[int], act: Act, timeout: float | None = None
) -> bool:
    """Plays the openings of a few episodes twice each, on one copy, and compares them.

    Args:
        timeout: for one step or reset.
    """
    deadline, steps, drifts = time.monotonic() + _MOST_SECONDS, 0, []
    for seed in seeds:
        actions, results = _play_opening(envs, seed, act, timeout, deadline)
        step, differing = _first_difference(envs, seed, actions, results, timeout)
        if differing and (step == 0 or differing.isdisjoint(envs.observations)):
            return False  # another start, or another reward for the same thing: that is no drift
        drifts.append(bool(differing))
        steps += len(actions)
        if steps >= _MOST_STEPS or time.monotonic() >= deadline:
            break
    return sum(drifts) <= _MOST_DRIFTING * len(drifts)


def _play_opening(
    envs: EnvBatch, seed: int, act: Act, timeout: float | None, deadline: float
) -> tuple[list[Arrays], list[Arrays]]:
    """Returns the actions, and the results of the reset and of each step."""
    actions: list[Arrays] = []
    with seeded_globals(seed):
        results = [_first_copy(envs, rewards := _advance(envs, seed, timeout))]
        while envs.playing.any() and len(actions) < _STEPS_IN_AN_OPENING:
            actions.append(act(rewards))
            results.append(_first_copy(envs, rewards := _advance(envs, actions[-1], timeout)))
            if time.monotonic() >= deadline:
                break
    return actions, results


def _first_difference(
    envs: EnvBatch, seed: int, actions: list[Arrays], expected: list[Arrays], timeout: float | None
) -> tuple[int, set[str]]:
    """Replays an opening, and returns the first step at which it differs, and in what.

    It stops there, because the next of the recorded actions might be an illegal move.
    """
    # By the change and not by the size, or a timestamp would hide every difference beside it.
    tolerances = {
        name: _TOLERANCE * np.ptp([result[name] for result in expected], axis=0).max()
        for name in expected[0]
    }
    with seeded_globals(seed):
        moves: list[int | Arrays] = [seed, *actions]
        for step, (move, before) in enumerate(zip(moves, expected, strict=True)):
            now = _first_copy(envs, _advance(envs, move, timeout))
            gaps = {name: np.abs(now[name] - before[name]).max() for name in now}
            if any(gaps[name] > tolerances[name] for name in now):
                return step, {name for name in now if gaps[name]}
    return len(moves), set()


def _advance(envs: EnvBatch, move: int | Arrays, timeout: float | None) -> np.ndarray:
    """Resets with a seed, or steps with actions, and returns the rewards."""
    with time_limit(timeout):
        if isinstance(move, dict):
            return envs.step(move).rewards
        envs.start([move], endless=False)
        return np.zeros(len(envs.first), np.float32)


def _first_copy(envs: EnvBatch, rewards: np.ndarray) -> Arrays:
    """Returns all that the agents of the first copy have just been told."""
    told = envs.observations | {"rewards": rewards, "playing": envs.playing}
    return {name: array[: envs.description.agents].astype(float) for name, array in told.items()}
