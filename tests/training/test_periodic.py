import contextlib
import time

import pytest

from keras_a3c import Config
from keras_a3c.runtime.interface import Pulse, Weights
from keras_a3c.storage.checkpoint import Rating
from keras_a3c.training.evaluator import Evaluator, Verdict
from keras_a3c.training.periodic import Candidate, PeriodicEvaluation, solves
from tests.lab import Lab
from tests.serving.test_evaluation import scored


class FiveSecondPool:
    """An evaluator that answers at once, and says that it used 5 s of CPU."""

    runtime = property(lambda self: self)
    publish = fill = lambda *_: None

    def take_any(self, timeout):
        return [Verdict(None, Rating(-99, -99, None), 5.0)]


class InlinePool:
    """Runs an evaluator in this process, once for each request."""

    runtime = property(lambda self: self)

    def __init__(self, evaluator):
        self.evaluator, self.requested = evaluator, False

    def publish(self, weights):
        self.weights = weights

    def fill(self, depth):
        self.requested = True

    def take_any(self, timeout):
        requested, self.requested = self.requested, False
        return [self.evaluator.run(self.weights)] if requested else []


@pytest.mark.parametrize(
    ("target", "score", "share"), [(None, 20, 0.05), (18, 6, 0.05), (18, 7, 0.3), (-30, -20, 0.3)]
)
def test_evaluations_take_little_cpu_until_training_nears_the_target(
    target, score, share, monkeypatch
):
    monkeypatch.setattr("keras_a3c.training.periodic.available_cores", lambda: 2)
    config = Config(num_timesteps=10**7, stop_at_score=target)
    evaluation, count = PeriodicEvaluation(config, FiveSecondPool(), 0), 0
    for second in range(1, 1001):
        monkeypatch.setattr(time, "monotonic", lambda second=second: second)
        if evaluation.due(second * 10_000, -20 if second == 1 else score):
            evaluation.start(Candidate(Weights(0, second * 10_000, None), second))
            count += evaluation.poll(0) is not None
    assert count * 5 / (2 * 1000) == pytest.approx(share, rel=0.1)


@pytest.fixture(scope="module")
def lab():
    return Lab("tests.tasks:Recall", stop_at_score=8, eval_episodes=3, lstm_units=0)


def scripted_evaluator(lab, results, seeds):
    """Its games end with each of `results` in turn, and it adds their seeds to `seeds`."""
    evaluator = Evaluator(
        Pulse([0, 0]),
        contextlib.ExitStack(),
        config=lab.config,
        source=lab.plan.source,
        env_spaces=lab.plan.model_spaces,
        generation=0,
    )
    results = iter(results)
    evaluator._play = lambda new: seeds.extend(new) or scored(*next(results))
    return evaluator


@pytest.mark.parametrize(
    ("results", "stops"),
    [([[9, 9, 9], [9, 9, 9]], True), ([[9, 9, 9], [7, 7, 7]], False), ([[99, 1, 1]], False)],
)
def test_stopping_takes_a_steady_score_and_then_fresh_episodes_that_confirm_it(lab, results, stops):
    seeds = []
    pool = InlinePool(scripted_evaluator(lab, results * 2, seeds))
    evaluation = PeriodicEvaluation(lab.config, pool, 0)
    for step in (1, 2):  # nothing of one policy's verdict reaches the next
        evaluation.start(Candidate(Weights(0, step, lab.learner.weights), 0))
        for _ in results[1:]:
            assert evaluation.poll(0) is None and evaluation.confirming
        _, verdict = evaluation.poll(0)
        assert (solves(verdict.rating, lab.config), evaluation.confirming) == (stops, False)
        assert verdict.evaluation.scores == results[0]
    assert len(set(seeds)) == 3 + 6 * len(results[1:])


def test_an_evaluator_that_is_replaced_before_it_confirms_plays_both_sets_again(lab):
    pool = InlinePool(scripted_evaluator(lab, [[9, 9, 9]], []))
    evaluation = PeriodicEvaluation(lab.config, pool, 0)
    evaluation.start(Candidate(Weights(0, 1, lab.learner.weights), 0))
    assert evaluation.poll(0) is None
    pool.evaluator = scripted_evaluator(lab, [[9, 9, 9], [7, 7, 7]], [])
    assert evaluation.poll(0) is None
    assert evaluation.poll(0)[1].rating == Rating(9, 9, 7)
