"""The losses and the estimates, against slow formulas and a task that can be solved exactly."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

from keras_a3c.extensions.offline import losses
from keras_a3c.extensions.offline.evidence import Appraisal, Evidence, Fit
from keras_a3c.model.action_values import Choices


def clone_of(means=(), deviations=(), probabilities=()):
    return losses.Behaviour(*(np.float32([x]) for x in (means, deviations, np.log(probabilities))))


def test_the_cloning_loss_is_a_negative_log_likelihood():
    clone = clone_of([0.1, -0.5], [0.2, 0.7], [0.3, 0.7])
    loss = losses.negative_log_likelihoods(clone, np.float32([[0.4, 0]]), np.float32([[1, 0]]))
    expected = -stats.norm.logpdf([0.4, 0], [0.1, -0.5], [0.2, 0.7]).sum() - np.log(0.3)
    assert float(loss[0]) + np.log(2 * np.pi) == pytest.approx(expected, rel=1e-5)


def test_the_divergence_of_a_box_is_that_between_two_normals():
    moved, usual = stats.norm(0.4, 0.2), stats.norm(0.1, 0.2)
    found = losses.box_divergences(np.float32([[0.4]]), clone_of([0.1], [0.2]))
    expected = moved.expect(lambda x: moved.logpdf(x) - usual.logpdf(x))
    assert float(found[0]) == pytest.approx(expected, rel=1e-4)


@settings(max_examples=10, deadline=None)
@given(st.integers(0, 1000))
def test_the_best_choices_maximise_the_penalised_value_among_those_that_are_not_rare(seed):
    random = np.random.default_rng(seed)
    usual, values = random.dirichlet([9] * 3), np.append(random.normal(size=3), 100)
    clone, penalty = clone_of(probabilities=[*0.999 * usual, 0.001]), random.uniform(0.5, 2)
    best = losses.best_choices(Choices([(1, 4)]), np.float32([values]), clone, penalty)

    def cost(logits):
        chances = special.softmax(logits)
        return penalty * stats.entropy(chances, usual) - chances @ values[:3]

    expected = special.softmax(optimize.minimize(cost, np.zeros(3)).x)
    np.testing.assert_allclose(np.exp(best[0]), [*expected, 0], atol=1e-3)


GAMMA, STATES = 0.999, 4


class Chain:
    """A random task that never ends, with a log of uniform play."""

    def __init__(self, seed=0):
        self.random = random = np.random.default_rng(seed)
        self.moves = random.dirichlet([1] * STATES, (STATES, 2))
        self.rewards, states = random.normal(size=(STATES, 2)), [0]
        self.actions = random.integers(2, size=20_000)
        for action in self.actions:
            states.append(random.choice(STATES, p=self.moves[states[-1], action]))
        self.states, self.next_states = np.array(states[:-1]), np.array(states[1:])

    def solved(self, policy):
        """Returns the action values, and the mean reward of a step in the long run."""
        moves, rewards = np.einsum("sa,sat->st", policy, self.moves), (policy * self.rewards).sum(1)
        values = np.linalg.solve(np.eye(STATES) - GAMMA * moves, rewards)
        visits = np.linalg.matrix_power(moves, 1000)[0]
        return self.rewards + GAMMA * self.moves @ values, visits @ rewards

    def appraisal(self, policy, action_values):
        values, states = (policy * action_values).sum(1), self.states
        measured = {
            "value": values[states],
            "next_value": GAMMA * values[self.next_states],
            "action_value": action_values[states, self.actions],
            "usual_value": action_values.mean(1)[states],
            "reward": self.rewards[states, self.actions],
            "leaves_log": states < 0,
            "part": np.arange(len(states)) // 200,
        }
        return Appraisal.of(measured, measured)

    def evidence(self, policy, spoil=lambda values: values):
        returns = self.rewards[self.states, self.actions].reshape(-1, 200).sum(1)
        uniform = np.full((STATES, 2), 0.5)
        appraisals = {
            "log": self.appraisal(uniform, self.solved(uniform)[0]),
            "improved": self.appraisal(policy, spoil(self.solved(policy)[0])),
        }
        appraisals["clone"] = appraisals["log"]
        return Evidence(returns.tolist(), len(returns), False, Fit(0.0, 1.0), appraisals)


@pytest.mark.parametrize("seed", range(3))
def test_exact_values_give_the_policys_true_return_whatever_their_common_level(seed):
    chain = Chain(seed)
    uniform_values = chain.solved(np.full((STATES, 2), 0.5))[0]
    better, worse = (np.eye(2)[pick(uniform_values, axis=1)] for pick in (np.argmax, np.argmin))
    for policy, wins in [(better, True), (worse, False)]:
        evidence = chain.evidence(policy, lambda values: values + 500)
        assert evidence.estimate("improved") == pytest.approx(200 * chain.solved(policy)[1], abs=4)
        assert evidence.beats_log("improved") is wins
        assert evidence.chosen == ("improved" if wins else "clone")


def test_values_that_only_flatter_the_policy_are_not_believed():
    chain, first_choice = Chain(), np.eye(2)[[0] * STATES]
    evidence = chain.evidence(first_choice, lambda values: values + 20 * first_choice)
    assert evidence.estimate("improved") > evidence.estimate("log")
    assert evidence.beats_log("improved") is None and evidence.chosen == "clone"


def test_nothing_is_believed_where_the_method_misses_the_logs_own_returns():
    chain = Chain()
    evidence = chain.evidence(np.eye(2)[chain.rewards.argmax(1)])
    assert evidence.can_judge("improved")
    evidence.appraisals["log"].gains = [gain - 50 for gain in evidence.appraisals["log"].gains]
    assert evidence.beats_log("improved") is None


def test_a_gain_finer_than_the_method_was_checked_is_not_claimed():
    chain = Chain()
    evidence = chain.evidence(np.eye(2)[chain.solved(np.full((STATES, 2), 0.5))[0].argmax(1)])
    assert evidence.beats_log("improved")
    gain, signs = (
        np.mean(evidence.appraisals["improved"].gains),
        (-1) ** np.arange(len(evidence.returns)),
    )
    evidence.returns = (3 * gain * signs).tolist()  # episodes now differ by far more than that
    assert evidence.beats_log("improved") is False and evidence.chosen == "clone"
    evidence.may_sample = True
    assert evidence.chosen == "log"


@pytest.mark.parametrize(("slope", "nats"), [(0.5, 0.05), (0.75, 0.45), (0.9, 4.05), (1.1, np.inf)])
def test_the_policy_may_go_farther_where_effects_are_better_predicted(slope, nats):
    assert Appraisal([0], [1], [slope], 0).safe_divergence == pytest.approx(nats)
