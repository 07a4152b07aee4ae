"""When a run with no given length ends, and what its schedules follow."""

import json
import math
import types

import numpy as np
import pytest

import keras_a3c
from benchmarks.selection import resolved_config
from benchmarks.stopping import TOLERATED_LOSS, simulate_kinds
from keras_a3c import Config
from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.training.course import Course
from keras_a3c.training.time_budget import TimeBudget

USUAL, STRIDE = 500_000, 1000


def learned_at(step):
    return lambda now: min(1.0, now / step)


def follow(
    curve, *, speed=math.inf, truncated=lambda _: False, reward=None, noise=0.02, **settings
):
    """Returns the step at which a run ends, its reason, and what its schedules followed."""
    course, random = Course(resolved_config(**settings), USUAL), np.random.default_rng(0)
    step, remaining = 0, []
    while not course.reason():
        remaining.append(course.remaining())
        step += STRIDE
        scores = curve(step) + random.normal(0, noise, 5) if curve else []
        episodes = [Episode(0, score, 200, truncated(step), {}) for score in scores]
        course.add(step, step / speed, episodes, reward(step) if reward else 0.0)
    return step, course.reason(), remaining


def test_a_run_ends_soon_after_it_has_learned_and_its_schedules_fall_to_zero():
    step, reason, remaining = follow(learned_at(300_000))
    assert reason == "plateau" and 300_000 < step < 2 * 300_000
    assert remaining[0] == 1 and remaining[-1] < 0.02 and (np.diff(remaining) < 0).all()


@pytest.mark.parametrize(
    ("curve", "settings", "reason", "first", "last"),
    [
        (lambda _: 0.0, {}, "no_progress", USUAL, 1.6 * USUAL),
        (lambda _: 0.0, {"speed": 20}, "no_progress", 20 * 1800, 20 * 3600),
        (lambda _: 0.0, {"speed": 20, "synchronous": True}, "no_progress", USUAL, 1.6 * USUAL),
        (lambda step: float(step > 450_000), {}, "plateau", 700_000, 1_100_000),
        (lambda step: step / USUAL, {}, "upper_bound", 19 * USUAL, 20 * USUAL),
        (learned_at(10_000), {"stop_at_score": 2}, "plateau", USUAL, 1.4 * USUAL),
        (learned_at(10_000), {"num_timesteps": 900_000}, "num_timesteps", 900_000, 900_000),
        (None, {"reward": learned_at(600_000)}, "plateau", 600_000, 1_300_000),
        (None, {}, "no_progress", USUAL, 1.4 * USUAL),
    ],
    ids=[
        *("flat", "flat and slow", "synchronous", "late", "ever rising", "target not reached"),
        *("given length", "endless episodes", "endless and flat"),
    ],
)
def test_a_run_is_patient_where_it_has_to_be(curve, settings, reason, first, last):
    step, found, _ = follow(curve, **settings)
    assert found == reason and first <= step <= last


def test_a_small_gain_counts_after_a_huge_one():
    """As in stock control, where random play costs a hundred times what a good policy does."""
    step, _, _ = follow(lambda step: -1000.0 if step < 20_000 else -30 + min(20, step / 30_000))
    assert step > 600_000


@pytest.mark.parametrize("offset", [-2, 1000], ids=["avoids penalties", "stands still"])
def test_an_agent_that_only_runs_out_the_clock_is_given_time_to_do_better(offset):
    def curve(step):
        return learned_at(20_000)(step) + offset

    assert follow(curve, truncated=lambda step: step > 10_000)[0] > USUAL
    assert 300_000 < follow(curve, truncated=lambda _: True)[0] < USUAL  # nothing ends its episodes


@pytest.mark.parametrize(("one_in", "is_patient"), [(4, True), (10, False)])
def test_an_agent_that_fails_at_a_part_of_its_task_is_given_time_too(one_in, is_patient):
    step, _, _ = follow(
        lambda step: learned_at(20_000)(step) - 2,
        truncated=lambda step: step // STRIDE % one_in == 0,
    )
    assert (step > USUAL) == is_patient


@pytest.mark.parametrize(("top", "first", "last"), [(500, 0, 150_000), (-200, 300_000, USUAL)])
def test_only_a_reward_that_is_won_in_full_ends_a_run_at_once(top, first, last):
    step, reason, _ = follow(lambda step: top - 100.0 * (step < 20_000), noise=0)
    assert reason == "plateau" and first < step < last


