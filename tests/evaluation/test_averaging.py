import numpy as np
import pytest

import keras_a3c
from keras_a3c.runtime.interface import Weights
from keras_a3c.storage.checkpoint import read_checkpoint
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.selection.averaging import averaged


def test_weights_fade_by_their_age_in_steps():
    random, horizon = np.random.default_rng(0), 50
    steps = 1000 + np.cumsum([0, *random.integers(1, 40, 30)])
    vectors = random.normal(size=(len(steps), 5)).astype(np.float32)
    average = Weights(0, int(steps[0]), vectors[0])
    for version in range(1, len(steps)):
        latest = Weights(version, int(steps[version]), vectors[version])
        average = averaged(average, latest, horizon)
    shares = np.diff(np.exp((steps - steps[-1]) / horizon), prepend=0)
    np.testing.assert_allclose(average.vector, shares @ vectors, atol=1e-5)
    assert (average.version, average.step, average.vector.dtype) == (30, steps[-1], np.float32)


@pytest.mark.slow
@pytest.mark.parametrize("horizon", [0, 10**6])
def test_the_best_policy_is_the_average_of_the_checkpoints(horizon, tmp_path):
    config = keras_a3c.Config(
        env_id="CartPole-v1",
        run_dir=str(tmp_path / "run"),
        num_runners=1,
        envs_per_runner=4,
        num_local_steps=8,
        lstm_units=0,
        num_timesteps=96,
        checkpoint_interval=32,
        eval_interval=96,
        eval_episodes=1,
        average_steps=horizon,
    )
    folder = RunFolder(keras_a3c.train(config).run_dir)
    checkpoints = [read_checkpoint(path) for path in sorted(folder.path.glob("checkpoints/*"))]
    assert [checkpoint.info.step for checkpoint in checkpoints] == [32, 64, 96]
    for name, best in read_checkpoint(folder.best_file).weights.items():
        expected, *later = (checkpoint.weights[name] for checkpoint in checkpoints)
        for step, weights in zip((64, 96), later, strict=True):
            # The observation's scaler is not averaged, since its centre would lose its precision.
            kept = np.exp(-32 / (0.1 * step)) if horizon and not name.startswith("encoder.") else 0
            expected = kept * expected + (1 - kept) * weights
        np.testing.assert_allclose(best, expected, atol=1e-5)
