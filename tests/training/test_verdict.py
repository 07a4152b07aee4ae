"""Each sentence of the verdict, on scores whose truth is known."""

import dataclasses
import functools

import numpy as np
import pytest

from keras_a3c import Config
from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.envs.checks.probe import BEFORE_TRAINING
from keras_a3c.evaluation.episodes import play_episodes
from keras_a3c.evaluation.scores import as_score, collect
from keras_a3c.training.planning.plan import make_plan
from keras_a3c.training.selection import best
from keras_a3c.training.stopping import EarlyStopping
from keras_a3c.training.verdict import verdict
from tests.lab import Lab


@functools.cache
def plan_of(env_id):
    return make_plan(Config(env_id=env_id), None, None)


def episodes_with(scores):
    return [Episode(0, float(score), 1, False, {}) for score in scores]


def verdict_on(training, test, random_play, env_id="CartPole-v1", **stopping):
    plan = dataclasses.replace(plan_of(env_id), random_episodes=episodes_with(random_play))
    tested = best.Tested(collect(episodes := episodes_with(test)), episodes)
    return verdict(plan, list(training), EarlyStopping(**stopping), as_score(tested.result), tested)


def around(mean, deviation, count, seed=0):
    """Scores with exactly this mean."""
    noise = np.random.default_rng(seed).normal(0, deviation, count)
    return mean + noise - noise.mean()


@pytest.mark.parametrize(
    ("stopping", "sentence"),
    [
        ({"improved_at": 900, "evaluated_at": 1000}, "still improving: its last clear gain came"),
        ({"improved_at": 200, "evaluated_at": 1000}, "The last clear gain came at step 200."),
        ({"improved_at": 900, "evaluated_at": 1000, "reason": "plateau"}, "The last clear gain"),
    ],
)
def test_the_curve_is_judged_as_early_stopping_judges_it(stopping, sentence):
    assert sentence in verdict_on([1, 2], [1, 2], [], **stopping)


def test_falling_training_scores_and_a_late_resume_are_not_held_against_a_run():
    for training in (np.linspace(60.05, 60, 600), []):
        text = verdict_on(training, [60, 60], around(20, 5, 10))
        assert "worse" not in text and "raining" not in text and "clearly ahead" in text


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


def test_a_test_that_met_a_curriculums_first_lesson_is_pointed_out():
    training = np.concatenate([around(6, 2, 300), around(1.3, 1, 700)])
    text = verdict_on(training, [10] * 20, around(1.25, 1, 200))
    assert "The last training episodes scored 1." in text and "far below the test" in text


def verdict_of(env_id, **settings):
    settings = {"lstm_units": 0, "num_timesteps": 25_000} | settings
    lab = Lab(env_id, budget=BEFORE_TRAINING._replace(seconds=60), **settings).train()
    episodes = list(play_episodes(lab.policy(), lab.batch(10), range(100)))
    tested = best.Tested(collect(episodes), episodes)
    return verdict(lab.plan, lab.scores, EarlyStopping(), as_score(tested.result), tested)


@pytest.mark.slow
def test_a_policy_that_was_asked_to_be_greedy_and_goes_round_in_circles_is_pointed_out():
    score, against, *_, gap = verdict_of("tests.user_envs:ShortCorridor", greedy=True).splitlines()
    assert score == "Score: 0.00 in each of 100 test episodes." and "clearly behind" in against
    assert gap.endswith("They sample their actions, and --greedy made the export greedy.")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env_id", "settings", "against"),
    [
        ("tests.tasks:Recall", {"lstm_units": 16, "entropy_coef": 0}, "clearly ahead"),
        ("tests.user_envs:Noise", {}, "no more than the noise"),
    ],
)
def test_real_learning_gets_its_score_and_no_advice(env_id, settings, against):
    text = verdict_of(env_id, **settings)
    assert "100 test episodes" in text and against in text
    assert "keras-a3c" not in text and "--" not in text and "set_training_step" not in text


@pytest.mark.parametrize(
    ("env_id", "is_named"), [("CartPole-v1", False), ("PongDeterministic-v4", True)]
)
def test_a_run_that_found_nothing_without_the_bonus_is_pointed_to_it(env_id, is_named):
    said = verdict_on([0] * 50, [0] * 5, [0] * 5, env_id, reason="no_progress")
    assert ("--exploration_bonus" in said) == is_named


def test_a_run_that_learned_nothing_from_varied_scores_is_pointed_to_memory():
    varied, ended = around(0, 1, 50), {"reason": "no_progress"}
    assert "--preset=memory" in verdict_on(varied, varied, varied, **ended)
    assert "--preset" not in verdict_on([0] * 50, varied, varied, **ended)
    assert "--preset" not in verdict_on(varied, varied, varied, reason="plateau", improved_at=9)


@pytest.mark.parametrize(("length", "is_named"), [(1000, True), (500, False)])
def test_a_plateau_in_episodes_far_longer_than_the_horizon_names_gamma(length, is_named):
    episodes = [each._replace(length=length) for each in episodes_with(around(40, 1, 20))]
    tested, stopping = best.Tested(collect(episodes), episodes), EarlyStopping(9, reason="plateau")
    said = verdict(plan_of("CartPole-v1"), [], stopping, as_score(tested.result), tested)
    assert ("try --gamma=0.995." in said) == is_named
