"""What a run chooses for a game, and what it then learns."""

import dataclasses
import json
import re
import shutil

import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

import keras_a3c
from keras_a3c import Config
from keras_a3c.cli.main import main
from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.envs.checks.probe import ProbeBudget, ProbeResult
from keras_a3c.envs.policies import Opposition
from keras_a3c.errors import ConfigError
from keras_a3c.evaluation.episodes import play_episodes
from keras_a3c.experiments.study_folder import Definition
from keras_a3c.experiments.tuning import _plan_baseline
from keras_a3c.extensions.self_play.seat_watch import SeatWatch
from keras_a3c.policies.scripted import RulePolicy
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.planning.plan import make_plan
from tests.games import TIC_TAC_TOE, perfect_nim
from tests.lab import Lab

NIM = "tests.games:Nim"


def earlier_steps(checkpoint):
    return sorted({int(name.split("/")[1]) for name in checkpoint.extension_arrays})


@pytest.mark.parametrize(
    ("env_id", "kwargs", "opponent", "greedy"),
    [
        (TIC_TAC_TOE, {}, "random", True),
        (NIM, {}, "random", True),
        (NIM, {"together": True}, None, None),
        ("tests.games:Guess", {}, "random", False),
        ("tests.games:Guess", {"dealt": True}, "random", False),
        ("tests.games:Pennies", {}, "random", False),
        ("tests.games:Pennies", {"bonus": 3}, "random", False),
        ("tests.games:Pennies", {"wins_only": True}, "random", False),
        ("tests.games:Marathon", {}, "random", True),
        ("tests.games:Marathon", {"length": 30, "is_secret": True}, "random", False),
        ("tests.batched_envs:Shifts", {}, None, None),
    ],
)
def test_rivals_get_an_opponent_and_sample_if_anything_is_hidden(env_id, kwargs, opponent, greedy):
    config = make_plan(Config(env_id=env_id, env_kwargs=kwargs), None, None).config
    assert (config.opponent, config.greedy) == (opponent, greedy)
    assert config.action_mask == (env_id == NIM)
    assert (config.lstm_units == 0) == (env_id == TIC_TAC_TOE)


@pytest.mark.parametrize("file", ["policy.onnx", pytest.param("a.tflite", marks=pytest.mark.slow)])
def test_a_large_board_gets_convolutions_that_keep_its_cells_and_exports(monkeypatch, file):
    monkeypatch.setattr("keras_a3c.serving.files.agreement._STEPS", 10)
    lab = Lab(
        "pettingzoo.classic.connect_four.connect_four:env",
        budget=ProbeBudget(300, 60, 0),
        envs_per_runner=2,
    )
    assert (lab.config.torso, lab.config.images) == ("board", ("observation_observation",))
    assert lab.network.torso.layer.hidden[0].kernel.shape[0] == 6 * 7 * 32
    assert keras_a3c.export(lab.scramble().save("run"), file).exists()


def test_a_studys_trials_get_what_random_play_showed_of_the_game():
    flags, _ = _plan_baseline(Definition({"env_id": "tests.games:Pennies"}, None, 1, {}), False)
    assert make_plan(Config(**flags), None, None, None).config.opponent == "random"


def test_what_the_user_chose_for_a_game_is_kept():
    asked = Config(env_id=TIC_TAC_TOE, greedy=False, lstm_units=8)
    config = make_plan(asked, None, None).config
    assert (config.greedy, config.lstm_units) == (False, 8)
    asked = Config(env_id="tests.games:Pennies", opponent="none")
    assert make_plan(asked, None, None).config.opponent is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"algorithm": "sac"}, "opponents that have since changed"),
        ({"imitate": "tests.games:take_one"}, "pass that as --opponent"),
        ({"constraints": {"time": 1}}, "--constraints needs --opponent=none"),
        ({"env_id": "CartPole-v1", "opponent": "random"}, "two seats or more"),
    ],
)
def test_what_cannot_work_in_a_game_is_refused_with_the_reason(settings, message):
    with pytest.raises(ConfigError, match=message):
        make_plan(Config(**{"env_id": NIM} | settings), None, None, None)


