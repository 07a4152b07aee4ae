"""Which policy a whole run exports, and what it says of it."""

import dataclasses

import pytest

import keras_a3c
from keras_a3c import Config
from keras_a3c.storage.tables import read_rows
from keras_a3c.training.planning.plan import make_plan
from tests.scored_envs import PRICES
from tests.tasks import Counter

SMALL = {"num_runners": 1, "lstm_units": 0, "synchronous": True, "run_dir": "run"}


def config_of(task, **settings):
    return Config(env_id=f"tests.scored_envs:{task}", **SMALL | settings)


@pytest.mark.parametrize(("wage", "is_warned"), [(0, True), (0.2, False)])
def test_a_reward_under_which_a_crash_scores_more_is_pointed_out(wage, is_warned, capsys):
    make_plan(config_of("Ferry", env_kwargs={"wage": wage}), None, None)
    assert ("crashing at once may score more" in capsys.readouterr().err) == is_warned


@pytest.mark.slow
def test_a_policy_that_survives_is_exported_although_an_early_crash_scores_more():
    settings = {"num_timesteps": 12_000, "eval_interval": 1000, "learning_rate": 1e-4}
    run = keras_a3c.train(config_of("Ferry", gamma=0.9, **settings))
    [first], *_ = read_rows(run.run_dir / "evaluations.csv", ["mean"])
    assert first > -30 and run.best_score == pytest.approx(-50, abs=1)
    assert "but only because it crashes sooner" in run.verdict and "Episodes lasted" in run.verdict


@pytest.mark.slow
@pytest.mark.parametrize(("settings", "is_greedy"), [({}, False), ({"greedy": True}, True)])
def test_sampling_is_exported_where_it_is_clearly_better_unless_greedy_was_asked(
    settings, is_greedy
):
    run = keras_a3c.train(config_of("Drawers", num_timesteps=4000, **settings))
    assert keras_a3c.load(run.export_dir).greedy == keras_a3c.load("run").greedy == is_greedy
    assert (keras_a3c.evaluate(run.export_dir, episodes=50).mean < -15) == is_greedy
    assert ("The export samples its actions" in run.verdict) != is_greedy


@pytest.mark.slow
def test_a_test_counts_each_recorded_day_once_and_the_baseline_plays_the_same_days():
    run = keras_a3c.train(config_of("Tape", num_timesteps=3000, baseline="random", stop_at_score=1))
    assert (run.score_episodes, run.best_score) == (10, pytest.approx(sum(PRICES) / 10))
    assert "repeats after 10 episodes" in run.verdict and "level in 100%" in run.verdict


@pytest.mark.slow
def test_a_finished_run_notices_another_environment_and_a_new_baseline(capsys):
    config = Config(num_timesteps=1500, **SMALL)
    first = keras_a3c.train(config, env_fn=lambda: Counter())
    assert keras_a3c.train(config, env_fn=lambda: Counter()) == first
    assert "differs" not in capsys.readouterr().err
    assert keras_a3c.train(config, env_fn=lambda: Counter(reward=2)).best_score == 6
    assert "differs from when this run last trained" in capsys.readouterr().err
    compared = dataclasses.replace(config, baseline="random")
    verdict = keras_a3c.train(compared, env_fn=lambda: Counter(reward=2)).verdict
    assert "does not beat random play, which scores 6.00" in verdict
    assert "differs" not in capsys.readouterr().err
