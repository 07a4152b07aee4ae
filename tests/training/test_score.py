"""The score with which a whole run ends."""

import dataclasses
import os
import signal
from pathlib import Path

import pytest

import keras_a3c
from keras_a3c import Config
from keras_a3c.experiments.comparison import compare
from keras_a3c.storage.checkpoint import Score
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.storage.tables import read_rows
from keras_a3c.training.selection.best import BestPolicy
from tests.lab import Lab
from tests.processes import status

pytestmark = pytest.mark.slow
SMALL = {"num_runners": 1, "lstm_units": 0, "algorithm": "a2c", "run_dir": "run"}


def test_every_report_of_a_noisy_run_has_the_same_score_which_evaluate_bears_out():
    config = Config(env_id="Blackjack-v1", seed=1, num_timesteps=8000, synchronous=True, **SMALL)
    run = keras_a3c.train(config)
    ended, (low, high) = status("run"), run.score_interval
    assert (ended["best_score"], ended["score_interval"]) == (run.best_score, [low, high])
    assert ended["score_episodes"] == run.score_episodes >= 400
    assert compare([Path("run")])[0].score == run.best_score
    assert run.verdict.startswith(f"Score: {run.best_score:.3g} (95% interval {low:.3g} to ")
    fresh = keras_a3c.evaluate(run.export_dir, episodes=3000)
    assert low < fresh.interval[1] and fresh.interval[0] < high and high - low < 0.2
    assert keras_a3c.train(config) == run  # it has finished, and keeps its score


def test_a_curriculum_is_judged_on_the_real_task_and_survives_a_resume(capsys):
    def interrupt(stats):
        if stats["step"] >= 4000:
            os.kill(os.getpid(), signal.SIGINT)

    settings = {"env_id": "tests.scored_envs:Lessons", "stop_at_score": 0, "stats_interval": 100}
    run = keras_a3c.train(Config(**settings, num_timesteps=3000, synchronous=True, **SMALL))
    assert (run.reason, run.best_score, run.score_interval) == ("num_timesteps", -1, None)
    assert "They follow set_training_step, and the test does not." in run.verdict
    with pytest.raises(KeyboardInterrupt):
        keras_a3c.train(Config(run_dir="run", num_timesteps=10**6), [interrupt])
    # An episode pays the step that its runner last told it of, which is at most two batches back.
    lags = [step - told for step, told in read_rows(Path("run/episodes.csv"), ["step", "score"])]
    assert len(lags) > 4000 and set(lags) == {128, 256}

    ended = status("run")
    assert ended["best_score"] is ended["score_interval"] is ended["score_episodes"] is None
    with pytest.raises(keras_a3c.ConfigError, match="None of these runs has a score"):
        compare([Path("run")])
    assert (
        "run has no score, and is left out. It was interrupted before its test"
        in capsys.readouterr().err
    )


def test_a_resumed_run_plays_its_best_policy_again_under_todays_settings():
    config = Config(env_id="tests.tasks:Endless", num_timesteps=256, max_episode_length=9, **SMALL)
    assert keras_a3c.train(config).best_score == 9
    retested = keras_a3c.train(Config(run_dir="run", max_episode_length=7))
    assert retested.best_score == 7 and "training" not in retested.verdict.lower()
    run = keras_a3c.train(Config(run_dir="run", num_timesteps=512, max_episode_length=4))
    assert (run.best_score, RunFolder("run").best().info.step) == (4, 512)


def test_the_score_of_an_environment_that_has_changed_is_erased_for_good():
    lab = Lab("CartPole-v1", lstm_units=0)
    folder, tested = RunFolder(lab.save("run")), {"score": Score(7.0), "confirmed": 7.0}
    config = lab.config.with_greedy_decided()
    with folder.claimed():
        BestPolicy(folder, config).replace(dataclasses.replace(lab.checkpoint(), **tested))
        assert BestPolicy(folder, config).score.mean == 7
        BestPolicy(folder, config, env_has_changed=True).erase_outdated_test()
    assert (folder.best().score, folder.best().confirmed) == (None, None)
