"""How a run starts and ends: closed terminals, moved folders, early stops and refusals."""

import os
import shutil
import signal
import types
from pathlib import Path

import pytest

import keras_a3c
from keras_a3c import Config, ConfigError, TrainingError
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.storage.tables import read_rows
from tests.processes import ROOT, TINY, Training, episode_steps, status

SMALL = {
    "num_runners": 1,
    "envs_per_runner": 2,
    "lstm_units": 0,
    "algorithm": "a2c",
    "stats_interval": 160,
}


@pytest.mark.slow
def test_a_run_outlives_its_output_pipe_and_under_nohup_its_terminal():
    flags = ["tests.user_envs:Chatty", *TINY, "--num_timesteps=1e9"]
    with Training("run", *flags, prefix=["nohup"], piped=True) as training:
        training.close_pipe()
        training.wait_for_progress()
        workers = training.workers()
        os.killpg(training.process.pid, signal.SIGHUP)
        training.wait_for_progress()
        assert training.workers() == workers
        training.process.terminate()
        assert training.process.wait(30) == 143
    assert RunFolder("run").latest(pytest.fail).info.step == status("run")["steps"] > 2000


@pytest.mark.parametrize(
    "env_id", ["tests.user_envs:swallowing", "tests.user_envs:generating_code", "CartPole-v1"]
)
def test_ctrl_c_during_start_up_ends_the_command(env_id):
    # The user's environments are interrupted as they are made, and CartPole as TensorFlow loads.
    before_the_folder = env_id != "CartPole-v1"
    with Training("run", env_id, *TINY) as training:
        training.wait_for(Path("starting" if before_the_folder else "run/status.json").exists)
        os.killpg(training.process.pid, signal.SIGINT)
        assert training.process.wait(30) == 130
    assert "Traceback" not in training.output()
    if before_the_folder:
        assert not Path("run").exists()
    else:
        assert status("run")["reason"] == "SIGINT"


@pytest.mark.slow
@pytest.mark.parametrize("reason", ["callback", "max_seconds"])
def test_the_last_weights_are_evaluated_however_a_run_is_cut_short(reason, monkeypatch):
    def stop(stats):
        if reason == "max_seconds":
            far_future = types.SimpleNamespace(monotonic=lambda: 1e18)
            monkeypatch.setattr("keras_a3c.training.stopping.time", far_future)
        return reason == "callback"

    config = Config(env_id="CartPole-v1", eval_interval=10**6, max_seconds=10**6, **SMALL)
    run = keras_a3c.train(config, [stop])
    folder = RunFolder(run.run_dir)
    assert (run.reason, run.steps, folder.best().info.step) == (reason, 160, 160)
    assert list(read_rows(folder.evaluations_file, ["step"])) == [[160]]
    assert run.best_score == folder.best().score.mean


@pytest.mark.slow
@pytest.mark.parametrize("moved", [True, False])
def test_a_run_never_writes_into_a_folder_that_has_taken_its_name(moved, capsys):
    def replace_the_folder(stats):
        if stats["step"] == 160:
            os.rename("run", "elsewhere") if moved else shutil.rmtree("run")
            Path("run").mkdir()
            Path("run/.lock").touch()

    config = Config(
        env_id="tests.tasks:Recall", run_dir="run", num_timesteps=480, eval_episodes=0, **SMALL
    )
    if moved:
        run = keras_a3c.train(config, [replace_the_folder])
        assert run.run_dir == Path("elsewhere").resolve() == run.export_dir.parent.parent
        assert f"is now {run.run_dir}" in capsys.readouterr().err
        assert (status("elsewhere")["state"], episode_steps("elsewhere")[-1]) == ("finished", 480)
    else:
        with pytest.raises(TrainingError, match=r"run was deleted.* are in run-rescued"):
            keras_a3c.train(config, [replace_the_folder])
        rescued = RunFolder("run-rescued").latest(pytest.fail)
        assert rescued.info.step == status("run-rescued")["steps"] == 160
    assert os.listdir("run") == [".lock"]


@pytest.mark.parametrize("sample", ["format-1/muon", "format-2/gru"])
def test_a_finished_run_reports_its_own_export_in_a_shared_folder(sample):
    shutil.copytree(ROOT / "tests/samples" / sample, "run")
    shutil.move("run/export", "shared")
    shutil.copytree(ROOT / "tests/samples/format-1/masked/export/1", "shared/2")
    run = keras_a3c.train(Config(run_dir="run", export_dir="shared"))
    assert run.export_dir == Path("shared/1")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"run_dir": "lr[0.1]"}, r"--run_dir=lr\[0.1\]: TensorFlow reads the \["),
        ({"env_id": "tests.user_envs:HugeAction"}, "GB of memory.* 50,000,000 outputs"),
        ({"env_kwargs": {"render_mode": "x" * 2_000_000}}, "--env_kwargs is too long to store"),
        ({"export_dir": "caf\udce9"}, "--export_dir=.* is not UTF-8"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*render_mode")
def test_what_could_not_be_stored_or_loaded_is_refused_before_anything_is_made(settings, message):
    with pytest.raises(ConfigError, match=message):
        keras_a3c.train(Config(**{"env_id": "CartPole-v1"} | settings))
    assert not os.listdir()
