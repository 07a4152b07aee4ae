import contextlib
import time

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from benchmarks import stop_rule
from keras_a3c import Config
from keras_a3c.envs.batch import Episode
from keras_a3c.evaluation.best import BestPolicy
from keras_a3c.evaluation.during_training import Candidate, TrainingEvaluation
from keras_a3c.evaluation.rating import improves, rate, solves
from keras_a3c.evaluation.stages import Stages
from keras_a3c.evaluation.worker import Evaluator
from keras_a3c.runtime.interface import Pulse, Weights
from keras_a3c.storage.run_folder import RunFolder
from tests.lab import Lab


class InlinePool:
    """Answers each request in this process, with the next of `evaluators` or else the last."""

    runtime = property(lambda self: self)

    def __init__(self, *evaluators):
        self.evaluators, self.requested = list(evaluators), False

    def publish(self, weights):
        self.weights = weights

    def fill(self, depth):
        self.requested = True

    def take_any(self, timeout):
        requested, self.requested = self.requested, False
        if not requested:
            return []
        run = self.evaluators.pop(0) if len(self.evaluators) > 1 else self.evaluators[0]
        return [run(self.weights)]


def watching(config, pool, results, vector=None):
    """Returns a `TrainingEvaluation` that adds what it finds to `results`."""
    best = BestPolicy(RunFolder("run"), config.stop_at_score)
    initial = Candidate(Weights(0, 0, vector), 0)
    return TrainingEvaluation(
        config, pool, best, initial, lambda _, rated: results.append(rated), lambda: False
    )


def rated_at(score, cpu_seconds=5.0):
    return rate([Episode(0, score, 1, False, {})], [], cpu_seconds)


@pytest.mark.parametrize(
    ("target", "training", "evaluated", "best", "share"),
    [
        (None, [], 0, 9, 0.05),  # no episode has ended, so training tells nothing
        (None, [8, 10], 0, 9, 0.05),
        (None, [0, 2], 0, 9, 0.0125),
        (None, [0, 2], 8.5, 9, 0.05),  # evaluations run ahead of training
        (18, [8, 10], 9, 9, 0.05),
        (18, [14, 18], 9, 9, 0.2),
        (18, [8, 10], 17.5, 9, 0.2),
    ],
)
def test_evaluations_take_cpu_only_where_training_says_that_they_can_matter(
    target, training, evaluated, best, share, monkeypatch
):
    monkeypatch.setattr("keras_a3c.evaluation.schedule.available_cores", lambda: 2)
    monkeypatch.setattr(BestPolicy, "bar", best)
    pool, results = InlinePool(lambda _: rated_at(evaluated)), []
    evaluation = watching(Config(num_timesteps=10**9, stop_at_score=target), pool, results)
    for second in range(1, 4001):
        monkeypatch.setattr(time, "monotonic", lambda second=second: second)
        evaluation.advance(Weights(0, second * 10_000, None), second, training)
    assert len(results) * 5 / (2 * 4000) == pytest.approx(share, rel=0.1)


def staged(config, score_of):
    """A pool whose policy of each step scores `score_of(step)` in every episode."""
    pool = InlinePool(lambda weights: stages.play_next(weights.step))
    stages = Stages(
        config,
        list(range(config.eval_episodes)),
        lambda seeds: [
            Episode(n, score_of(pool.weights.step), 1, False, {}) for n in range(len(seeds))
        ],
    )
    return pool


@pytest.mark.parametrize(
    ("settings", "episodes"),
    [
        ({}, [4, 10, 4, 10]),  # the last policy plays them all
        ({"eval_interval": 10_000}, [10, 10, 10]),
        ({"synchronous": True}, [10, 10, 10]),
    ],
)
def test_an_evaluation_ends_early_once_it_is_lost_unless_it_was_asked_for(
    settings, episodes, monkeypatch
):
    monkeypatch.setattr(BestPolicy, "bar", 5)
    config, results = Config(num_timesteps=100_000, **settings), []
    evaluation = watching(config, staged(config, {10_000: 4, 20_000: 6, 30_000: 4}.get), results)
    for step in (10_000, 20_000, 30_000):
        monkeypatch.setattr(time, "monotonic", lambda step=step: step)
        for _ in range(3):
            evaluation.advance(Weights(0, step, None), 0, [])
    assert evaluation.finish()
    assert [len(rated.evaluation.scores) for rated in results] == episodes
    assert [rated.partial for rated in results] == [count < 10 for count in episodes]


@given(st.lists(st.sampled_from([100, 440, 480, 500, 500, 500]), min_size=20, max_size=20))
@example([500] * 20)
def test_ending_early_never_passes_a_policy_that_whole_evaluations_would_fail(scores):
    whole, early = (stop_rule.passes(iter(scores), early=early)[0] for early in (False, True))
    assert early <= whole and (early or min(scores) < 475)


@pytest.fixture(scope="module")
def lab():
    return Lab(
        "tests.tasks:Recall", stop_at_score=8, eval_episodes=3, eval_interval=1, lstm_units=0
    )


def scripted_evaluator(lab, games, seeds):
    """Its games end with each of `games`' scores in turn, and it adds their seeds to `seeds`."""
    evaluator = Evaluator(
        Pulse([0, 0]),
        contextlib.ExitStack(),
        config=lab.config,
        env_factory=lab.plan.env_factory,
        preprocessor=lab.plan.preprocessor,
        generation=0,
    )
    games = iter(games)
    evaluator._stages._play = lambda new: (
        seeds.extend(new)
        or [Episode(number, score, 1, False, {}) for number, score in enumerate(next(games))]
    )
    return evaluator.run


def evaluated(lab, pool, policies):
    results = []
    evaluation = watching(lab.config, pool, results, lab.learner.weights)
    for step in range(1, policies + 1):
        evaluation.advance(Weights(0, step, lab.learner.weights), 0, [])
    assert evaluation.finish()
    return results


@pytest.mark.parametrize(
    ("games", "stops"),
    [([[9, 9, 9], [9, 9, 9]], True), ([[9, 9, 9], [7, 7, 7]], False), ([[99, 1, 1]], False)],
)
def test_stopping_takes_a_steady_score_and_then_fresh_episodes_that_confirm_it(lab, games, stops):
    seeds = []
    first, second = evaluated(lab, InlinePool(scripted_evaluator(lab, games * 2, seeds)), 2)
    assert first[:2] == second[:2]  # nothing of one policy's result reaches the next
    assert solves(first.rating, 8) == stops
    assert len(set(seeds)) == 3 + 6 * len(games[1:])


def test_an_evaluator_that_is_replaced_before_it_confirms_plays_both_sets_again(lab):
    dying = scripted_evaluator(lab, [[9, 9, 9]], [])
    replacement = scripted_evaluator(lab, [[9, 9, 9], [7, 7, 7]], [])
    [rated] = evaluated(lab, InlinePool(dying, replacement), 1)
    assert rated.rating.confirmed == 7


def test_a_policy_that_passes_by_luck_is_rated_on_all_its_episodes(lab):
    games = [[9, 9, 9], [1, 1, 1], [7, 7, 7]]
    lucky, steady = evaluated(lab, InlinePool(scripted_evaluator(lab, games, [])), 2)
    assert (lucky.evaluation.scores, lucky.rating.mean) == ([9, 9, 9, 1, 1, 1], 5)
    assert improves(steady.rating, lucky.rating, 8)
