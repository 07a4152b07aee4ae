import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import keras_a3c
from keras_a3c import Config, ConfigError
from keras_a3c.cli.main import main
from keras_a3c.storage.run_folder import RunFolder
from tests.offline.plants import timid
from tests.processes import status
from tests.test_docs import code_blocks

pytestmark = pytest.mark.slow
CART, DOORS = "tests.offline.plants:Cart", "tests.offline.plants:Doors"
SHORT = {"num_timesteps": 3000, "hidden_units": (32, 32), "learning_rate": 0.003}


def logged(rule, env_id=CART, episodes=200, **flags):
    return keras_a3c.evaluate(
        rule, env_id=env_id, episodes=episodes, record="log.csv", **flags
    ).mean


def train(callbacks=(), **flags):
    return keras_a3c.train(Config(**{"imitate": "log.csv", **SHORT, **flags}), callbacks)


def score(run, env_id=CART, **flags):
    return keras_a3c.evaluate(run.export_dir, env_id=env_id, episodes=200, **flags).mean


def test_a_varied_log_is_beaten_and_the_policy_goes_on_in_a_simulator():
    its_score, run = logged(timid(0.5)), train(run_dir="run")
    assert its_score < -10 and (own := score(run)) > -1.5  # the best is 0
    estimate = status("run")["estimate"]
    assert estimate == run.estimate and estimate["beats_log"] is True and run.best_score is None
    assert estimate["log"] == pytest.approx(its_score, rel=0.2)
    assert estimate["policy"] == pytest.approx(own, abs=0.3 * (own - its_score))
    assert "beats the log" in run.verdict and "Score" not in run.verdict
    assert train(run_dir="run").estimate == estimate  # it has finished
    with pytest.raises(ConfigError, match="Name a simulator with --env_id"):
        keras_a3c.evaluate("run")
    with pytest.raises(ConfigError, match="the log's observation had 1 numbers"):
        keras_a3c.evaluate("run", env_id="Pendulum-v1")
    assert keras_a3c.train(Config(env_id=CART, load="run", num_timesteps=20_000)).best_score > -1.5


def test_a_controller_that_never_varied_is_cloned_and_nothing_is_claimed():
    its_score, run = logged(timid(0)), train(num_timesteps=1000)
    assert run.estimate["beats_log"] is None and "hardly ever varied" in run.verdict
    assert score(run) == pytest.approx(its_score, rel=0.05)


def test_a_log_with_no_rewards_is_cloned_and_says_so():
    its_score = logged(timid(0))
    Path("log.csv").write_text(Path("log.csv").read_text().replace("reward", "unused"))
    run = train(num_timesteps=1000)
    assert "no rewards, so it was only cloned" in run.verdict and run.estimate["policy"] is None
    assert score(run) == pytest.approx(its_score, rel=0.05)


def test_a_study_needs_an_environment(capsys):
    logged(timid(0.5), episodes=20)
    assert main(["tune", "--imitate=log.csv", "--study_dir=study"]) == 2
    assert "it needs an environment" in capsys.readouterr().err


def test_choices_are_learned_with_a_mask_and_with_memory():
    logged("random", DOORS, episodes=1000, env_kwargs={"delay": 1}, action_mask=True)
    run = train(lstm_units=32, num_local_steps=4)
    # The best is 8 x (0.25 x 2 + 0.75 x 1) = 10. With no memory it is about 6.5.
    assert score(run, DOORS, env_kwargs={"delay": 1}) > 9.5 and run.estimate["beats_log"]


def test_a_run_that_stops_exports_the_clone_and_resumes_to_the_same_policy():
    logged(timid(0.5))
    whole = train(run_dir="whole", stats_interval=100)
    stopped = train([lambda stats: stats["step"] >= 2000], run_dir="run", stats_interval=100)
    assert stopped.reason == "callback" and -9 < score(stopped) < -3
    resumed = keras_a3c.train(Config(run_dir="run"))
    assert resumed.estimate == pytest.approx(whole.estimate, rel=0.05)
    assert score(resumed) == pytest.approx(score(whole), abs=0.1)
    with pytest.raises(ConfigError, match="--num_timesteps=4000 does not fit"):
        train(run_dir="run", num_timesteps=4000)
    Path("log.csv").write_text(Path("log.csv").read_text() + "\n")
    with pytest.raises(ConfigError, match="has changed since this run read it"):
        keras_a3c.train(Config(run_dir="run"))
    assert RunFolder("run").read_status()["state"] == "finished"


def test_the_guide_goes_from_a_csv_file_to_an_onnx_file():
    exec(code_blocks("logs.md")[0], {})
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    commands = code_blocks("logs.md", "sh")[0].replace(
        "runs/room\n", "runs/room --num_timesteps=8000\n"
    )
    shown = subprocess.check_output(["sh", "-ec", commands], env=os.environ | {"PATH": path})
    assert b"the policy beats the log" in shown
    example = json.loads(Path("room.onnx.json").read_text())["example"]["inputs"]
    inputs = {name: np.float32(values) for name, values in example.items()}
    inputs["observation"] = np.float32([[19, 21]])
    [[[power]]] = onnxruntime.InferenceSession("room.onnx").run(["action"], inputs)
    assert power > 65  # the thermostat would take 56, and the best is 95
