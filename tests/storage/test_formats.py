"""What each released format version stored still opens whole. Samples are never regenerated."""

import json
import shutil

import numpy as np
import pytest

import keras_a3c
from keras_a3c.storage.formats import FORMAT_VERSION
from keras_a3c.storage.run_folder import RunFolder
from tests.processes import ROOT, episode_steps, status
from tests.tasks import Spaced

SAMPLES = [ROOT / "tests/samples" / f"format-{version}" for version in range(1, FORMAT_VERSION + 1)]


def final_state(policy):
    """Depends on every weight but the heads', whose part is in the actions."""
    observation = {
        "Camera": np.arange(3 * 16 * 16, dtype=np.uint8).reshape(3, 16, 16),
        "arm joints": (np.float32([0.3, -0.6]), {"grip": 2}),
    }
    state = None
    for _ in range(3):
        action, state = policy.act(observation, state)
    assert Spaced("nested").action_space.contains(action)
    return [*action["Move"][0].tolist(), *state[:4].tolist()]


@pytest.mark.parametrize("sample", SAMPLES)
def test_a_stored_policy_and_its_export_act_as_they_did(sample):
    expected = json.loads((sample / "expected.json").read_text())
    for path in (sample / "run", sample / "run/export"):
        np.testing.assert_allclose(final_state(keras_a3c.load(path)), expected, atol=1e-5)


@pytest.mark.parametrize("sample", SAMPLES)
def test_a_stored_run_resumes(sample):
    folder = RunFolder(shutil.copytree(sample / "run", "run"))
    before, history = folder.latest(pytest.fail), episode_steps("run")
    config = keras_a3c.Config(run_dir="run", num_timesteps=before.info.step + 1, eval_episodes=0)
    assert keras_a3c.train(config).best_score == status(sample / "run")["best_score"]
    after = folder.latest(pytest.fail)
    assert after.updates == before.updates + 1
    assert after.optimizer["iterations"] == before.optimizer["iterations"] + 1
    assert episode_steps("run")[: len(history)] == history
