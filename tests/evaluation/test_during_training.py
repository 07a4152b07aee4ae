import contextlib
import time

import pytest

from keras_a3c import Config
from keras_a3c.envs.batch import Episode
from keras_a3c.evaluation.best import BestPolicy
from keras_a3c.evaluation.during_training import Candidate, TrainingEvaluation
from keras_a3c.evaluation.rating import Rated, improves, solves
from keras_a3c.evaluation.worker import Evaluator
from keras_a3c.runtime.interface import Pulse, Weights
from keras_a3c.storage.checkpoint import Rating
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


@pytest.mark.parametrize(
    ("target", "score", "share"), [(None, 20, 0.05), (18, 6, 0.05), (18, 7, 0.3), (-30, -20, 0.3)]
)
def test_evaluations_take_little_cpu_until_training_nears_the_target(
    target, score, share, monkeypatch
):
    monkeypatch.setattr("keras_a3c.evaluation.schedule.available_cores", lambda: 2)
    pool, results = InlinePool(lambda _: Rated(None, Rating(-99, -99, None), 5.0)), []
    evaluation = watching(Config(num_timesteps=10**8, stop_at_score=target), pool, results)
    for second in range(1, 1001):
        monkeypatch.setattr(time, "monotonic", lambda second=second: second)
        evaluation.advance(Weights(0, second * 10_000, None), second, -20 if second == 1 else score)
    assert len(results) * 5 / (2 * 1000) == pytest.approx(share, rel=0.1)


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
    evaluator._play = lambda new: (
        seeds.extend(new)
        or [Episode(number, score, 1, False, {}) for number, score in enumerate(next(games))]
    )
    return evaluator.run


def evaluated(lab, pool, policies):
    results = []
    evaluation = watching(lab.config, pool, results, lab.learner.weights)
    for step in range(1, policies + 1):
        evaluation.advance(Weights(0, step, lab.learner.weights), 0, None)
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
