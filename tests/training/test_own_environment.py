"""Whole runs on environments that a user has written."""

import os
import signal
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

import keras_a3c
from keras_a3c import Config
from keras_a3c.storage.tables import read_rows

pytestmark = pytest.mark.slow


def test_each_copy_has_its_own_index_and_process_and_evaluation_its_own_arguments():
    def kill_the_first_runner(stats):
        pids = Path("port-0").read_text().split()
        if len(pids) == 2:  # the process that inspected the environment, and the runner
            os.kill(int(pids[-1]), signal.SIGKILL)
        return len(pids) == 3 and "evaluation_score" in stats

    config = Config(
        env_id="tests.user_envs:Simulator",
        env_kwargs={"year": 2024, "length": 2},
        eval_env_kwargs={"year": 2025},
        num_runners=2,
        envs_per_runner=1,
        lstm_units=0,
        stats_interval=256,
        eval_interval=256,
        num_timesteps=10**6,
    )
    run = keras_a3c.train(config, [kill_the_first_runner])
    assert sorted(port.name for port in Path().glob("port-*")) == ["port-0", "port-1", "port-2"]
    assert {score for [score] in read_rows(run.run_dir / "episodes.csv", ["score"])} == {2 * 2024}
    assert run.best_score == keras_a3c.evaluate(run.export_dir).mean == 2 * 2025
    assert keras_a3c.evaluate(run.run_dir, env_kwargs={"year": 7, "env_index": 9}).mean == 2 * 7
    assert Path("port-9").exists()


def test_a_run_whose_episodes_never_end_shows_its_rewards_and_warns_once(capsys):
    settings = {"num_runners": 2, "envs_per_runner": 1, "lstm_units": 0, "eval_episodes": 0}
    run = keras_a3c.train(Config(env_id="tests.user_envs:Meter", num_timesteps=6000, **settings))
    stderr = capsys.readouterr().err.removesuffix(f"{run.verdict}\n")
    assert "no episode has ended, reward per step 0.25" in stderr
    assert stderr.count("pass --max_episode_length") == 1 and "--max_episode_length" in run.verdict
    assert stderr.count("observation[0] is 2001, outside Box") == 1
    events = EventAccumulator(str(run.run_dir / "tensorboard")).Reload()
    assert "step_info/seed" not in events.Tags()["tensors"]  # its value is too large for a float
    for tag, mean in [("episode/reward_per_step", 0.25), ("step_info/cost", 0.5)]:
        assert events.Tensors(tag)[-1].tensor_proto.float_val[0] == pytest.approx(mean)
