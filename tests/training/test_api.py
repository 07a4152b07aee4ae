"""The Python API: `keras_a3c.train` and the other public names."""

import json
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

import keras_a3c
from keras_a3c import Config, ConfigError
from keras_a3c.runtime.ray import cluster
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.storage.tables import read_rows
from tests.processes import ENVIRONMENT, episode_steps, status


def test_a_small_run_trains_saves_exports_and_resumes():
    settings = {"num_runners": 1, "envs_per_runner": 2, "lstm_units": 0, "eval_episodes": 2}
    first = keras_a3c.train(
        Config(env_id="tests.tasks:Counter", algorithm="a2c", num_timesteps=64, **settings)
    )
    # Every episode of `Counter` pays 1 for each of its 3 steps.
    assert (first.reason, first.steps, first.best_score) == ("num_timesteps", 64, 3)
    assert keras_a3c.load(first.export_dir).act([0.0])[0] in (0, 1)
    folder = RunFolder(first.run_dir)
    before = folder.latest(pytest.fail)

    second = keras_a3c.train(Config(run_dir=first.run_dir, num_timesteps=128, eval_episodes=0))
    after = folder.latest(pytest.fail)
    assert (before.info.step, after.info.step, second.steps) == (64, 128, 128)
    # A batch is 8 steps of 2 environments. A new run's first batch only sets the normalisers.
    assert (before.updates, after.updates) == (3, 7)
    assert status(first.run_dir)["state"] == "finished"
    assert sorted(set(episode_steps(first.run_dir))) == list(range(16, 129, 16))


@pytest.mark.slow
@pytest.mark.own_fork_server
@pytest.mark.parametrize(("algorithm", "eval_episodes"), [("ppo", 2), ("a3c", 0)])
def test_two_synchronous_runs_in_one_process_are_identical_and_leave_nothing_running(
    algorithm, eval_episodes
):
    settings = {
        "algorithm": algorithm,
        "eval_episodes": eval_episodes,
        "seed": 7,
        "num_runners": 2,
        "lstm_units": 4,
    }
    config = Config(
        env_id="tests.user_envs:Superstitious",
        synchronous=True,
        num_timesteps=3000,
        stats_interval=500,
        **settings,
    )
    children_before, all_stats = psutil.Process().children(recursive=True), []
    global_rng_states = random.getstate(), np.random.get_state()
    runs = [keras_a3c.train(config, [all_stats.append]) for _ in range(2)]
    assert psutil.Process().children(recursive=True) == children_before
    folders = [RunFolder(run.run_dir) for run in runs]
    np.testing.assert_equal(*(folder.latest(pytest.fail).weights for folder in folders))
    np.testing.assert_equal(
        *(list(read_rows(f.episodes_file, ["step", "runner", "score"])) for f in folders)
    )
    np.testing.assert_equal(
        *(list(read_rows(f.evaluations_file, ["step", "mean"])) for f in folders)
    )
    np.testing.assert_equal((random.getstate(), np.random.get_state()), global_rng_states)
    scores = list(read_rows(folders[0].episodes_file, ["score"]))
    assert len({score for [score] in scores}) == len(scores)  # no two runners share a random stream
    assert {stats.get("policy_lag", 0) for stats in all_stats} == {0}


SCRIPT = """
import json, gymnasium, keras_a3c
from absl import flags
from tests.tasks import Counter

assert "gamma" not in flags.FLAGS

class Mine(Counter):
    pass

seen = []
def report(stats):
    seen.append(stats)
    return stats["step"] >= 1000

config = keras_a3c.Config(
    env_kwargs={"length": 4}, num_runners=1, envs_per_runner=8, lstm_units=0, stats_interval=500,
    eval_episodes=0,
)
run = keras_a3c.train(config, callbacks=[report], env_fn=lambda length: Mine(length))
action, state = keras_a3c.load(run.run_dir).act(Mine().reset()[0])
scores = keras_a3c.evaluate(run.export_dir, episodes=2, env_fn=Mine).scores
print(json.dumps([str(run.run_dir), run.reason, run.steps, int(action), scores, seen]))
"""


@pytest.mark.slow
def test_a_script_with_no_main_guard_trains_its_own_environment_until_a_callback_stops_it():
    Path("script.py").write_text(SCRIPT)
    process = subprocess.run(
        [sys.executable, "script.py"], env=ENVIRONMENT, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    run_dir, reason, steps, action, scores, seen = json.loads(process.stdout)
    assert (reason, steps, scores) == ("callback", 1024, [4, 4]) and action in (0, 1)
    assert [stats["step"] for stats in seen] == [512, 1024]
    assert (seen[-1]["score"], seen[-1]["info/is_success"]) == (4, 1)
    assert status(run_dir)["state"] == "stopped"
    with pytest.raises(ConfigError, match="env_fn that cannot be imported"):
        keras_a3c.evaluate(run_dir)
    with pytest.raises(ConfigError, match="env_fn that cannot be imported"):
        keras_a3c.train(Config(run_dir=run_dir))


def test_a_module_that_trains_when_a_runner_imports_it_is_told_to_add_a_guard(monkeypatch):
    monkeypatch.setenv("KERAS_A3C_WORKER", "1")
    with pytest.raises(ConfigError, match="__main__"):
        keras_a3c.train(Config(preset="cartpole"))


def test_the_public_names_are_these():
    assert all(callable(getattr(keras_a3c, name)) for name in dir(keras_a3c))
    classes = [
        "Config",
        "ConfigError",
        "Evaluation",
        "ExportError",
        "Extension",
        "Policy",
        "Run",
        "Simulation",
        "TrainingError",
    ]
    assert keras_a3c.__all__ == [
        *classes,
        "check",
        "evaluate",
        "export",
        "load",
        "plot",
        "report",
        "train",
    ]


def test_asking_for_an_absent_gpu_is_refused_before_a_folder_is_made(monkeypatch):
    monkeypatch.setattr("tensorflow.config.list_physical_devices", lambda _: [])
    with pytest.raises(ConfigError, match="finds no GPU"):
        keras_a3c.train(Config(preset="cartpole", device="gpu"))
    assert not Path("runs").exists()


def test_asking_for_ray_without_it_gives_the_command_that_installs_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(ConfigError, match="pip install ray"):
        keras_a3c.train(Config(preset="cartpole", runtime="ray"))
    assert not Path("runs").exists()


def test_a_ray_address_that_would_start_a_new_cluster_is_refused(monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "local")
    with pytest.raises(ConfigError, match=r"RAY_ADDRESS .*expected HOST:PORT"):
        cluster._address(Config(runtime="ray"))


def test_display_is_refused_on_a_ray_cluster(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(ConfigError, match="--display needs --runtime=local"):
        keras_a3c.train(Config(preset="cartpole", runtime="ray", display=True))
