"""Tests that a SavedModel acts like the network that it was exported from."""

import json
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import tensorflow as tf

import keras_a3c
from keras_a3c.serving.export import export_policy
from keras_a3c.storage import exports
from tests.lab import Lab
from tests.serving.cases import case_params
from tests.serving.session import Served
from tests.tasks import SPACES


def assert_export_plays_like_the_training_network(lab, served, size, steps=16):
    """Plays two identical batches: raw for the export, and preprocessed for the network."""
    plan, network = lab.plan, lab.network
    raw, preprocessed = lab.batch(size, raw=True), lab.batch(size)
    raw.start(range(size), endless=True), preprocessed.start(range(size), endless=True)
    state = served_state = np.zeros((size, network.state_size), np.float32)
    decide, episodes = tf.function(network.decide, autograph=False), 0
    for _ in range(steps):
        expected = decide(
            preprocessed.observations,
            preprocessed.first,
            state,
            tf.fill((size, network.distribution.size), 0.5),
        )
        served_state = served_state * ~raw.first[:, None]
        outputs = served("greedy", state=served_state, **raw.observations)
        np.testing.assert_allclose(outputs["value"], expected.value, atol=1e-5)
        np.testing.assert_allclose(outputs["state"], expected.state, atol=1e-5)
        greedy = network.distribution.to_actions(expected.sample.numpy(), np)  # as runners do
        for leaf in plan.env_spaces.actions:
            assert outputs[leaf.name].dtype == leaf.dtype
            np.testing.assert_allclose(outputs[leaf.name], greedy[leaf.name], atol=1e-5)
        # The environments themselves check that each action is valid, greedy or sampled.
        actions = (
            served("sample", state=served_state, **raw.observations) if episodes % 2 else outputs
        )
        state, served_state = expected.state.numpy(), outputs["state"]
        episodes += len(raw.step(actions).episodes)
        preprocessed.step(actions)
    assert episodes >= size


@pytest.mark.parametrize("case", case_params([*SPACES, "own torso"]))
def test_the_export_agrees_with_the_training_policy_over_whole_episodes(case, exported):
    lab, served = exported(case)
    for size in (1, 5):
        assert_export_plays_like_the_training_network(lab, served, size)
    if case in ("nested", "own torso"):
        signature = served.signatures["serving_default"]
        observations = {
            "observation_Camera",
            "observation_arm_joints_0",
            "observation_arm_joints_1_grip",
        }
        actions = {"action_Move_0", "action_Move_1", "action_Move_2", "action_lights"}
        assert set(signature.inputs) == observations | {"state"}
        assert set(signature.outputs) == actions | {"state", "value"}


@pytest.mark.slow
@pytest.mark.parametrize("max_pool", [False, True])
def test_the_export_takes_raw_atari_frames(max_pool, tmp_path):
    settings = {"max_pool": max_pool, "max_episode_length": 20, "frame_crop": (34, 194)}
    lab = Lab("SpaceInvadersDeterministic-v4", envs_per_runner=1, **settings).scramble()
    export = export_policy(lab.network, lab.checkpoint().info, tmp_path)
    assert_export_plays_like_the_training_network(lab, Served(export), size=2, steps=40)
    description = json.loads((export / "assets.extra/policy.json").read_text())
    client_env = gymnasium.make(description["env_id"], **description["env_kwargs"])
    assert client_env.observation_space.shape == ((210, 160) if max_pool else (210, 160, 3))
    assert ("MaxAndSkipObservation(env, 3)" in str(description["client_notes"])) == max_pool


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["GRU", "LSTM"])
def test_a_torso_with_a_keras_recurrent_layer_trains_and_exports(kind, tmp_path):
    torso = {"torso": "tests.user_envs:recurrent_torso", "torso_kwargs": {"kind": kind}}
    lab = Lab(
        "CartPole-v1",
        envs_per_runner=4,
        num_local_steps=8,
        num_timesteps=64,
        max_episode_length=5,
        **torso,
    )
    before = lab.network.torso.get_weights()
    assert not any(map(np.array_equal, before, lab.train().network.torso.get_weights()))
    served = Served(export_policy(lab.network, lab.checkpoint().info, tmp_path))
    assert_export_plays_like_the_training_network(lab, served, size=3)


def test_policy_json_is_strict_json_with_infinite_bounds_and_arguments(tmp_path):
    kwargs = {"length": float("inf"), "truncate": {"Infinity": 1}}
    lab = Lab("tests.tasks:Counter", env_kwargs=kwargs, lstm_units=0)
    file = export_policy(lab.network, lab.checkpoint().info, tmp_path) / exports.POLICY_FILE
    assert json.loads(file.read_text(), parse_constant=pytest.fail)["env_kwargs"] == kwargs
    file.write_text(file.read_text().replace("1e999", "Infinity").replace('"inf"', "Infinity"))
    assert exports.read_policy_info(tmp_path / "1")[0].spaces.inputs[0].space.high == np.inf


def test_sampling_follows_the_probabilities_and_never_repeats(cartpole):
    served = Served(cartpole[1])
    size = json.loads((cartpole[1] / "assets.extra/policy.json").read_text())["state_size"]
    inputs = {"observation": np.zeros((20_000, 4)), "state": np.zeros((20_000, size))}
    first, second = served("sample", **inputs), served("sample", **inputs)
    assert first["action"].mean() == pytest.approx(first["probabilities"][0, 1], abs=0.02)
    assert (first["action"] != second["action"]).any()
    assert set(served("serving_default", **inputs)["action"]) == {
        first["probabilities"][0].argmax()
    }


def test_interleaved_episodes_do_not_affect_each_others_state(cartpole):
    policy = keras_a3c.load(cartpole[1])
    observations = np.random.default_rng(0).normal(0, 0.1, (2, 6, 4))

    def final_states(order):
        states = [None, None]
        for client, step in order:
            states[client] = policy.act(observations[client, step], states[client])[1]
        return states

    calls = [(client, step) for client in range(2) for step in range(6)]
    np.testing.assert_array_equal(
        final_states(calls), final_states(sorted(calls, key=lambda call: call[1]))
    )


@pytest.mark.slow
def test_saved_model_cli_runs_an_export(cartpole):
    action, state = keras_a3c.load(cartpole[0]).act(np.full(4, 0.1))
    inputs = f"observation=[[0.1, 0.1, 0.1, 0.1]];state={[[0.0] * len(state)]}"
    command = [Path(sys.executable).with_name("saved_model_cli"), "run", "--dir", cartpole[1]]
    command += ["--tag_set", "serve", "--signature_def", "serving_default"]
    subprocess.run([*command, "--input_exprs", inputs, "--outdir", "out"], check=True)
    assert np.load("out/action.npy")[0] == action
    np.testing.assert_allclose(np.load("out/state.npy")[0], state, atol=1e-5)


def test_a_version_appears_whole_under_the_next_number_or_not_at_all(tmp_path):
    for name in ("2", "10", "notes"):
        (tmp_path / name).mkdir()
    with pytest.raises(RuntimeError), exports.staging(tmp_path) as staged:
        staged.mkdir()
        assert exports.find_export(tmp_path).name == "10"
        raise RuntimeError
    with exports.staging(tmp_path) as staged:
        staged.mkdir()
        exports.publish_version(staged, tmp_path)
    assert {entry.name for entry in tmp_path.iterdir()} == {"2", "10", "11", "notes"}
