"""Draws minibatches from replay, with their n-step returns. All of it is NumPy."""

import math
from typing import Any, NamedTuple

import numpy as np

from keras_a3c.algorithms.replay import Replay, Windows

_FEWEST_SEQUENCES = 4  # in a minibatch, because the steps of one are much alike


class Layout(NamedTuple):
    """The steps of a window, in their order."""

    history: int  # only for the frame stack and the previous action
    burn_in: int  # only to warm a core up
    learned: int
    ahead: int  # only for the last steps' returns

    def windows_for(self, batch_size: int) -> int:
        return max(_FEWEST_SEQUENCES if self.burn_in else 1, math.ceil(batch_size / self.learned))


class Minibatch(NamedTuple):
    """`N` windows. Arrays are `[W, N, ...]` down to `samples`, and then `[learned, N]`."""

    observations: dict[str, Any]
    first: Any
    forgets: Any  # `first`, or the step before is no longer stored
    samples: Any
    rewards: Any  # the discounted sum of up to `ahead` raw rewards
    discounts: Any  # of the value that follows them
    later: Any  # that value's place in the window, not counting the history
    weights: Any  # they average 1, and are 0 where there is nothing to learn from
    core_states: Any  # [1, N, ...], at the end of the history


def draw(
    replay: Replay, layout: Layout, count: int, size: int, gamma: float, random: np.random.Generator
) -> Minibatch:
    """Returns `count` minibatches of `size` windows, along a new first axis."""
    if layout.burn_in:
        steps, states = replay.draw_starts(count * size, random)
    else:
        steps = replay.draw_steps(count * size, random)
        states = np.zeros((len(steps), 0), np.float32)
    windows = replay.windows(steps, layout.history, sum(layout[1:]) - 1)
    start = layout.history + layout.burn_in
    rewards, discounts, later = n_step_returns(windows, start, layout.learned, layout.ahead, gamma)
    forgets = windows.first.copy()
    forgets[1:] |= ~windows.known[:-1]

    def dealt(array: np.ndarray) -> np.ndarray:
        return array.reshape(len(array), count, size, *array.shape[2:]).swapaxes(0, 1)

    usable = dealt(later > np.arange(start, start + layout.learned)[:, None])
    weights = usable / np.maximum(usable.mean(axis=(1, 2), keepdims=True), 1e-9)
    return Minibatch(
        {name: dealt(values) for name, values in windows.observations.items()},
        dealt(windows.first),
        dealt(forgets),
        dealt(windows.samples),
        dealt(rewards.astype(np.float32)),
        dealt(discounts.astype(np.float32)),
        dealt((later - layout.history).astype(np.int32)),
        weights.astype(np.float32),
        dealt(states[None]),
    )


def n_step_returns(
    windows: Windows, start: int, count: int, n: int, gamma: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For `count` steps from `start`, returns R, d and t' of the target R + d V(t').

    It takes fewer than `n` rewards where the episode or the stored steps end, and t' = t if it
    can take none.
    """
    going = windows.known[start : start + count]
    rewards, discounts = np.zeros(going.shape), np.ones(going.shape)
    later = np.arange(start, start + count)[:, None]
    for offset in range(start, start + n):
        now, following = slice(offset, offset + count), slice(offset + 1, offset + 1 + count)
        continues = windows.continues[now]
        taken = going & windows.acted[now] & (windows.known[following] | ~continues)
        rewards += taken * discounts * windows.rewards[now]
        discounts *= np.where(taken, gamma * continues, 1)
        later, going = later + taken, taken & continues
    return rewards, discounts, later
