"""The same seed gives the same run, however busy the machine is."""

import contextlib
import subprocess
import sys

import numpy as np
import pytest

import keras_a3c
from keras_a3c import Config
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.storage.tables import read_rows

pytestmark = pytest.mark.slow
# It takes the CPU in bursts, which also changes which worker is ready first.
BUSY = "import time\nwhile True: sum(range(10**6)); time.sleep(0.003)"
SAC = {"algorithm": "sac", "batch_size": 16, "hidden_units": (16,), "updates_per_step": 0.25}


@contextlib.contextmanager
def busy_process():
    with subprocess.Popen([sys.executable, "-c", BUSY]) as process:
        try:
            yield
        finally:
            process.kill()


def outcome_of(config):
    run = keras_a3c.train(config)
    folder = RunFolder(run.run_dir)
    return {
        "end": (run.reason, run.steps, run.best_score, run.score_episodes),
        "weights": [folder.best().weights, folder.latest(print).weights],
        "episodes": list(read_rows(folder.episodes_file, ["step", "runner", "score", "length"])),
        "evaluations": list(read_rows(folder.evaluations_file, ["step", "mean", "episodes"])),
    }


@pytest.mark.parametrize(
    ("env_id", "settings"),
    [
        ("CartPole-v1", {}),
        ("CartPole-v1", {"algorithm": "a2c", "num_timesteps": 6000, "queue_length": 6}),
        ("tests.rules:Heater", SAC | {"num_timesteps": 1500}),
        ("tests.rules:Heater", {"imitate": "tests.rules:PID", "num_timesteps": 8000}),
        ("tests.rules:Speeding", {"constraints": {"wear": 0.1}, "num_timesteps": 12_000}),
        ("tests.games:Nim", {"num_timesteps": 8000}),
    ],
    ids=["ppo until it ends", "a2c with a long queue", "sac", "imitation", "a limit", "a game"],
)
def test_a_run_repeats_beside_a_busy_process(env_id, settings, monkeypatch):
    if "num_timesteps" not in settings:
        monkeypatch.setattr(
            "keras_a3c.algorithms.on_policy.ppo.PPO.default_budget", lambda _: 20_000
        )
        settings = settings | {"max_episode_length": 50}
    config = Config(env_id=env_id, seed=3, num_runners=2, lstm_units=0, **settings)
    alone = outcome_of(config)
    with busy_process():
        np.testing.assert_equal(outcome_of(config), alone)
    assert len(alone["evaluations"]) > 1 and len(alone["episodes"]) > 10
