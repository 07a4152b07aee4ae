"""Draws minibatches from replay, with their n-step returns. All of it is NumPy."""

import math
from typing import NamedTuple

import numpy as np

from keras_a3c.algorithms.replay.memory import Replay
from keras_a3c.algorithms.steps import Steps
from keras_a3c.envs.spaces.env_spaces import EnvSpaces

_MIN_SEQUENCES = 4  # in a recurrent minibatch, because one sequence's steps are highly correlated


class WindowLayout(NamedTuple):
    """A window is a run of consecutive steps from replay. These are the lengths of its parts."""

    history: int  # read only for the frame stack and the previous action
    burn_in: int  # read only to warm up the recurrent state
    learned: int  # the steps that the loss is taken over
    ahead: int  # read only for the returns of the last learned steps

    def windows_for(self, steps: int) -> int:
        """Returns how many windows a minibatch needs to learn from `steps` steps."""
        return max(_MIN_SEQUENCES if self.burn_in else 1, math.ceil(steps / self.learned))


def draw_windows(
    replay: Replay, layout: WindowLayout, count: int, random: np.random.Generator
) -> Steps:
    """Returns `count` windows side by side, with the recurrent state of each as `core_state`."""
    if layout.burn_in:
        numbers, states = replay.draw_starts(count, random)
    else:
        numbers, states = replay.draw_steps(count, random), np.zeros((count, 0), np.float32)
    windows = replay.windows(numbers, layout.history, sum(layout[1:]) - 1)
    return windows.with_columns(core_state=states[None])


def as_minibatches(
    windows: Steps, layout: WindowLayout, count: int, gamma: float, spaces: EnvSpaces
) -> Steps:
    """Divides windows into `count` minibatches of `size` windows each, along a new first axis.

    Beside `observations`, `first` and `samples`, a minibatch has these columns:

        clears_history: the step is `first`, or the step before it is no longer stored.
        returns: `[learned, size]`, the discounted sum of up to `ahead` unscaled rewards.
        bonuses: `[learned, size]`, the same sum of the windows' `bonuses`, if they have any.
        discounts: `[learned, size]`, the discount of the bootstrap value after those rewards.
        bootstrap_index: `[learned, size]`, the step to bootstrap from, counted after the history.
        weights: `[learned, size]`. They average 1, and are 0 where there is nothing to learn from.
        core_state: `[1, size, ...]`, the recurrent state at the end of the history.
    """
    start, size = layout.history + layout.burn_in, windows.first.shape[1] // count
    has_value = windows.stored
    # A final observation may allow no action, or have a mask that is not known.
    if spaces.restricts_choices:
        has_value = has_value & spaces.parts_with_a_choice(windows.observations).all(axis=-1)
    usable, span = windows.with_columns(stored=has_value), (start, layout.learned, layout.ahead)
    returns, discounts, index = n_step_returns(usable, *span, gamma)
    clears_history = windows.first.copy()
    clears_history[1:] |= ~windows.stored[:-1]
    steps = windows.select("observations", "first", "samples", "core_state").with_columns(
        clears_history=clears_history,
        returns=returns.astype(np.float32),
        discounts=discounts.astype(np.float32),
        bootstrap_index=(index - layout.history).astype(np.int32),
        weights=index > np.arange(start, start + layout.learned)[:, None],
    )
    if "bonuses" in windows:
        bonuses, *_ = n_step_returns(usable.with_columns(rewards=windows.bonuses), *span, gamma)
        steps["bonuses"] = bonuses.astype(np.float32)
    batches = steps.map(lambda x: x.reshape(len(x), count, size, *x.shape[2:]).swapaxes(0, 1))
    usable_share = np.maximum(batches.weights.mean(axis=(1, 2), keepdims=True), 1e-9)
    return batches.with_columns(weights=(batches.weights / usable_share).astype(np.float32))


def n_step_returns(
    windows: Steps, start: int, count: int, n: int, gamma: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns R, d and t + k for the n-step target R + d V(s_{t+k}).

    There is a target for each of the `count` steps t that begin at index `start` of the windows:

        R = r_t + g_t r_{t+1} + ... + g_t ... g_{t+k-2} r_{t+k-1},  with g = gamma^elapsed
        d = g_t ... g_{t+k-1}, or 0 if step t + k - 1 is terminated

    k is `n`, or less where the episode or the stored steps end. It is 0 if step t cannot be
    learned from, because it is a final observation or its next observation is not stored.
    """
    unfinished, decays = windows.stored[start : start + count], windows.decays(gamma)
    returns, discounts = np.zeros(unfinished.shape), np.ones(unfinished.shape)
    bootstrap_index = np.arange(start, start + count)[:, None]
    for offset in range(start, start + n):
        current, following = slice(offset, offset + count), slice(offset + 1, offset + 1 + count)
        terminated = windows.terminated[current]
        counted = unfinished & windows.playing[current] & (windows.stored[following] | terminated)
        returns += counted * discounts * windows.rewards[current]
        discounts *= np.where(counted, decays[current] * ~terminated, 1)
        bootstrap_index, unfinished = bootstrap_index + counted, counted & ~terminated
    return returns, discounts, bootstrap_index
