"""Sampling, log-probabilities and entropies of the action distributions."""

import itertools
import math
from statistics import NormalDist

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.model.distributions import MASKED_LOGIT, ActionDistribution
from tests.tasks import SPACES

DRAWS = 20_000


def distribution_for(action_space):
    return ActionDistribution(EnvSpaces(spaces.Discrete(2), action_space))


def test_the_log_barrier_is_the_mean_log_probability_of_each_parts_allowed_choices():
    distribution = distribution_for(spaces.MultiDiscrete([3, 2]))
    logits = np.float32([[0.5, -1, MASKED_LOGIT, 2, 0.25, 9]])  # the last one is padding

    def mean_log_prob(allowed):
        return np.mean([x - math.log(sum(map(math.exp, allowed))) for x in allowed])

    expected = mean_log_prob([0.5, -1]) + mean_log_prob([2, 0.25])
    assert float(distribution.mean_log_prob(tf.constant(logits))[0]) == pytest.approx(expected)
    assert float(distribution.max_entropy(tf.constant(logits))[0]) == pytest.approx(np.log(2 * 2))


def draw(distribution, parameters):
    batch = tf.constant([parameters] * DRAWS, tf.float32)
    return distribution.sample(
        batch, np.random.default_rng(0).random(batch.shape, np.float32)
    ).numpy()


def test_choices_are_drawn_and_scored_with_their_probabilities():
    distribution = distribution_for(spaces.MultiDiscrete([2, 3]))
    first, second = [0.3, 0.7], [0.1, 0.6, 0.3]
    parameters = [*np.log(first), 5.0, *np.log(second) + 2]  # the 5 fills a padding logit
    samples, entropy = draw(distribution, parameters), 0.0
    for a, b in itertools.product(range(2), range(3)):
        probability = first[a] * second[b]
        entropy -= probability * math.log(probability)
        assert np.mean((samples == [a, b]).all(axis=1)) == pytest.approx(probability, abs=0.01)
        log_prob = distribution.log_prob(np.float32([parameters]), np.float32([[a, b]]))
        assert math.exp(log_prob[0]) == pytest.approx(probability, rel=1e-5)
    assert float(distribution.entropy(np.float32([parameters]))[0]) == pytest.approx(
        entropy, rel=1e-5
    )


def test_continuous_samples_are_normal():
    distribution = distribution_for(spaces.Box(-1, 1, (2,)))
    means, stds = [0.5, -2.0], [0.3, 1.5]
    distribution.weights[0].assign(np.log(stds))
    samples = draw(distribution, means)
    np.testing.assert_allclose(
        [samples.mean(axis=0), samples.std(axis=0)], [means, stds], atol=0.03
    )
    log_probs = distribution.log_prob(np.float32([means]), samples).numpy()
    density = math.prod(
        NormalDist(*pair).pdf(x) for *pair, x in zip(means, stds, samples[0], strict=True)
    )
    assert math.exp(log_probs[0]) == pytest.approx(density, rel=1e-4)
    assert float(distribution.entropy(np.float32([means]))[0]) == pytest.approx(
        -log_probs.mean(), abs=0.03
    )


def test_noise_of_a_half_gives_the_most_likely_action():
    distribution = distribution_for(
        spaces.Tuple([spaces.Discrete(3, start=-1), spaces.Box(2, 6, (1,))])
    )
    actions = distribution.to_actions(
        distribution.sample(np.float32([[0.2, 0.1, 0.0, 0.5]]), tf.fill((1, 4), 0.5))
    )
    assert (int(actions["action_0"][0]), float(actions["action_1"][0, 0])) == (-1, 5.0)


def test_a_box_action_is_fed_back_to_the_network_as_it_was_clipped():
    inputs = distribution_for(spaces.Box(2, 6, (1,))).encode_sample(np.float32([[-3], [0.5], [9]]))
    assert inputs.numpy().tolist() == [[-1], [0.5], [1]]


@given(
    st.sampled_from(list(SPACES)),
    st.sampled_from([0.1, 10.0, 1e6]),
    st.sampled_from([0.0, 0.3, 1.0]),
)
def test_any_parameters_and_noise_give_a_valid_action(kind, scale, noise):
    env_spaces = EnvSpaces(spaces.Discrete(2), SPACES[kind][1])
    distribution = ActionDistribution(env_spaces)
    parameters = (
        np.random.default_rng(0).normal(0, scale, (4, distribution.size)).astype(np.float32)
    )
    sample = distribution.sample(parameters, tf.fill(parameters.shape, noise))
    actions = {name: action.numpy() for name, action in distribution.to_actions(sample).items()}
    assert all(
        env_spaces.action_space.contains(env_spaces.action_at(actions, row)) for row in range(4)
    )
