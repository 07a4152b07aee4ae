"""Finds out whether an episode follows from its seed and its actions alone.

It does not in an environment that walks through recorded data, where each `reset` takes the next
day whatever the seed, or in one that draws from a generator that no seed reaches. Nor does it
where two copies share their state, and the other is being played.
"""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from keras_a3c.alarm import time_limit
from keras_a3c.envs.batch import EnvBatch
from keras_a3c.envs.spaces import Arrays
from keras_a3c.seeds import seed_globals, seeded_globals

SEEDS_TO_REPLAY = 16  # at most
_TOLERANCE = 1e-3  # as a share of how much a value changes in the course of the opening
# A physics engine may keep traces of one episode for the next, which a collision can magnify. So
# the observations of a few replays may drift apart, in an environment that is right to call seeded.
_MOST_DRIFTING = 0.7
# So many tries all have to show copies interfering, as an unseeded event may spoil one by chance.
_TRIES = 5
_MOST_NUMBERS = 10_000  # of one entry that are compared, so that an opening's pictures stay small

Act = Callable[[np.ndarray], Arrays]  # from the last step's rewards to the next actions


class Extent(NamedTuple):
    """How much to play, before the replays."""

    steps_in_an_opening: int
    steps: int
    seconds: float


QUICK = Extent(steps_in_an_opening=25, steps=150, seconds=0.25)
# For evaluation. Recorded days may all begin alike, as solar panels' do, or pay only at their end.
THOROUGH = Extent(steps_in_an_opening=200, steps=500, seconds=10.0)


def seeds_repeat(
    envs: EnvBatch,
    seeds: Sequence[int],
    act: Act,
    timeout: float | None = None,
    *,
    extent: Extent = QUICK,
    beside_another: bool = False,
) -> bool:
    """Plays the openings of a few episodes twice each, on one copy, and compares them.

    Args:
        timeout: for one step or reset.
        beside_another: a second copy plays an episode of its own during each replay.
    """
    deadline, steps, drifts = time.monotonic() + extent.seconds, 0, []
    for seed in seeds:
        actions, results = _play_opening(
            envs, seed, act, timeout, extent.steps_in_an_opening, deadline
        )
        step, differing = _first_difference(
            envs, seed, actions, results, timeout, act if beside_another else None
        )
        if differing and (step == 0 or differing.isdisjoint(envs.observations)):
            return False  # another start, or another reward for the same thing: that is no drift
        drifts.append(bool(differing))
        steps += len(actions)
        if steps >= extent.steps or time.monotonic() >= deadline:
            break
    return sum(drifts) <= _MOST_DRIFTING * len(drifts)


def copies_interfere(envs: EnvBatch, seeds: Sequence[int], act: Act, timeout: float | None) -> bool:
    """Whether playing one of a batch's copies changes what happens in another."""
    if len({id(copy.unwrapped) for copy in envs.copies}) < len(envs.copies):
        return True
    return envs.steps_copies_apart and all(
        seeds_repeat(envs, seeds, act, timeout)  # or else there is no telling
        and not seeds_repeat(envs, seeds, act, timeout, beside_another=True)
        for _ in range(_TRIES)
    )


def _play_opening(
    envs: EnvBatch, seed: int, act: Act, timeout: float | None, most_steps: int, deadline: float
) -> tuple[list[Arrays], list[Arrays]]:
    """Returns the actions, and the results of the reset and of each step."""
    actions: list[Arrays] = []
    with seeded_globals(seed):
        results = [_first_copy(envs, rewards := _advance(envs, [seed], seed, timeout))]
        while envs.playing.any() and len(actions) < most_steps:
            actions.append(act(rewards))
            rewards = _advance(envs, actions[-1], seed + len(actions), timeout)
            results.append(_first_copy(envs, rewards))
            if time.monotonic() >= deadline:
                break
    return actions, results


def _first_difference(
    envs: EnvBatch,
    seed: int,
    actions: list[Arrays],
    expected: list[Arrays],
    timeout: float | None,
    other: Act | None,
) -> tuple[int, set[str]]:
    """Replays an opening, and returns the first step at which it differs, and in what.

    It stops there, because the next of the recorded actions might be an illegal move.

    Args:
        other: chooses the actions of a second copy, if one is to play.
    """
    # By the change and not by the size, or a timestamp would hide every difference beside it.
    tolerances = {
        name: _TOLERANCE * _largest_gap([result[name] for result in expected])
        for name in expected[0]
    }
    with seeded_globals(seed):
        rewards = _advance(envs, [seed, seed + 1] if other else [seed], seed, timeout)
        for step, before in enumerate(expected):
            if step:
                move = actions[step - 1]
                move = _with_others(envs, move, other(rewards)) if other else move
                rewards = _advance(envs, move, seed + step, timeout)
            now = _first_copy(envs, rewards)
            gaps = {name: _largest_gap([now[name], before[name]]) for name in now}
            if any(gaps[name] > tolerances[name] for name in now):
                return step, {name for name in now if gaps[name]}
    return len(expected), set()


def _largest_gap(arrays: list[np.ndarray]) -> float:
    """Returns the most by which any one number differs among the arrays, NaN aside."""
    return float(np.fmax.reduce(np.fmax.reduce(arrays) - np.fmin.reduce(arrays), None, initial=0))


def _with_others(envs: EnvBatch, first: Arrays, others: Arrays) -> Arrays:
    rows = envs.description.agents
    return {name: np.concatenate([first[name][:rows], others[name][rows:]]) for name in first}


def _advance(
    envs: EnvBatch, move: list[int] | Arrays, global_seed: int, timeout: float | None
) -> np.ndarray:
    """Resets with seeds, or steps with actions, and returns the rewards.

    The first copy goes first, so its draws from `np.random` do not depend on the other copies'.
    """
    seed_globals(global_seed)
    with time_limit(timeout):
        if isinstance(move, dict):
            return envs.step(move).rewards
        envs.start(move, endless=False)
        return np.zeros(len(envs.first), np.float32)


def _first_copy(envs: EnvBatch, rewards: np.ndarray) -> Arrays:
    """Returns all that the agents of the first copy have just been told.

    A row that is not playing shows another row's observation, so it gets NaN instead.
    """
    own, rows = {}, envs.description.agents
    for name, array in (envs.observations | {"rewards": rewards, "playing": envs.playing}).items():
        numbers = array[:rows].reshape(rows, -1)
        own[name] = numbers[:, :: 1 + numbers.shape[1] // _MOST_NUMBERS].astype(float)
    for name in envs.observations:
        own[name][~envs.playing[:rows]] = np.nan
    return own