def test_a_goal_that_is_always_reached_ends_a_run_although_its_rewards_differ_a_little():
    assert follow(learned_at(20_000), noise=0.005)[0] < 150_000
    assert follow(learned_at(20_000), noise=0.005, truncated=lambda _: True)[0] > 300_000
    assert follow(lambda step: 1000 + learned_at(20_000)(step), noise=0.05)[0] > 300_000


def test_a_run_goes_on_if_its_scores_rise_once_it_has_cooled():
    plain, _, remaining = follow(learned_at(20_000))
    cooled_at = STRIDE * np.argmin(np.diff(remaining))
    step, reason, _ = follow(lambda step: learned_at(20_000)(step) + 0.1 * (step > cooled_at))
    assert reason == "plateau" and plain < 1.3 * cooled_at < 1.7 * cooled_at < step
    # Less exploration nearly always raises the scores a little.
    assert follow(lambda step: learned_at(20_000)(step) + 0.03 * (step > cooled_at))[0] == plain


def test_a_given_length_has_a_linear_schedule():
    remaining = follow(learned_at(1), num_timesteps=4000)[2]
    assert remaining == [1, 0.75, 0.5, 0.25]


def test_a_run_that_is_resumed_again_and_again_keeps_its_course():
    end, _, remaining = follow(learned_at(100_000))
    course, random, resumed = Course(resolved_config(), USUAL), np.random.default_rng(0), []
    for step in range(STRIDE, end + 1, STRIDE):
        resumed.append(course.remaining())
        scores = learned_at(100_000)(step) + random.normal(0, 0.02, 5)
        course.add(step, 0, [Episode(0, score, 200, False, {}) for score in scores], 0.0)
        if step % 30_000:
            continue
        stored, course = json.dumps(course.to_json()), Course(resolved_config(), USUAL, step)
        course.restore(json.loads(stored))
    assert resumed == remaining and course.reason() == "plateau"


def test_few_simulated_runs_give_up_much_of_their_gain():
    runs = [run for kind in simulate_kinds(range(36)).values() for run in kind]
    assert sum(run.loss > TOLERATED_LOSS for run in runs) <= 2
    assert np.median([run.delay for run in runs]) < 3


@pytest.mark.parametrize(("episode_length", "trained"), [(None, 95), (100, 85), (1e6, 50)])
def test_a_time_budget_leaves_time_for_the_test(episode_length, trained, monkeypatch):
    clock = types.SimpleNamespace(monotonic=lambda: 0.0)
    monkeypatch.setattr("keras_a3c.training.time_budget.time", clock)
    budget = TimeBudget(deadline=100, step_seconds=0.01)
    clock.monotonic = lambda: trained / 4
    assert budget.remaining(episode_length) == pytest.approx(0.75)
    clock.monotonic = lambda: trained + 0.01
    assert budget.remaining(episode_length) == 0


@pytest.mark.slow
@pytest.mark.usefixtures("shared_fork_server")
def test_a_run_ends_by_itself_says_why_and_can_be_extended(monkeypatch, capsys):
    monkeypatch.setattr("keras_a3c.algorithms.on_policy.ppo.PPO.usual_steps", lambda _: 100_000)
    config = Config(env_id="tests.sensor_envs:Quiz", run_dir="run", lstm_units=0, num_runners=1)
    run = keras_a3c.train(config)
    assert run.reason == "plateau" and run.steps < 500_000
    assert "stopped improving" in run.verdict
    assert keras_a3c.train(Config(run_dir="run")) == run
    assert "already finished" in capsys.readouterr().err
    longer = keras_a3c.train(Config(run_dir="run", num_timesteps=run.steps + 3000))
    assert longer.reason == "num_timesteps" and longer.steps >= run.steps + 3000


@pytest.mark.slow
@pytest.mark.usefixtures("shared_fork_server")
def test_schedules_follow_a_time_limit_that_stands_alone(monkeypatch):
    shares = iter(np.linspace(1, 0, 40))
    monkeypatch.setattr(TimeBudget, "remaining", lambda *_: next(shares, 0.0))
    rates = []
    config = Config(env_id="CartPole-v1", lstm_units=0, max_seconds=1e6, stats_interval=1)
    run = keras_a3c.train(config, [lambda stats: rates.append(stats.get("learning_rate"))])
    rates = list(filter(None, rates))
    assert run.reason == "max_seconds" and rates[-1] < 0.2 * rates[0]