@pytest.mark.parametrize(
    ("outcomes", "has_opponent", "advice"),
    [
        ([(1, -1), (-1, 1)], False, "=random"),
        ([(1, 0), (0, 1)], False, "=random"),
        ([(1, 1), (0, 0)], True, "=none"),
        ([(1, -1), (-1, 1)], True, ""),
        ([(1, 0), (2, 1)], False, ""),
        ([(0, 0), (0, 0)], True, ""),
    ],
)
def test_training_warns_once_if_random_play_misjudged_the_seats(outcomes, has_opponent, advice):
    watch = SeatWatch(ProbeResult(), has_opponent=has_opponent)
    games = [Episode(0, sum(each) / 2, 1, False, {}, returns=each) for each in outcomes]
    warnings = list(filter(None, (watch.warning(games * 5) for _ in range(20))))
    assert [f"--opponent{advice}" in each for each in warnings] == [True] * bool(advice)


@pytest.mark.parametrize(
    ("kwargs", "warning"),
    [
        ({"length": 10**6}, "Too few games ended in .* random moves to tell whether the game has"),
        ({"length": 4, "truncates": True}, "games were truncated with no winner, after at most 4"),
        ({"length": 4}, "^$"),
    ],
)
def test_games_that_random_play_does_not_finish_are_pointed_out(kwargs, warning, capsys):
    make_plan(Config(env_id="tests.games:Marathon", env_kwargs=kwargs), None, None)
    assert re.search(warning, capsys.readouterr().err)


@pytest.mark.slow
def test_a_game_whose_folder_is_deleted_keeps_its_earlier_policies():
    def delete(stats):
        if stats.get("evaluation_step", 0) > 4000:
            shutil.rmtree("run", ignore_errors=True)

    settings = {"lstm_units": 0, "num_runners": 1, "eval_interval": 2000, "stats_interval": 500}
    with pytest.raises(keras_a3c.TrainingError):
        keras_a3c.train(Config(env_id=NIM, run_dir="run", **settings), [delete])
    assert len(earlier_steps(RunFolder("run-rescued").latest(print))) > 1


@pytest.mark.parametrize(("seed", "bonus"), [(0, 1), (1, -3), (2, 0.25)])
def test_a_constant_for_both_seats_changes_no_setting_that_a_run_chooses(seed, bonus):
    asked = Config(env_id="tests.games:Pennies", seed=seed, synchronous=True)
    plain, paid = (
        make_plan(dataclasses.replace(asked, env_kwargs=kwargs), None, None).config
        for kwargs in ({}, {"bonus": bonus})
    )
    assert dataclasses.replace(paid, env_kwargs={}) == plain


def test_check_describes_a_game(capsys):
    assert main(["check", NIM, "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["takes_turns"], report["opponent"], report["mask_used"]) == (
        True,
        "random",
        True,
    )
    assert (report["reward_range"], report["seed_repeats"], report["warnings"]) == (
        [-1, 1],
        True,
        [],
    )


@pytest.mark.parametrize("algorithm", ["ppo", "a2c", "a3c", "impala"])
def test_self_play_finds_the_winning_strategy_at_nim(algorithm):
    settings = {"lstm_units": 0, "hidden_units": (32,), "envs_per_runner": 16, "entropy_coef": 0.1}
    lab = Lab(
        NIM, algorithm=algorithm, num_timesteps=25_000, learning_rate=0.01, **settings
    ).train()
    perfect = Opposition(RulePolicy("perfect", perfect_nim, lab.plan.env_spaces), [0] * 4)
    games = play_episodes(lab.policy(greedy=True), lab.batch(2), range(4), opposition=perfect)
    assert [game.score for game in games] == [1] * 4


@pytest.mark.slow
def test_a_game_is_rated_resumed_and_ended_by_matches(monkeypatch):
    monkeypatch.setattr("keras_a3c.algorithms.on_policy.ppo.PPO.default_budget", lambda *_: 60_000)
    config = Config(env_id=NIM, run_dir="run", lstm_units=0, num_runners=1, eval_interval=10_000)
    keras_a3c.train(config, [lambda stats: stats.get("evaluation_step", 0) > 20_000])
    stored = RunFolder("run").latest(print)
    assert [step for step, _ in stored.extensions["self_play"]["members"]] == earlier_steps(stored)
    assert earlier_steps(stored) != [0]
    run = keras_a3c.train(Config(run_dir="run"))
    assert run.reason == "evenly_matched"
    assert "Against random play, in seat 1 it won" in run.verdict and "Elo" in run.verdict
    assert "raining scores" not in run.verdict
    events = EventAccumulator("run/tensorboard").Reload()
    assert {"evaluation/rating", "evaluation_seat_2/losses"} <= set(events.Tags()["tensors"])
    assert keras_a3c.evaluate(run.export_dir, opponent=perfect_nim).scores[::2] == [1] * 5
    assert keras_a3c.load(run.export_dir).greedy
