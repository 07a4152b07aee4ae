"""Choosing and testing a policy, on simulated runs whose true scores are known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.selection import (
    CURVES,
    STEPS,
    coverage,
    mean_error,
    normal,
    resolved_config,
    simulate,
    won_or_lost,
)
from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.extensions.constraints.selector import SelectorWithinLimits
from keras_a3c.runtime.interface import Weights
from keras_a3c.seeds import Stream
from keras_a3c.training.selection.requests import EvaluationResult
from keras_a3c.training.selection.selector import Candidate, Selector


@pytest.mark.slow
@pytest.mark.parametrize(("scoring", "length"), [(won_or_lost, 30), (normal, 300)])
def test_the_interval_covers_the_true_score_of_the_chosen_policy(scoring, length):
    runs = [simulate(CURVES["flat"], scoring, length, seed) for seed in range(200)]
    assert 0.9 <= coverage(runs) <= 0.99 and abs(mean_error(runs)) < 0.1
    # Equal policies cannot be told apart, so it is mostly the last that is chosen.
    assert np.mean([run.record.best.weights.step == STEPS for run in runs]) > 0.6


@pytest.mark.parametrize("curve", ["rising", "sliding back", "collapsing at the end"])
def test_the_chosen_policy_is_nearly_the_truly_best(curve):
    chosen = [simulate(CURVES[curve], won_or_lost, 30, seed).true_score for seed in range(20)]
    assert np.mean(chosen) > 0.76  # each curve's top is at 0.8


@pytest.mark.parametrize(("value", "fewest", "most"), [(-0.5, 0, 0), (0.5, 45, 50)])
def test_a_run_stops_at_its_score_only_if_that_is_true(value, fewest, most):
    runs = [simulate(lambda _: value, normal, 300, seed, stop_at_score=0) for seed in range(50)]
    assert fewest <= sum(run.record.solves for run in runs) <= most


class Script:
    """Runs `Selector`'s procedures on episodes that each have `length` steps.

    `score_of(step, stream, number)` gives an episode's score.
    """

    def __init__(self, score_of, full=False, cost_of=lambda _: 0.0, **settings):
        config = resolved_config(
            num_timesteps=10**6, **settings | ({"eval_interval": 1} if full else {})
        )
        self.selection = Selector(config, None)
        if config.constraints:
            self.selection = SelectorWithinLimits(config, None, bool)
        self.score_of, self.cost_of, self.played = score_of, cost_of, []
        self.length = 1

    def carry_out(self, procedure):
        result = None
        try:
            while True:
                request = procedure.send(result)
                stream, first, end, *_ = request.task
                self.played += [(request.step, stream)] * (end - first)
                scores = {n: self.score_of(request.step, stream, n) for n in range(first, end)}
                means = {"cost": self.cost_of(request.step)}
                episodes = [
                    Episode(n, s, self.length, False, {}, step_means=means)
                    for n, s in scores.items()
                ]
                result = EvaluationResult(episodes)
        except StopIteration as ended:
            return ended.value

    def evaluate(self, step, allowance=0):
        candidate = Candidate(Weights(0, step, None), 0)
        self.carry_out(self.selection.evaluate(candidate, allowance, allowance))
        return candidate

    def test(self, allowance):
        return self.carry_out(self.selection.test(allowance))

    @property
    def best(self):
        return self.selection.best.weights.step


def noisy(*values):
    """The policy of step `i` has `values[i]` as its true score."""
    return lambda step, *key: np.random.default_rng([step, *key]).normal(values[step])


@pytest.mark.parametrize(
    ("second", "allowance", "fewest", "most"),
    [
        (0, 0, 4, 4),
        (0, 100, 36, 52),
        (0, 10**6, 450, 500),
        (-20, 10**6, 4, 4),
        (-1, 10**6, 12, 108),
    ],
)
def test_the_episodes_of_an_evaluation_follow_the_noise_and_the_cost(
    second, allowance, fewest, most
):
    script = Script(noisy(0, second))
    script.evaluate(0)
    assert fewest <= len(script.evaluate(1, allowance).episodes) <= most
    assert len(script.played) - 4 <= max(4, allowance)


@pytest.mark.parametrize("allowance", [0, 10**6])
@pytest.mark.parametrize("second", [0, -20])
def test_a_given_number_of_episodes_is_what_every_evaluation_plays(second, allowance):
    script = Script(noisy(0, second), eval_episodes=13)
    assert [len(script.evaluate(step, allowance).episodes) for step in (0, 1)] == [13, 13]
    assert len(script.test(0)) == 13


def test_an_evaluation_at_a_fixed_step_is_played_whole_even_if_it_is_lost():
    script = Script(noisy(0, -20), full=True)
    assert [len(script.evaluate(step).episodes) for step in (0, 1)] == [10, 10]


@pytest.mark.parametrize(
    ("score_of", "allowance", "fewest", "most"),
    [
        (noisy(0), 0, 5, 5),
        (noisy(0), 80, 65, 80),
        (noisy(0), 10**6, 450, 500),
        (lambda *_: 1, 10**6, 100, 150),
    ],
)
def test_the_test_has_hundreds_of_cheap_noisy_episodes_and_few_expensive_ones(
    score_of, allowance, fewest, most
):
    script = Script(score_of)
    script.evaluate(0)
    assert fewest <= len(script.test(allowance)) == script.played.count((0, Stream.TEST)) <= most


def test_a_lucky_episode_does_not_make_a_policy_the_one_to_beat():
    def score_of(step, _, number):
        return [5, 1e6 if number == 0 else 4, 4.5][step]

    script = Script(score_of, full=True)
    for step in range(3):
        script.evaluate(step)
    assert script.selection._incumbent.weights.step == 0 and script.best != 2


@pytest.mark.parametrize("episodes", [1, 2])
def test_one_or_two_episodes_still_keep_a_collapse_out(episodes):
    script = Script(
        lambda step, _, number: [[500, 500], [9, 300]][step][number], eval_episodes=episodes
    )
    script.evaluate(0), script.evaluate(1)
    assert script.best == 0


def test_small_steps_down_do_not_add_up():
    script = Script(noisy(*np.linspace(0, -4, 41)), full=True)
    for step in range(41):
        script.evaluate(step)
    assert script.best < 20


def test_a_policy_that_got_in_on_few_episodes_is_reconsidered_on_more():
    script = Script(lambda step, _, number: 1 - step * (number >= 4 or number == 0) * 0.5)
    script.evaluate(0), script.evaluate(1)
    assert script.best == 1
    script.carry_out(script.selection.reconsider(100))
    assert script.best == 0


@pytest.mark.parametrize(
    ("fixed", "fresh", "stops", "episodes"),
    [([9, 9, 9], 9, True, 6), ([9, 9, 9], 7, False, 6), ([99, 1, 1], 9, False, 3)],
)
def test_stopping_takes_a_steady_score_and_then_fresh_episodes_that_confirm_it(
    fixed, fresh, stops, episodes
):
    def score_of(_, stream, number):
        return fixed[number] if stream == Stream.EVALUATION else fresh

    script = Script(score_of, stop_at_score=8, eval_episodes=3)
    assert (script.evaluate(0).confirmed == 9, len(script.played)) == (stops, episodes)


@pytest.mark.parametrize("allowance", [0, 9, 50])
def test_the_test_is_separate_from_the_confirmation_however_little_time_is_left(allowance):
    script = Script(lambda _, stream, number: 100 * stream + number % 2, stop_at_score=8)
    script.evaluate(0)
    assert {episode.score // 100 for episode in script.test(allowance)} == {Stream.TEST}


@pytest.mark.parametrize("allowance", [10, 12, 14])
def test_a_test_that_costs_more_than_expected_is_still_as_long_as_the_confirmation(allowance):
    script = Script(lambda _, __, number: 100 + number % 2, stop_at_score=8)
    confirmation = script.evaluate(0).confirmation
    script.length = 2
    assert len(script.test(allowance)) >= len(confirmation) == 10


@pytest.mark.parametrize(
    ("scores", "costs", "best"),
    [
        ([9, 2, 3, 8, 1], [5, 1, 0, 2, 0], 2),  # the highest of those that keep the limit
        ([9, 2, 8], [5, 2, 3], 1),  # none keeps it, so the nearest
    ],
)
def test_with_a_limit_scores_count_only_between_policies_that_keep_it(scores, costs, best):
    settings = {"constraints": '{"cost": 1}', "stop_at_score": 7}
    script = Script(lambda step, *_: scores[step], cost_of=costs.__getitem__, **settings)
    candidates = [script.evaluate(step) for step in range(len(scores))]
    assert script.selection.best is candidates[best]
    assert not any(each.confirmation for each in candidates)


@given(st.integers(0, 2**32), st.floats(0, 0.9), st.sampled_from([0, 100, 10**4]))
def test_a_slack_limit_changes_no_choice_between_policies(seed, cost, allowance):
    score_of = noisy(*np.random.default_rng(seed).normal(size=4))
    scripts = [
        Script(score_of, cost_of=lambda step: cost / (1 + step), stop_at_score=1, **limit)
        for limit in ({}, {"constraints": '{"cost": 1}'})
    ]
    for step in range(4):
        free, limited = (script.evaluate(step, allowance) for script in scripts)
        assert (free.confirmed, scripts[0].best) == (limited.confirmed, scripts[1].best)
    assert scripts[0].played == scripts[1].played


def test_crossing_a_limit_by_a_hair_is_no_improvement_but_halving_a_large_excess_is():
    costs = [4, 3.5, 2, 1.02, 0.99, 1.01, 0.98]
    script = Script(lambda *_: 5, cost_of=costs.__getitem__, constraints='{"cost": 1}')
    assert [step for step in range(7) if script.evaluate(step).has_improved] == [2, 3]


def test_unlucky_first_episodes_do_not_keep_a_good_policy_from_being_confirmed():
    def score_of(_, stream, number):
        return (0, 14)[number % 2] if stream == Stream.EVALUATION and number < 10 else 10

    script, candidate = Script(score_of, stop_at_score=8), Candidate(Weights(0, 0, None), 0.0)
    script.carry_out(script.selection.evaluate(candidate, max_steps=4, test_steps=100))
    assert candidate.confirmed >= 8
