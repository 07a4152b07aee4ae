import contextlib
import dataclasses
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.selection import evaluation_of, resolved_config
from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.extensions.constraints.selector import SelectorWithinLimits
from keras_a3c.runtime.interface import HeartbeatCounter, Weights
from keras_a3c.seeds import Stream
from keras_a3c.training.selection.evaluators import Evaluators
from keras_a3c.training.selection.requests import EvaluationRequest, EvaluationResult
from keras_a3c.training.selection.selector import Candidate, Selector
from keras_a3c.training.selection.worker import Evaluator
from tests.lab import Lab
from tests.scored_envs import PRICES


def scoring(score_of, length):
    def run(weights):
        _, first, end, *_ = weights.task
        played.append((end - first) * length)
        return EvaluationResult(
            [Episode(n, score_of(weights.step, n), length, False, {}) for n in range(first, end)]
        )

    played = run.played = []
    return run


def train_beside(run, steps, training=(), **settings):
    evaluation, record = evaluation_of(resolved_config(num_timesteps=steps, **settings), run)
    for step in range(1000, steps + 1, 1000):
        evaluation.advance(Weights(0, step, None), 0, training, is_last=step == steps)
    return evaluation, record


def noisy(step, number):
    return np.random.default_rng([step, number]).normal()


@pytest.mark.parametrize("length", [10, 200, 1000])
def test_evaluations_take_a_small_share_of_the_steps_and_the_ending_under_a_tenth(length):
    evaluation, record = train_beside(run := scoring(noisy, length), 2_000_000)
    during = sum(run.played)
    assert evaluation.finish() and len(record.test.scores) > 50
    assert during < 0.1 * 2_000_000 and sum(run.played) - during < 0.1 * 2_000_000


def test_evaluations_come_sooner_once_training_scores_near_the_target():
    counts = [
        len(train_beside(scoring(noisy, 10), 500_000, scores, stop_at_score=18)[1].evaluated)
        for scores in ([8, 10], [14, 18])
    ]
    assert counts[1] > 4 * counts[0]


@given(st.integers(0, 2**32))
def test_when_the_evaluator_answers_changes_nothing(seed):
    def steps_and_effects(answers):
        evaluation, record = evaluation_of(resolved_config(), scoring(noisy, 100))
        result = evaluation._evaluator.result
        evaluation._evaluator.result = lambda timeout: result(0) if timeout or answers() else None
        effects = []
        for step in range(5000, 200_000, 5000):
            evaluation.advance(Weights(0, step, None), 0, [], is_last=False)
            effects.append([(each.weights.step, len(each.episodes)) for each in record.evaluated])
        return effects, record.best.weights.step

    random = np.random.default_rng(seed)
    assert steps_and_effects(lambda: random.random() < 0.3) == steps_and_effects(lambda: True)


@pytest.mark.parametrize(("settings", "episodes"), [({}, 4), ({"eval_interval": 10_000}, 10)])
def test_expensive_evaluations_are_short_unless_they_were_asked_for(settings, episodes):
    run = scoring(lambda step, _: 6 if step < 30_000 else 4, 10**6)
    evaluation, record = train_beside(run, 30_000, greedy=True, **settings)
    assert evaluation.finish()
    assert {len(each.episodes) for each in record.evaluated} == {episodes}
    assert record.test.scores == [6] * 5


def evaluator_of(env_id, generation=0, index=0):
    """Returns a function from a policy's step and a round to the round's episodes."""
    lab = Lab(env_id, lstm_units=0, hidden_units=(2,), envs_per_runner=4)
    evaluator = Evaluator(
        HeartbeatCounter([0, 0]),
        contextlib.ExitStack(),
        config=lab.config,
        env_factory=lab.plan.env_factory,
        preprocessor=lab.plan.preprocessor,
        index=index,
        generation=generation,
    )
    vector = lab.learner.weights
    return lambda step, *task: (
        evaluator.run(Weights(0, step, vector, EvaluationRequest(*task))).episodes
    )


def test_only_the_fixed_episodes_are_played_again_and_a_replacement_takes_others():
    play, replacement = (evaluator_of("tests.scored_envs:Lottery", n) for n in (0, 1))
    fixed = play(1, Stream.EVALUATION, 0, 6)
    assert play(2, Stream.EVALUATION, 0, 2) + play(2, Stream.EVALUATION, 2, 6) == fixed
    others = [
        *play(1, Stream.CONFIRMATION, 0, 6),
        *play(2, Stream.CONFIRMATION, 0, 6),
        *play(1, Stream.TEST, 0, 6),
        *replacement(1, Stream.EVALUATION, 0, 6),
    ]
    assert len({episode.score for episode in fixed + others}) == 5 * 6


