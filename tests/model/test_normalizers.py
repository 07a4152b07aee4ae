"""Running statistics, and the scaling of rewards and images by them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_a3c.model.moments import Moments, ReturnTracker
from keras_a3c.model.normalizers import RunningMoments


def fitted_moments(values):
    running = RunningMoments(values.shape[2:])
    running.update(Moments.of(values))
    return running


@given(st.lists(st.integers(1, 20), min_size=1, max_size=5), st.floats(-1000, 1000))
def test_running_moments_are_those_of_all_the_batches_together(sizes, offset):
    random = np.random.default_rng(0)
    batches = [random.normal(offset + index, 2, (size, 2, 3)) for index, size in enumerate(sizes)]
    running = RunningMoments((3,))
    for batch in batches:
        running.update(Moments.of(batch))
    everything = np.concatenate(batches).reshape(-1, 3)
    np.testing.assert_allclose(running.mean.numpy(), everything.mean(axis=0), atol=1e-3)
    np.testing.assert_allclose(running.variance.numpy(), everything.var(axis=0), rtol=1e-3)


@given(st.sampled_from([1e-6, 1.0, 1e6]), st.integers(500, 50_000))
def test_rare_rewards_keep_their_ratio_at_any_scale_and_in_separate_batches(unit, gap):
    returns = np.zeros((gap, 8))
    returns[-1] = unit
    running, scaled = fitted_moments(returns), []
    for size in (1, 2):
        rewards = np.zeros((32, 4), np.float32)
        rewards[5, 0] = size * unit
        scaled.append(float(running.scale(rewards)[5, 0]))
    assert scaled == pytest.approx([unit / returns.std(), 2 * unit / returns.std()], rel=1e-4)


def test_the_first_reward_ever_is_scaled_as_if_it_had_been_seen():
    rewards = np.zeros((32, 4), np.float32)
    running = fitted_moments(np.zeros((1000, 4)))
    assert not running.scale(rewards).numpy().any()
    rewards[5, 0] = 3
    together = np.concatenate([np.zeros((1000, 4)), rewards])
    assert float(running.scale(rewards)[5, 0]) == pytest.approx(3 / together.std(), rel=0.01)


def test_returns_that_never_vary_are_scaled_to_ten():
    rewards = np.full((8, 4), -250.0, np.float32)
    np.testing.assert_allclose(fitted_moments(rewards).scale(rewards), -10, rtol=1e-5)


def test_background_subtraction_is_the_documented_formula():
    random = np.random.default_rng(0)
    seen = random.normal(100, random.uniform(0, 30, (4, 5, 1)), (50, 2, 4, 5, 1))
    images = np.float32([seen[0, 0], seen[0, 0] + 1e4])
    expected = (
        (images - seen.mean((0, 1))) / np.sqrt(seen.var((0, 1)) + seen.var((0, 1)).mean()) / 2
    )
    np.testing.assert_allclose(
        fitted_moments(seen).subtract_background(images), np.clip(expected, -10, 10), atol=1e-5
    )


@pytest.mark.parametrize("step", [300, 499])
def test_a_rare_reward_adds_the_variance_of_its_values_even_at_an_episodes_end(step):
    rewards, discounts = np.zeros((500, 1)), np.full((500, 1), 0.99)
    rewards[step], discounts[-1] = 2, 0
    values = 2 * 0.99 ** np.arange(step + 1)
    tracker = ReturnTracker(1)
    for _ in range(2):  # the second episode shows that nothing carries over from the first
        squares = [
            tracker.moments(*half).squares
            for half in zip(np.split(rewards, 2), np.split(discounts, 2), strict=True)
        ]
        assert squares[0] == 0 and 1 <= squares[1] / np.sum(values**2) < 1.7
