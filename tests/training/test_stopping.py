"""Early stopping, and the progress that schedules follow."""

import dataclasses
import json
import types

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import keras_a3c
from benchmarks.selection import resolved_config
from benchmarks.stopping import BUDGET, TOLERATED_LOSS, simulate_kinds, stop_on
from keras_a3c import Config
from keras_a3c.storage.migrations import upgraded_description
from keras_a3c.training.progress import Progress
from keras_a3c.training.stopping import EarlyStopping

NOISE = {"noise": 0.1, "swing": 0.0, "length": 100}


def learned_at(steps):
    return lambda step: min(1.0, step / steps)


@pytest.mark.parametrize(
    ("curve", "reason", "fewest", "most"),
    [
        (learned_at(10_000), "plateau", 0.2 * BUDGET, 0.4 * BUDGET),
        (learned_at(300_000), "plateau", 480_000, 1_000_000),
        (lambda _: 0.0, "no_progress", 2 * BUDGET, 2.8 * BUDGET),
        (lambda step: float(step > 400_000), "plateau", 800_000, 1_400_000),
        (np.log1p, "upper_bound", 16 * BUDGET, 17 * BUDGET),
    ],
    ids=["quick", "slow", "flat", "late", "ever rising"],
)
def test_a_run_ends_once_its_evaluations_have_stopped_improving(curve, reason, fewest, most):
    ends = [stop_on(curve, seed, **NOISE) for seed in range(5)]
    assert sum(x.reason == reason and fewest <= x.annealing_from <= most for x in ends) >= 4


@given(st.integers(0, 99), st.sampled_from([-1000, -1, 5]), st.sampled_from([1 / 64, 1024]))
def test_the_sign_the_offset_and_the_unit_of_the_score_do_not_matter(seed, offset, unit):
    curve, noise = learned_at(50_000), NOISE | {"length": 1000}
    moved = stop_on(lambda x: unit * (curve(x) + offset), seed, **noise | {"noise": 0.1 * unit})
    plain = stop_on(curve, seed, **noise)
    assert dataclasses.replace(moved, first_score=plain.first_score) == plain


def test_most_simulated_curves_are_followed_to_their_end():
    runs = [run for kind in simulate_kinds(range(36)).values() for run in kind]
    assert sum(run.loss > TOLERATED_LOSS for run in runs) <= 4
    assert np.median([run.delay for run in runs]) < 6


@pytest.mark.parametrize(("is_patient", "ends"), [(False, True), (True, False)])
def test_a_patient_run_gets_a_whole_budget(is_patient, ends):
    stopping = EarlyStopping(improved_at=1000, evaluated_at=BUDGET // 2, has_large_gain=True)
    assert stopping.decide(BUDGET // 2, BUDGET // 5, BUDGET, is_patient=is_patient) == ends


@pytest.mark.parametrize(("scores", "end"), [([22, 24], 100_000), ([3, 43], 1_000_000)])
def test_a_pause_after_a_gain_that_is_small_beside_the_luck_of_episodes_is_waited_out(scores, end):
    stopping = EarlyStopping()
    for step in range(0, 2_000_000, 25_000):
        stopping.add_evaluation(step, scores if step else [0, 0], has_improved=step == 25_000)
        stopping.decide(step, BUDGET // 5, BUDGET, is_patient=False)
    assert (stopping.reason, stopping.annealing_from) == ("plateau", end)


@pytest.mark.parametrize(
    ("episodes", "training", "is_large"),
    [(4, [0, 900, 900], False), (4, [850, 900], True), (4, [], True), (10, [0, 900, 900], True)],
)
def test_a_few_lucky_episodes_do_not_hide_that_training_episodes_still_fail(
    episodes, training, is_large
):
    stopping = EarlyStopping(first_score=0)
    stopping.add_evaluation(1000, [890, 910] * (episodes // 2), training, has_improved=True)
    assert stopping.has_large_gain == is_large


def test_schedules_fall_all_along_and_reach_0_a_fifth_after_the_run_has_decided_to_end():
    stopping, remaining = EarlyStopping(1, evaluated_at=100_000, has_large_gain=True), []
    for step in range(0, 130_000, 1000):
        stopping = EarlyStopping(**json.loads(json.dumps(stopping.to_json())))  # as in a resume
        if step >= 100_000:
            stopping.decide(step, BUDGET // 5, BUDGET, is_patient=False)
        progress = Progress(resolved_config(), BUDGET, stopping, step)
        remaining.append(round(progress.remaining(), 9))
    assert remaining[0] == 1 and all(np.diff(remaining[:121]) < 0) and remaining[120] == 0
    assert progress.reason_to_end() == "plateau"


def test_a_run_of_format_3_that_had_ended_by_itself_is_still_over():
    course = {"ending": "plateau", "cooling_from": 100_000}
    stored = upgraded_description({"settings": {}, "step": 120_832, "course": course})
    progress = Progress(resolved_config(), BUDGET, EarlyStopping(**stored["stopping"]), 120_832)
    assert progress.reason_to_end() == "plateau"


@pytest.mark.parametrize(("episode_seconds", "trained"), [(0, 90), (1, 80), (1e4, 50)])
def test_a_time_limit_that_stands_alone_leaves_time_for_the_test(
    episode_seconds, trained, monkeypatch
):
    clock = types.SimpleNamespace(monotonic=lambda: 0.0)
    monkeypatch.setattr("keras_a3c.training.progress.time", clock)
    alone, with_length = (
        Progress(resolved_config(num_timesteps=steps), BUDGET, EarlyStopping())
        for steps in (None, 9)
    )
    for progress in (alone, with_length):
        progress.start_clock(deadline=100)
        progress.reserve_time(episode_seconds)
    clock.monotonic = lambda: trained / 4
    assert (alone.remaining(), with_length.remaining()) == (pytest.approx(0.75), 1)
    clock.monotonic = lambda: trained + 0.01
    assert (alone.reason_to_end(), with_length.reason_to_end()) == ("max_seconds", None)


@pytest.mark.slow
def test_a_run_ends_by_itself_says_why_and_can_be_extended(monkeypatch, capsys):
    monkeypatch.setattr("keras_a3c.algorithms.on_policy.ppo.PPO.default_budget", lambda _: 100_000)
    config = Config(env_id="tests.sensor_envs:Quiz", run_dir="run", lstm_units=0, num_runners=1)
    run = keras_a3c.train(config)
    assert run.reason == "plateau" and run.steps < 500_000
    assert "stopped improving" in run.verdict and "still improving" not in run.verdict
    assert keras_a3c.train(Config(run_dir="run")) == run
    assert "already finished" in capsys.readouterr().err
    longer = keras_a3c.train(Config(run_dir="run", num_timesteps=run.steps + 3000))
    assert longer.reason == "num_timesteps" and longer.steps >= run.steps + 3000


@pytest.mark.slow
def test_schedules_follow_a_time_limit_that_stands_alone(monkeypatch):
    monkeypatch.setattr(Progress, "_share_of_time", lambda self: self.step / 40_000)
    rates = []
    config = Config(env_id="CartPole-v1", lstm_units=0, max_seconds=1e6, stats_interval=1)
    run = keras_a3c.train(config, [lambda stats: rates.append(stats.get("learning_rate"))])
    rates = list(filter(None, rates))
    assert run.reason == "max_seconds" and rates[-1] < 0.2 * rates[0]
