"""`Board` fails on an illegal move, so each of these tests shows that none is played."""

import numpy as np
import pytest
from gymnasium import spaces

import keras_a3c
from keras_a3c import ConfigError
from keras_a3c.algorithms.on_policy import unroll
from keras_a3c.cli.main import main
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.observations import ObservationReader
from keras_a3c.envs.spaces.preprocessing import Preprocessor
from keras_a3c.serving.export import export_policy
from tests.lab import Lab
from tests.serving.session import Served
from tests.user_envs import Board


@pytest.mark.parametrize(
    ("by", "form"),
    [
        ("info", "tuple"),
        pytest.param("info", "single", marks=pytest.mark.slow),
        pytest.param("method", "flat", marks=pytest.mark.slow),
    ],
)
def test_a_mask_holds_in_training_evaluation_play_act_and_the_export(by, form, tmp_path):
    kwargs = {"by": by, "form": form}
    settings = {"envs_per_runner": 4, "lstm_units": 0, "greedy": False, "max_episode_length": 9}
    lab = Lab("tests.user_envs:Board", env_kwargs=kwargs, action_mask=True, **settings)
    # A new policy is uniform, over the half of each part that is allowed.
    uniform, trajectory = (
        np.log(np.array(Board(**kwargs).sizes) // 2).sum(),
        lab.rollout.play().steps,
    )
    replayed = unroll(lab.network, trajectory)
    np.testing.assert_allclose(
        [-trajectory.log_probs, -replayed.log_probs, replayed.entropies], uniform, atol=1e-3
    )

    run = lab.scramble().save("run")
    export = export_policy(lab.network, lab.checkpoint().info, tmp_path)
    assert keras_a3c.evaluate(run).mean == keras_a3c.evaluate(export, greedy=True).mean == 6
    assert main(["play", str(export), "--video=a.gif"]) == 0
    policy, served, env = keras_a3c.load(export), Served(export), Board(**kwargs)
    for seed in range(20):
        observation = env.reset(seed=seed)[0]
        env.step(policy.act(observation, action_mask=env.mask)[0])
        mask = np.concatenate(env.parts)[None]
        env.step(
            served("sample", observation=[observation], state=[[0]], action_mask=mask)["action"][0]
        )
    assert served.signatures["greedy"].inputs["action_mask"].dtype == 10  # DT_BOOL
    with pytest.raises(ConfigError, match="act needs action_mask="):
        policy.act(observation)


def test_act_does_not_ignore_a_mask(cartpole):
    with pytest.raises(ConfigError, match="trained without --action_mask"):
        keras_a3c.load(cartpole[1]).act(np.zeros(4), action_mask=[1, 0])


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        ([1, 0, 0, 0, 0], "all zeros for part 1 of the action"),
        ([1, 1, 1], r"action_mask has shape \(3,\), not \(5,\)"),
        ([0, 1, 2, 3, 4], "action_mask holds 2.*true or 1 for what is allowed"),
    ],
)
def test_a_mask_that_cannot_be_used_is_the_environments_error(mask, message):
    env_spaces = EnvSpaces(spaces.Discrete(2), spaces.MultiDiscrete([2, 3]), action_mask=True)
    reader = ObservationReader(Preprocessor(env_spaces))
    with pytest.raises(ValueError, match=message):
        reader.stack([reader.read(0, [1] * 5), reader.read(0, mask)])
