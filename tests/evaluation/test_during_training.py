import contextlib
import time
from unittest import mock

import pytest

from benchmarks.selection import evaluation_of, resolved_config
from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.runtime.interface import HeartbeatCounter, Weights
from keras_a3c.seeds import Stream
from keras_a3c.training.selection.evaluators import Evaluators
from keras_a3c.training.selection.requests import EvaluationRequest, EvaluationResult
from keras_a3c.training.selection.selector import Selection
from keras_a3c.training.selection.worker import Evaluator
from tests.lab import Lab
from tests.scored_envs import PRICES


def scoring(score_of, seconds=5.0, length=10**6):
    """An evaluator whose every round takes `seconds`."""

    def run(weights):
        _, first, end, *_ = weights.task
        episodes = [
            Episode(n, score_of(weights.step), length, False, {}) for n in range(first, end)
        ]
        return EvaluationResult(episodes, 10**6, seconds)

    return run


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
    monkeypatch.setattr("keras_a3c.training.selection.schedule.available_cores", lambda: 2)
    monkeypatch.setattr(Selection, "score_to_beat", best)
    monkeypatch.setattr(time, "monotonic", lambda: 0)
    config = resolved_config(num_timesteps=10**9, stop_at_score=target)
    evaluation, record = evaluation_of(config, scoring(lambda _: evaluated))
    for second in range(1, 4001):
        monkeypatch.setattr(time, "monotonic", lambda second=second: second)
        evaluation.advance(Weights(0, second * 10_000, None), second, training, is_last=False)
    assert len(record.evaluated) * 5 / (2 * 4000) == pytest.approx(share, rel=0.1)


@pytest.mark.parametrize(
    ("settings", "episodes"),
    [({}, 4), ({"eval_interval": 10_000}, 10), ({"synchronous": True}, 10)],
)
def test_expensive_evaluations_are_short_unless_they_were_asked_for(
    settings, episodes, monkeypatch
):
    monkeypatch.setattr(time, "monotonic", lambda: 0)
    config = resolved_config(num_timesteps=100_000, **settings)
    evaluation, record = evaluation_of(config, scoring({10_000: 4, 20_000: 6, 30_000: 4}.get))
    for step in (10_000, 20_000, 30_000):
        monkeypatch.setattr(time, "monotonic", lambda step=step: step)
        for _ in range(3):
            evaluation.advance(Weights(0, step, None), 0, [], is_last=False)
    assert evaluation.finish()
    assert [len(each.episodes) for each in record.evaluated] == [episodes] * 3
    assert (record.best.weights.step, record.test.scores) == (20_000, [6] * 5)


def test_all_that_follows_training_takes_under_a_tenth_of_its_time(monkeypatch):
    clock = [0.0]

    def run(weights):
        """An episode takes 0.05 s. The last policy is a little worse, which takes long to show."""
        _, first, end, *_ = weights.task
        clock[0] += (seconds := 0.05 * (end - first))
        scores = {n: (n * weights.step % 7) - 0.1 * weights.step for n in range(first, end)}
        return EvaluationResult(
            [Episode(*pair, 1, False, {}) for pair in scores.items()], seconds, 0
        )

    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    evaluation, record = evaluation_of(resolved_config(num_timesteps=9, eval_interval=1), run)
    for step in range(1, 10):
        clock[0] = 10.0 * step
        evaluation.advance(Weights(0, step, None), 0, [], is_last=False)
    assert evaluation.finish() and len(record.test.scores) > 50
    assert 90 + 3 < clock[0] < 90 + 9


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
    alone, shared = (Stream.TEST, 2, 7), (Stream.TEST, 2, 7, 0, False, 2)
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
    pool.take_from_each.return_value = [EvaluationResult([], seconds, seconds, can_be_shared)]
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
