"""Code of the user's that hangs or exits is named, and loses no policy."""

import sys
import time

import pytest

import keras_a3c
from keras_a3c import Config, ConfigError
from keras_a3c.training.planning.plan import make_plan
from tests.tasks import Counter


class NeverStarts(Counter):
    def __init__(self):
        time.sleep(30)
        super().__init__()


class Exits(Counter):
    def step(self, action):
        sys.exit(3)


def hangs(observation):
    time.sleep(30)


def hangs_late(observation):
    if observation[0] > 250:
        time.sleep(3600)
    return 0


def plan(env_id, **settings):
    return make_plan(Config(env_id=env_id, runner_timeout=0.5, **settings), None, None)


def test_an_environment_that_never_starts_is_given_up_after_a_stated_time(monkeypatch):
    monkeypatch.setattr("keras_a3c.alarm._SECONDS_TO_START", 1)
    with pytest.raises(ConfigError, match=r"NeverStarts.* gave no answer in 1 s"):
        plan(f"{__name__}:NeverStarts")


def test_a_rule_that_hangs_at_once_is_named():
    with pytest.raises(ConfigError, match=r"The rule .*hangs gave no answer .*--runner_timeout"):
        plan("tests.tasks:Counter", baseline=hangs)


def test_an_exit_in_step_is_named():
    with pytest.raises(ConfigError, match=r"raised SystemExit\(3\)"):
        plan(f"{__name__}:Exits")


@pytest.mark.slow
def test_a_finished_policy_is_exported_although_its_baseline_hangs(capsys):
    settings = {"num_timesteps": 256, "num_runners": 1, "lstm_units": 0, "eval_episodes": 2}
    env = {"env_id": "tests.tasks:Counter", "env_kwargs": {"length": 300}}
    config = Config(baseline=hangs_late, runner_timeout=2, max_restarts=0, **env, **settings)
    run = keras_a3c.train(config)
    assert run.best_score == keras_a3c.evaluate(run.export_dir, episodes=1).mean == 300
    assert "The baseline could not be played: the evaluator hung" in capsys.readouterr().err
