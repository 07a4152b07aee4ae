import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from keras_a3c.algorithms.noise import held_noise, pink_noise
from keras_a3c.algorithms.replay.batches import (
    WindowLayout,
    as_minibatches,
    draw_windows,
    n_step_returns,
)
from keras_a3c.algorithms.replay.memory import Replay
from keras_a3c.algorithms.steps import Steps
from keras_a3c.envs.spaces.env_spaces import EnvSpaces

GAMMA, T, ROWS = 0.5, 4, 2


def draw_minibatches(replay, layout, count, size):
    windows = draw_windows(replay, layout, count * size, np.random.default_rng(0))
    unmasked = EnvSpaces(spaces.Discrete(2), spaces.Discrete(2))
    return as_minibatches(windows, layout, count, GAMMA, unmasked)


def play(replay, seed, trajectories, runner=0, **options):
    """Adds random steps, each of which observes a unique number, its name.

    Returns each step's (reward, ending, next observation), by its name.
    """
    random, steps, names = np.random.default_rng(seed), {}, iter(range(1000 * seed + 1, 10**9))
    now, first = [next(names) for _ in range(ROWS)], [True] * ROWS
    for _ in range(trajectories):
        seen, finals, rewards = np.zeros((3, T, ROWS), np.float32)
        firsts, terminated, truncated, playing = np.zeros((4, T, ROWS), bool)
        for t, row in np.ndindex(T, ROWS):
            if first[row] and (t, row) != (0, 0) and random.random() < 0.3:
                continue  # the row waits
            ending = random.choice(["on", "terminated", "truncated"], p=[0.7, 0.15, 0.15])
            seen[t, row], firsts[t, row], playing[t, row] = now[row], first[row], True
            rewards[t, row] = random.normal()
            steps[now[row]] = (rewards[t, row], ending, following := next(names))
            terminated[t, row], truncated[t, row] = ending == "terminated", ending == "truncated"
            finals[t, row] = following * (ending != "on")
            now[row], first[row] = following if ending == "on" else next(names), ending != "on"
        start = seen[playing.argmax(axis=0), np.arange(ROWS)]
        replay.add(
            Steps(
                observations={"o": seen},
                final_observations={"o": finals},
                first=firsts,
                samples=seen[..., None],
                rewards=rewards,
                elapsed=np.ones_like(rewards),
                terminated=terminated,
                truncated=truncated,
                playing=playing,
                stream=ROWS * runner + np.arange(ROWS)[None],
                initial_state=start[None, :, None],
            ),
            **options,
        )
    return steps


def reference_return(steps, name, n):
    """Returns the discounted rewards, and the discount and name of the state that follows."""
    total, discount = 0.0, 1.0
    for _ in range(n):
        if name not in steps:  # a final observation
            break
        reward, ending, following = steps[name]
        if ending == "on" and following not in steps:  # it has not been sent yet
            break
        total, discount, name = total + discount * reward, discount * GAMMA, following
        if ending == "terminated":
            return total, 0.0, None
    return total, discount, name


@given(st.integers(0, 999), st.integers(1, 5), st.sampled_from([32, 50, 1000]), st.booleans())
def test_returns_follow_each_row_through_endings_waits_and_overwriting(seed, n, capacity, finals):
    replay = Replay(capacity, T)
    steps = play(replay, seed, 6, terminal_observations=finals)
    steps |= play(replay, seed + 1, 6, runner=1, terminal_observations=finals)
    windows = replay.windows(np.arange(replay.end - len(replay), replay.end), 0, n)
    names = windows.observations["o"]
    [rewards], [discounts], [bootstrap_index] = n_step_returns(windows, 0, 1, n, GAMMA)
    for column, name in enumerate(names[0]):
        total, discount, following = reference_return(steps, name, n)
        assert (rewards[column], discounts[column]) == pytest.approx((total, discount), abs=1e-6)
        assert following in (None, names[bootstrap_index[column], column])


