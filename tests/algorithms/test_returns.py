"""Returns, GAE and V-trace against slow transcriptions of the papers' sums."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from keras_a3c.algorithms.returns import gae, vtrace

T, B = 7, 3
CASES = given(
    st.integers(0, 2**16), st.sampled_from([0.0, 0.9, 1.0]), st.sampled_from([0.0, 0.8, 1.0])
)


class Case:
    """Random steps, a fifth of them terminated and a fifth truncated."""

    def __init__(self, seed, gamma):
        random = np.random.default_rng(seed)
        self.gamma = gamma
        self.rewards, self.final_values, self.log_ratios = random.normal(size=(3, T, B)).astype(
            np.float32
        )
        self.values = random.normal(size=(T + 1, B)).astype(np.float32)
        self.end = random.choice(["", "terminated", "truncated"], (T, B), p=[0.6, 0.2, 0.2])

    def arrays(self):
        """Returns rewards, discounts, values and the bootstrap value, as an update gets them."""
        rewards = self.rewards + self.gamma * self.final_values * (self.end == "truncated")
        return (
            np.float32(rewards),
            np.float32(self.gamma * (self.end == "")),
            self.values[:-1],
            self.values[-1],
        )

    def rest_of_episode(self, t, b):
        return range(t, next((k + 1 for k in range(t, T) if self.end[k, b]), T))

    def next_value(self, t, b, values):
        """Returns the value of the state after step t."""
        return {"terminated": 0, "truncated": self.final_values[t, b], "": values[t + 1, b]}[
            self.end[t, b]
        ]

    def delta(self, t, b):
        return (
            self.rewards[t, b] + self.gamma * self.next_value(t, b, self.values) - self.values[t, b]
        )


def table(function):
    return np.array([[function(t, b) for b in range(B)] for t in range(T)])


@CASES
def test_gae_is_the_weighted_sum_of_td_errors(seed, gamma, lambda_):
    case = Case(seed, gamma)
    expected = table(
        lambda t, b: sum(
            (gamma * lambda_) ** (k - t) * case.delta(k, b) for k in case.rest_of_episode(t, b)
        )
    )
    advantages, targets = gae(*case.arrays(), lambda_)
    np.testing.assert_allclose(advantages, expected, atol=1e-5)
    np.testing.assert_allclose(targets, expected + case.values[:-1], atol=1e-5)


@CASES
def test_with_lambda_1_the_targets_are_n_step_returns(seed, gamma, lambda_):
    case = Case(seed, gamma)

    def n_step(t, b):
        steps = case.rest_of_episode(t, b)
        rewards = sum(gamma ** (k - t) * case.rewards[k, b] for k in steps)
        return rewards + gamma ** len(steps) * case.next_value(steps[-1], b, case.values)

    np.testing.assert_allclose(gae(*case.arrays(), 1.0)[1], table(n_step), atol=1e-5)


@CASES
def test_vtrace_is_the_papers_equation_1(seed, gamma, lambda_):
    case = Case(seed, gamma)
    rho = np.minimum(1, np.exp(case.log_ratios))

    def target(s, b):
        return case.values[s, b] + sum(
            gamma ** (t - s) * np.prod(lambda_ * rho[s:t, b]) * rho[t, b] * case.delta(t, b)
            for t in case.rest_of_episode(s, b)
        )

    vs = np.vstack([table(target), case.values[-1]])
    expected = table(
        lambda s, b: (
            rho[s, b] * (case.rewards[s, b] + gamma * case.next_value(s, b, vs) - case.values[s, b])
        )
    )
    advantages, targets = vtrace(*case.arrays(), case.log_ratios, lambda_)
    np.testing.assert_allclose(targets, vs[:-1], atol=1e-5)
    np.testing.assert_allclose(advantages, expected, atol=1e-5)
