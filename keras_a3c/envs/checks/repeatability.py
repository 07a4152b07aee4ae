"""Finds out whether an episode is determined by its seed and its actions alone.

The check records the opening of an episode, which is its first steps, and replays it. The replay
differs in three kinds of environment:

- one that steps through recorded data, where each `reset` takes the next day whatever the seed
- one that draws from a random generator which the seed does not reach
- one whose copies share state, while another copy is being played
"""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from keras_a3c.alarm import time_limit
from keras_a3c.envs.batches.interface import EnvBatch
from keras_a3c.envs.spaces.leaves import Arrays
from keras_a3c.seeds import seed_globals, seeded_globals

SEEDS_TO_REPLAY = 16  # at most
_TOLERANCE = 1e-3  # as a share of how much a value changes during the opening
# A physics engine may carry tiny differences from one episode into the next, and a collision can
# magnify them. So an environment still counts as repeatable if the observations drift apart in up
# to this share of the replays.
_MAX_DRIFTING_SHARE = 0.7
# Copies have to interfere in all of these tries, because an unseeded event may spoil one by chance.
_TRIES = 5
# At most this many numbers of an entry are compared, so that recording images takes little memory.
_MAX_NUMBERS = 10_000

Act = Callable[[np.ndarray], Arrays]  # takes the last step's rewards, and returns the next actions


class Extent(NamedTuple):
    """The limits of a check: the steps of one opening, the steps of all, and the time."""

    opening_steps: int
    steps: int
    seconds: float


QUICK = Extent(opening_steps=25, steps=150, seconds=0.25)
# Evaluation needs longer openings. Recorded days may all begin alike, as a solar panel's do at
# night, or may differ only in a reward at their end.
THOROUGH = Extent(opening_steps=200, steps=500, seconds=10.0)


def seeds_repeat(
    envs: EnvBatch,
    seeds: Sequence[int],
    act: Act,
    timeout: float | None = None,
    *,
    extent: Extent = QUICK,
    with_second_copy: bool = False,
) -> bool:
    """Whether the openings of a few episodes are the same when one copy plays them again.

    Args:
        timeout: the seconds that one step or reset may take.
        with_second_copy: whether a second copy plays an episode of its own during each replay.
    """
    replayer = _Replayer(envs, act, timeout)
    deadline, steps, drifts = time.monotonic() + extent.seconds, 0, []
    for seed in seeds:
        actions, results = replayer.record(seed, extent.opening_steps, deadline)
        step, differing = replayer.replay(seed, actions, results, with_second_copy)
        if differing and (step == 0 or differing.isdisjoint(envs.observations)):
            # Drift cannot explain another first observation, or another reward for the same one.
            return False
        drifts.append(bool(differing))
        steps += len(actions)
        if steps >= extent.steps or time.monotonic() >= deadline:
            break
    return sum(drifts) <= _MAX_DRIFTING_SHARE * len(drifts)


def copies_interfere(envs: EnvBatch, seeds: Sequence[int], act: Act, timeout: float | None) -> bool:
    """Whether playing one of a batch's copies changes what happens in another."""
    if len({id(copy.unwrapped) for copy in envs.copies}) < len(envs.copies):
        return True
    return envs.steps_copies_apart and all(
        seeds_repeat(envs, seeds, act, timeout)  # otherwise a difference would prove nothing
        and not seeds_repeat(envs, seeds, act, timeout, with_second_copy=True)
        for _ in range(_TRIES)
    )


class _Replayer(NamedTuple):
    """Records the opening of an episode on a batch's first copy, and then plays it again."""

    envs: EnvBatch
    act: Act
    timeout: float | None

    def record(
        self, seed: int, max_steps: int, deadline: float
    ) -> tuple[list[Arrays], list[Arrays]]:
        """Plays an opening, and returns its actions and the results of the reset and each step."""
        actions: list[Arrays] = []
        with seeded_globals(seed):
            results = [self._result(rewards := self._reset_or_step([seed], seed))]
            while self.envs.playing.any() and len(actions) < max_steps:
                actions.append(self.act(rewards))
                rewards = self._reset_or_step(actions[-1], seed + len(actions))
                results.append(self._result(rewards))
                if time.monotonic() >= deadline:
                    break
        return actions, results

    def replay(
        self, seed: int, actions: list[Arrays], results: list[Arrays], with_second_copy: bool
    ) -> tuple[int, set[str]]:
        """Repeats an opening, and returns the first step that differs and the entries that do.

        It stops at that step, because the next recorded action might be illegal there. If no step
        differs, the set of entries is empty.
        """
        # The tolerance is relative to how much an entry changes, and not to its magnitude.
        # Otherwise a timestamp would hide every difference in the numbers beside it.
        tolerances = {
            name: _TOLERANCE * _largest_gap([result[name] for result in results])
            for name in results[0]
        }
        rows = self.envs.description.agents  # of the first copy
        with seeded_globals(seed):
            rewards = self._reset_or_step([seed, seed + 1] if with_second_copy else [seed], seed)
            for step, recorded in enumerate(results):
                if step:
                    action = actions[step - 1]
                    if with_second_copy:
                        action = {
                            name: np.concatenate([action[name][:rows], fresh[rows:]])
                            for name, fresh in self.act(rewards).items()
                        }
                    rewards = self._reset_or_step(action, seed + step)
                result = self._result(rewards)
                gaps = {name: _largest_gap([result[name], recorded[name]]) for name in result}
                if any(gaps[name] > tolerances[name] for name in result):
                    return step, {name for name in result if gaps[name]}
        return len(results), set()

    def _reset_or_step(self, seeds_or_actions: list[int] | Arrays, global_seed: int) -> np.ndarray:
        """Seeds the global generators, resets or steps the batch, and returns the rewards.

        The first copy is stepped first, so its draws from `np.random` do not depend on the others.
        """
        seed_globals(global_seed)
        with time_limit(self.timeout):
            if isinstance(seeds_or_actions, dict):
                return self.envs.step(seeds_or_actions).rewards
            self.envs.start(seeds_or_actions, endless=False)
            return np.zeros(len(self.envs.first), np.float32)

    def _result(self, rewards: np.ndarray) -> Arrays:
        """Returns the first copy's observations and rewards, and which of its agents are playing.

        A row that is not playing shows another row's observation, so it gets NaN instead.
        """
        envs, result, rows = self.envs, {}, self.envs.description.agents
        arrays = {"rewards": rewards, "playing": envs.playing}
        for entry in envs.description.spaces.entries:
            arrays |= entry.of_fixed_shape(envs.observations)
        for name, array in arrays.items():
            numbers = array[:rows].reshape(rows, -1)
            result[name] = numbers[:, :: 1 + numbers.shape[1] // _MAX_NUMBERS].astype(float)
        for name in envs.observations:
            result[name][~envs.playing[:rows]] = np.nan
        return result


def _largest_gap(arrays: list[np.ndarray]) -> float:
    """Returns the most by which any one number differs among the arrays, ignoring NaN."""
    return float(np.fmax.reduce(np.fmax.reduce(arrays) - np.fmin.reduce(arrays), None, initial=0))
