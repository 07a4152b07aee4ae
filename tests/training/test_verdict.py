"""Each sentence of the verdict, on scores whose truth is known."""

import dataclasses
import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_a3c import Config
from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.envs.checks.probe import BEFORE_TRAINING
from keras_a3c.evaluation.episodes import play_episodes
from keras_a3c.evaluation.scores import as_score, collect
from keras_a3c.training.planning.plan import make_plan
from keras_a3c.training.selection import best
from keras_a3c.training.trend import TrainingCurves, TrainingScores
from keras_a3c.training.verdict import verdict
from tests.lab import Lab

STEPS = 100_000


@functools.cache
def plan_of(env_id):
    return make_plan(Config(env_id=env_id), None, None)


def curves_of(scores, lengths=None, first_step=0):
    curves = TrainingCurves(first_step)
    curves.add(first_step + 1, [])
    for number, episode in enumerate(episodes_with(scores, lengths), start=1):
        curves.add(first_step + number * STEPS // len(scores), [episode])
    return curves


def history(scores):
    return curves_of(scores).scores


def episodes_with(scores, lengths=None):
    lengths = [1] * len(scores) if lengths is None else lengths
    return [Episode(0, float(x), int(n), False, {}) for x, n in zip(scores, lengths, strict=True)]


def verdict_on(training, test, random_play, env_id="CartPole-v1", **curves):
    plan = dataclasses.replace(plan_of(env_id), random_episodes=episodes_with(random_play))
    tested = best.Tested(collect(episodes := episodes_with(test)), episodes)
    return verdict(plan, curves_of(training, **curves), as_score(tested.result), tested)


def around(mean, deviation, count, seed=0):
    """Scores with exactly this mean."""
    noise = np.random.default_rng(seed).normal(0, deviation, count)
    return mean + noise - noise.mean()


def by_fifth(means, deviation, count, seed):
    return np.concatenate([around(m, deviation, count, [seed, n]) for n, m in enumerate(means)])


@pytest.mark.parametrize("seed", range(5))
def test_a_sure_gain_counts_however_far_below_random_play_is(seed):
    # The last two fifths are 8 standard errors apart.
    training = by_fifth([-20_000, -4500, -2900, -2441, -2138], 600, 500, seed)
    text = verdict_on(training, around(-1000, 50, 100), around(-52_000, 9000, 10))
    assert "still improving" in text and "clearly ahead of random play" in text


@pytest.mark.parametrize("seed", range(5))
def test_a_steady_rise_counts_though_no_fifth_clearly_beats_the_one_before(seed):
    training = by_fifth([7.9, 8.9, 10.6, 12.2, 14.1], 4, 30, seed)
    text = verdict_on(training, around(15, 4, 5), around(5, 3, 3))
    assert " improving" in text and "ahead of random play (5.00" in text


def test_the_exported_policy_is_what_is_set_against_random_play():
    training = [-200] * 480 + [-190, -200] * 10
    text = verdict_on(training, around(-120, 15, 100), [-200] * 10, "MountainCar-v0")
    assert "That is clearly ahead of random play (-200.00 over 10 episodes)." in text
    assert "Only 10 of the last 500 training episodes scored anything but -200." in text
    assert "far below the test" in text and "set_training_step" not in text


def test_rare_rewards_are_called_rare_and_prove_nothing_against_three_random_episodes():
    scores = [0.9 * (n % 48 == 0) for n in range(240)]
    text = verdict_on(scores, scores, [0] * 3)
    assert "Rewards were rare: only 5 of the last 240 training episodes" in text
    assert "only a rough guide" in text and "observation" not in text


def test_a_task_that_is_solved_at_a_penalty_of_0_has_no_rare_rewards():
    text = verdict_on([*range(-30, 0), *[0] * 970], [0] * 9, around(-40, 5, 20))
    assert "Only 30 of the last 1,000" in text and "rare" not in text


def test_a_noisy_plateau_is_seldom_called_still_improving():
    random, curve = np.random.default_rng(0), np.minimum(np.linspace(0, 2, 800), 1)
    texts = [verdict_on(random.normal(curve, 2), [1, 2], []) for _ in range(60)]
    assert sum("still improving" in text for text in texts) <= 2


SHARES = np.linspace(0, 1, 600)


@pytest.mark.parametrize(
    ("curve", "noise", "direction", "at_least"),
    [
        (0 * SHARES, 1, 0, 0.95),
        (np.minimum(SHARES, 0.3) * 10, 1, 0, 0.85),
        (np.minimum(SHARES, 0.75) * 100, 0.1, 0, 0.95),  # it rose, and then lay flat
        (SHARES * 2, 1, 1, 0.8),
        (np.maximum(SHARES, 0.85) * 30, 1, 1, 0.95),  # a late take-off
        (np.minimum(SHARES * 10, 40 - SHARES * 40), 1, -1, 0.95),
    ],
)
def test_a_trend_is_measured_against_its_own_noise(curve, noise, direction, at_least):
    random = np.random.default_rng(0)
    trends = [history(random.normal(curve, noise)).trend() for _ in range(100)]
    found = [np.sign(trend.slope.value) * trend.is_clear for trend in trends]
    assert found.count(direction) >= 100 * at_least


def test_a_policy_that_swings_from_update_to_update_shows_no_trend():
    random = np.random.default_rng(0)
    runs = [np.repeat(random.normal(size=100), 30) + random.normal(size=3000) for _ in range(30)]
    assert sum(history(scores).trend().is_clear for scores in runs) <= 3


@pytest.mark.parametrize(
    ("scores", "sentence"),
    [([], "No training episode ended."), ([1, 2, 3], "Too few training episodes ended")],
)
def test_few_episodes_give_no_trend(scores, sentence):
    assert sentence in verdict_on(scores, [1, 2], [])


def test_a_late_resume_does_not_say_that_no_episode_ever_ended():
    text = verdict_on([], [1, 2], [], first_step=9000)
    assert "No training episode ended in the 1 steps since the run resumed." in text


def test_a_sure_but_tiny_change_is_no_trend():
    text = verdict_on(np.linspace(60.05, 60, 600), [60, 60], around(20, 5, 10))
    assert "no clear trend" in text and "worse" not in text


def test_scores_that_fall_only_because_episodes_last_longer_are_not_called_worse():
    lengths = np.linspace(10, 2000, 600)
    text = verdict_on(-50 - 0.05 * lengths, [-150, -151], [], lengths=lengths)
    assert "but only because episodes grew from" in text and "worse" not in text


def test_a_test_that_met_a_curriculums_first_lesson_is_pointed_out():
    training = np.concatenate([around(6, 2, 300), around(1.3, 1, 700)])
    text = verdict_on(training, [10] * 20, around(1.25, 1, 200))
    assert "The last training episodes scored 1." in text and "far below the test" in text


def verdict_of(env_id, **settings):
    settings = {"lstm_units": 0, "num_timesteps": 25_000} | settings
    lab = Lab(env_id, effort=BEFORE_TRAINING._replace(seconds=60), **settings).train()
    episodes = list(play_episodes(lab.policy(), lab.batch(10), range(100)))
    tested = best.Tested(collect(episodes), episodes)
    return verdict(lab.plan, lab.curves, as_score(tested.result), tested)


@pytest.mark.slow
def test_a_policy_that_was_asked_to_be_greedy_and_goes_round_in_circles_is_pointed_out():
    score, against, *_, gap = verdict_of("tests.user_envs:ShortCorridor", greedy=True).splitlines()
    assert score == "Score: 0.00 in each of 100 test episodes." and "clearly behind" in against
    assert gap.endswith("They sample their actions, and --greedy made the export greedy.")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env_id", "settings", "against", "trend"),
    [
        ("tests.tasks:Recall", {"lstm_units": 16, "entropy_coef": 0}, "clearly ahead", "no clear"),
        (
            "tests.tasks:Aim",
            {"num_timesteps": 12_000, "lr_schedule": "constant", "learning_rate": 2e-5},
            "clearly ahead",
            "improving",
        ),
        ("tests.user_envs:Noise", {}, "no more than the noise", "no clear trend"),
    ],
)
def test_real_learning_gets_its_score_and_its_trend_and_no_advice(env_id, settings, against, trend):
    text = verdict_of(env_id, **settings)
    assert "100 test episodes" in text and against in text and trend in text
    assert "keras-a3c" not in text and "--" not in text and "set_training_step" not in text


@given(st.integers(0, 10**6), st.integers(1, 3000), st.integers(300, 900))
def test_each_part_of_a_run_is_kept_in_bounded_memory(first_step, stride, reports):
    training = TrainingScores(first_step)
    for n in range(1, reports + 1):
        training.add(first_step + n * stride, [float(n)])
    trend = training.trend()
    assert (training.episodes, len(training._counts), len(training.frequencies)) == (
        reports,
        400,
        100,
    )
    assert trend.steps == round(reports * stride / 5)
    assert (trend.early, trend.late) == pytest.approx((0.85 * reports, 0.95 * reports), rel=0.02)