def test_evaluators_that_share_a_round_play_the_episodes_that_one_would():
    first, second = (evaluator_of("tests.scored_envs:Lottery", index=n) for n in (0, 1))
    alone, shared = (Stream.TEST, 2, 7), (Stream.TEST, 2, 7, 0, 2)
    assert [len(play(1, *shared)) for play in (first, second)] == [3, 2]
    assert sorted(first(1, *shared) + second(1, *shared)) == first(1, *alone)
    assert second(1, *alone) == []


@pytest.mark.parametrize(
    ("seconds", "can_be_shared", "on_every_core", "sharing"),
    [(9, True, True, 3), (1, True, True, 1), (9, False, True, 1), (9, True, False, 1)],
)
def test_only_a_long_round_that_the_trainer_waits_for_gets_every_core(
    seconds, can_be_shared, on_every_core, sharing
):
    pool = mock.MagicMock()
    pool.__len__ = lambda _: 1 + pool.add.call_count
    pool.take_from_each.return_value = [EvaluationResult([], seconds, can_be_shared)]
    evaluators = Evaluators(pool, most=3)
    evaluators.result(0)
    evaluators.start(
        Weights(0, 0, None, EvaluationRequest(Stream.TEST, 0, 10)), on_every_core=on_every_core
    )
    assert pool.runtime.publish.call_args.args[0].task.evaluators == len(pool) == sharing


@pytest.mark.parametrize("name", ["Days", "Tape", "days"])
def test_policies_meet_the_same_recorded_days_and_the_test_the_days_after(name):
    play = evaluator_of(f"tests.scored_envs:{name}")
    for step, first, end in [(1, 0, 4), (2, 0, 4), (2, 4, 7), (1, 4, 7), (3, 0, 4)]:
        scores = [episode.score for episode in play(step, Stream.EVALUATION, first, end)]
        assert scores == pytest.approx(PRICES[first:end])
    assert [e.score for e in play(2, Stream.TEST, 0, 3, 7)] == pytest.approx(PRICES[7:])


def test_a_limit_that_training_breaks_during_an_evaluation_does_not_change_that_evaluation():
    def episodes_played(breaks_at_once):
        config = dataclasses.replace(resolved_config(), constraints={"cost": 0.0})
        selector = SelectorWithinLimits(config, None, lambda: bool(answered and breaks_at_once))
        candidate, answered = Candidate(Weights(0, 0, None), 0), []
        procedure, result = selector.evaluate(candidate, 1000, 0), None
        with contextlib.suppress(StopIteration):
            while task := procedure.send(result).task:
                numbers = range(task.first, task.end)
                costs = [{"cost": noisy(0, n)} for n in numbers]
                answered.append(task)
                result = EvaluationResult(
                    [
                        Episode(n, 0, 1, False, {}, step_means=x)
                        for n, x in zip(numbers, costs, strict=True)
                    ]
                )
        return len(candidate.episodes)

    assert episodes_played(True) == episodes_played(False) == 4


def test_a_resumed_run_tests_on_recorded_data_that_had_no_part_in_the_choice():
    stored = Candidate(Weights(0, 9, None), 0, episodes_used=30)
    assert next(Selector(resolved_config(), stored).test(100)).task.start == 30


def test_a_run_that_resumes_often_is_still_evaluated():
    evaluation, _ = evaluation_of(resolved_config(), run := scoring(noisy, 10), step=5_000_000)
    for step in (5_001_000, 5_002_000):
        evaluation.advance(Weights(0, step, None), 0, [], is_last=False)
    assert run.played


@pytest.mark.parametrize("had_improved", [False, True])
def test_a_first_improvement_has_to_be_as_clear_after_a_resume(had_improved):
    gains = [0.2, 0.4, 1.5, 1.9]  # their mean has a p-value of 0.09
    run = scoring(lambda step, number: gains[number] * (step > 1), 10**6)
    stored = Candidate(Weights(0, 1, None), 0, has_improved=had_improved)
    config = resolved_config()
    evaluation, record = evaluation_of(config, run, Selector(config, stored), step=100_000)
    for step in (101_000, 200_000):
        evaluation.advance(Weights(0, step, None), 0, [], is_last=False)
    assert record.evaluated[0].has_improved == had_improved