@given(st.integers(0, 999), st.sampled_from([32, 50, 1000]))
def test_each_step_knows_the_earliest_stored_step_of_its_episode(seed, capacity):
    replay = Replay(capacity, T)
    steps = play(replay, seed, 12, terminal_observations=True)
    names = replay.column("observations/o", np.arange(replay.end - len(replay), replay.end))
    before = {following: name for name, (*_, following) in steps.items() if name in names}
    for name, start in zip(names, replay.episode_starts(), strict=True):
        while name in before:
            name = before[name]
        assert replay.column("observations/o", start) == name


def test_a_sequence_begins_with_its_state_and_every_step_is_in_some_sequence():
    replay = Replay(1000, T)
    steps = play(replay, 0, 30)
    batch = draw_minibatches(
        replay,
        WindowLayout(1, T, 2 * T, 2),
        3,
        400,
    )
    names = batch.observations["o"]
    np.testing.assert_array_equal(batch.core_state[:, 0, :, 0], names[:, 1])
    np.testing.assert_allclose(batch.weights.mean(axis=(1, 2)), 1, rtol=1e-5)
    learned = set(names[:, 1 + T : 1 + 3 * T][batch.weights > 0].tolist())
    # All but each row's first burn-in, and its last step.
    assert learned <= steps.keys() and len(learned) >= len(steps) - ROWS * (T + 1)


def test_a_history_that_is_no_longer_stored_is_forgotten():
    replay = Replay(32, T)
    steps = play(replay, 3, 20)
    batch = draw_minibatches(
        replay,
        WindowLayout(1, 0, 1, 1),
        1,
        500,
    )
    before, now, _ = batch.observations["o"][0]
    follows = [
        name in steps and steps[name][2] == each for name, each in zip(before, now, strict=True)
    ]
    np.testing.assert_array_equal(batch.clears_history[0, 1], ~np.array(follows))
    assert (batch.clears_history[0, 1] & ~batch.first[0, 1]).any()


@pytest.mark.parametrize("capacity", [40, 1000])
def test_a_memory_restored_in_pieces_draws_the_same_minibatches(capacity):
    whole, restored, saved = Replay(capacity, T), Replay(capacity, T), 0
    for seed, count in enumerate([2, 1, 9, 2]):
        play(whole, seed, count)
        restored.restore(whole.since(saved))
        saved = whole.end
    a, b = (
        draw_minibatches(
            each,
            WindowLayout(1, T, 2 * T, 3),
            2,
            50,
        )
        for each in (whole, restored)
    )
    np.testing.assert_equal(a.flat(), b.flat())


def test_pink_noise_is_uniform_at_each_step_and_correlated_with_the_step_before():
    noise = pink_noise((2000, 2), np.random.default_rng(0))
    a, b, *_, late = (next(noise) for _ in range(50))
    for each in (a, late):
        np.testing.assert_allclose(np.quantile(each, [0.1, 0.5, 0.9]), [0.1, 0.5, 0.9], atol=0.03)
    assert np.corrcoef(a.ravel(), b.ravel())[0, 1] > 0.6 and abs(np.corrcoef(a.T)[0, 1]) < 0.1


def test_held_noise_is_uniform_at_each_step_and_each_row_keeps_it_for_short_and_long_times():
    noise = held_noise((300, 2), np.random.default_rng(0), 64)
    values = np.array([next(noise) for _ in range(400)])
    np.testing.assert_allclose(np.quantile(values, [0.1, 0.5, 0.9]), [0.1, 0.5, 0.9], atol=0.03)
    changed = values[1:] != values[:-1]
    np.testing.assert_array_equal(changed[..., 0], changed[..., 1])
    first_durations = changed[..., 0].argmax(axis=0) + 1
    assert first_durations.min() == 1 and 55 < first_durations.max() <= 64
    assert np.median(first_durations) == pytest.approx(8, abs=2)
