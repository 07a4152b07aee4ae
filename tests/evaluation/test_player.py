"""Scores that are easy to get wrong: recorded data, very long episodes, vector environments."""

import json

import numpy as np
import pytest

import keras_a3c
from keras_a3c import Config
from keras_a3c.cli.main import main
from keras_a3c.envs.batches.interface import BatchSpec
from keras_a3c.envs.batches.kinds import open_batch
from keras_a3c.envs.checks.probe import ProbeBudget
from keras_a3c.envs.factory import find_env
from keras_a3c.evaluation.player import EpisodePlayer
from keras_a3c.evaluation.scores import collect
from keras_a3c.training.planning.plan import make_plan
from tests.lab import Lab
from tests.scored_envs import PRICES, Lottery


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    """An untrained policy for `Counter`, whose spaces all the environments here share."""
    folder = tmp_path_factory.mktemp("counter")
    lab = Lab("tests.tasks:Counter", lstm_units=0, envs_per_runner=4)
    return str(keras_a3c.export(lab.save(folder / "run"), folder / "export"))


@pytest.fixture
def evaluate(export):
    """Evaluates that policy in one of the environments of `tests.scored_envs`."""

    def evaluate_in(name, **arguments):
        return keras_a3c.evaluate(export, env_id=f"tests.scored_envs:{name}", **arguments)

    return evaluate_in


@pytest.mark.parametrize("name", ["Days", "Tape", "days"])
def test_evaluate_gives_the_mean_over_recorded_days(name, evaluate):
    assert evaluate(name).scores == pytest.approx(PRICES)


@pytest.mark.parametrize(
    ("name", "repeats"), [("Days", False), ("Timestamps", False), ("Drifting", True)]
)
def test_recorded_data_is_told_from_the_drift_of_a_physics_engine(name, repeats):
    plan = make_plan(Config(env_id=f"tests.scored_envs:{name}"), None, None, ProbeBudget(50, 60, 0))
    assert plan.probed.seed_repeats is repeats


def test_long_recorded_days_that_differ_only_at_their_end_are_each_played_once(
    evaluate, monkeypatch
):
    monkeypatch.setattr("keras_a3c.evaluation.episodes.STEP_CAP", 30)
    result = evaluate("Bills", env_kwargs={"length": 96}, episodes=4)
    assert result.scores == [100 * price for price in PRICES[:4]]


def test_identical_episodes_give_no_interval(export, capsys):
    assert keras_a3c.evaluate(export).interval is None
    assert main(["evaluate", export]) == 0
    assert "Mean score 3.00 in 10 episodes, which all scored the same." in capsys.readouterr().out


@pytest.mark.slow
def test_a_year_of_quarter_hours_is_played_to_its_end():
    def do_nothing(observations, states, generators):
        return {"action": np.zeros(len(states), int)}, states

    factory = find_env(Config(env_id="tests.scored_envs:Year", env_kwargs={"length": 35_040}))
    with open_batch(BatchSpec(factory)) as envs:
        result = collect(EpisodePlayer(envs, seed=0).play(do_nothing, [0]))
    assert (result.scores, result.lengths, result.cut) == ([100], [35_040], [False])


@pytest.mark.parametrize(("length", "played", "score"), [(50, 50, 100), (91, 30, 0)])
def test_all_episodes_get_the_longer_bound_only_if_one_ends_within_it(
    length, played, score, export, evaluate, monkeypatch, capsys
):
    monkeypatch.setattr("keras_a3c.evaluation.episodes.STEP_CAP", 30)
    monkeypatch.setattr("keras_a3c.evaluation.player.LONGEST_EPISODE", 90)
    result = evaluate("Year", env_kwargs={"length": length}, episodes=6)
    assert (result.lengths, result.scores) == ([played] * 6, [score] * 6)
    assert result.cut == [played < length] * 6 and len(set(result.seeds)) == 6
    flags = ["--env_id=tests.scored_envs:Year", f'--env_kwargs={{"length": {length}}}']
    assert main(["evaluate", export, *flags, "--episodes=6"]) == 0
    [line, *_] = capsys.readouterr().out.splitlines()
    assert ("6 of 6 had not ended after 30 steps" in line) == (played < length)


@pytest.mark.parametrize("name", ["Lottery", "lotteries"])
def test_each_episodes_seed_plays_it_again(name, export, capsys):
    assert main(["evaluate", export, f"--env_id=tests.scored_envs:{name}", "--json"]) == 0
    result, env = json.loads(capsys.readouterr().out), Lottery()
    assert result["scores"] == [env.reset(seed=seed) and env.reward for seed in result["seeds"]]


def test_copies_in_processes_that_draw_from_numpy_differ_and_repeat(evaluate):
    kwargs = {"in_processes": True, "uses_numpy": True}
    first, again = (evaluate("lotteries", env_kwargs=kwargs, episodes=8) for _ in range(2))
    assert first == again and len(set(first.scores)) == 8


def test_the_limit_of_copies_in_processes_is_the_one_that_they_were_given():
    config = Config(env_id="tests.scored_envs:short_cartpoles")
    assert make_plan(config, None, None, None).kind.episode_limit == 50


@pytest.mark.slow
@pytest.mark.parametrize("by_id", [True, False])
def test_a_vector_of_atari_games_scores_the_games_own_points(by_id):
    config = Config(env_id="tests.scored_envs:asteroids", env_kwargs={"by_id": by_id})
    plan = make_plan(config, None, None, ProbeBudget(500, 60, 0))
    assert plan.probed.highest_reward >= 20 and plan.config.clip_rewards  # 20 for a large rock


@pytest.mark.parametrize(
    ("name", "kwargs", "score"),
    [
        ("Lessons", {}, 600),
        ("tutored", {}, 900),
        ("lessons", {"in_processes": False}, 600),
        ("lessons", {"in_processes": True}, 600),
        ("team_lessons", {}, 600),
    ],
)
def test_every_curriculum_of_every_copy_is_told_the_step(name, kwargs, score):
    config = Config(env_id=f"tests.scored_envs:{name}", env_kwargs=kwargs)
    with open_batch(BatchSpec(make_plan(config, None, None, None).env_factory, 2)) as envs:
        envs.set_training_step(600)
        envs.start([1, 2], endless=False)
        scores = []
        while envs.playing.any():
            scores += [
                e.score for e in envs.step({"action": np.zeros_like(envs.first, int)}).episodes
            ]
    assert scores == [score] * 2
