"""Tests ONNX and LiteRT files in their own runtimes, against the SavedModel."""

import importlib
import json
import math
import os
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.eager import context

import keras_a3c
from keras_a3c import ConfigError
from keras_a3c.cli.main import main
from keras_a3c.model import portable
from keras_a3c.serving.files.export import export_file
from keras_a3c.serving.files.formats import FORMATS
from tests.lab import Lab
from tests.processes import ROOT, status
from tests.serving.cases import CASES, case_params
from tests.serving.session import Served


@pytest.fixture(autouse=True)
def _short_agreement_check(monkeypatch):
    monkeypatch.setattr("keras_a3c.serving.files.agreement._STEPS", 10)


def load_file(path):
    return importlib.import_module(FORMATS[path.suffix].module).load(path.read_bytes())


def without_float64(arrays):
    return {name: x.astype(portable.without_float64(x.dtype)) for name, x in arrays.items()}


def assert_plays_like(served, path, envs):
    """Checks that a file and the SavedModel agree over whole episodes, each with its own state.

    Returns the last inputs.
    """
    file, description = load_file(path), json.loads(Path(f"{path}.json").read_text())
    size, random, episodes = envs.spec.size, np.random.default_rng(0), 0
    envs.start(range(size), endless=True)
    state = file_state = np.zeros((size, description["state_size"]), np.float32)
    greedy = np.full((size, description["noise_size"]), 0.5, np.float32)
    while episodes < 2 * size:
        inputs = envs.observations | {"state": state * ~envs.first[:, None]}
        if "reward" in served.signatures["greedy"].inputs:
            inputs["reward"] = random.normal(size=size).astype(np.float32)
        file_inputs = without_float64(inputs) | {"state": file_state * ~envs.first[:, None]}
        expected, found = served("greedy", **inputs), file(file_inputs | {"noise": greedy})
        found["state"] = found.pop("next_state")
        assert found.keys() == expected.keys()
        for name, values in without_float64(expected).items():
            np.testing.assert_allclose(found[name], values, rtol=0, atol=1e-4, strict=True)
        state, file_state = expected["state"], found["state"]
        # The environments check that each action is valid, also at the ends of the noise's range.
        noise = random.choice(np.float32([0, 0.3, 0.7, 1]), greedy.shape)
        episodes += len(envs.step(file(file_inputs | {"noise": noise})).episodes)
    return inputs


def assert_samples_like(served, path, inputs, count=4000):
    """Compares the distributions of sampled actions with a Kolmogorov-Smirnov test.

    Each number of the action is tested separately. A distance of 0.07 has a p-value of 1e-8.
    """
    inputs = {name: np.repeat(x[:1], count, axis=0) for name, x in inputs.items()}
    size = json.loads(Path(f"{path}.json").read_text())["noise_size"]
    noise = np.random.default_rng(0).random((count, size), np.float32)
    expected, found = (
        served("sample", **inputs),
        load_file(path)(without_float64(inputs) | {"noise": noise}),
    )
    for name in filter(lambda name: name.startswith("action"), expected):
        both = np.concatenate([expected[name], found[name]]).reshape(2, count, -1).round(5)
        for one, other in np.sort(both, axis=1).transpose(2, 0, 1):
            cdfs = [np.searchsorted(x, one, side="right") / count for x in (one, other)]
            assert np.abs(cdfs[0] - cdfs[1]).max() < 0.07, name


@pytest.mark.parametrize("case", case_params(name for name in CASES if name != "own torso"))
def test_both_files_play_and_sample_like_the_saved_model(case, exported):
    lab, served = exported(case)
    info = lab.checkpoint().info
    for path in (Path(f"policy{suffix}") for suffix in FORMATS):
        export_file(lab.network, info, path)
        for size in (1, 3):
            inputs = assert_plays_like(served, path, lab.batch(size, raw=True))
        assert_samples_like(served, path, inputs)


def test_a_file_is_made_and_checked_on_the_cpu_whatever_device_there_is(cartpole, monkeypatch):
    devices = []

    def note_device(*_):
        devices.append(context.context().device_name)

    monkeypatch.setattr("keras_a3c.serving.files.export.export_file", note_device)
    keras_a3c.export(cartpole[0], "policy.onnx")
    assert devices[0].endswith("CPU:0")


def test_the_polynomial_inverts_the_error_function():
    exact = np.linspace(-3.7, 3.7, 2001)
    x = np.float32([math.erf(value) for value in exact])
    with portable.tracing():
        found = portable.erfinv(tf.constant(x)).numpy()
    np.testing.assert_allclose([math.erf(value) for value in found], x, atol=3e-7)
    np.testing.assert_allclose(found, tf.math.erfinv(x), rtol=1e-5)


class Float64Bounds(gymnasium.Env):
    """Has float64 action bounds that float32 rounds to values outside the space."""

    observation_space = gymnasium.spaces.Box(-1, 1, (1,), np.float64)
    action_space = gymnasium.spaces.Box(0.7, 1000.7, (2,), np.float64)

    def reset(self, *, seed=None, options=None):
        return np.zeros(1), {}


def test_a_float64_action_stays_within_its_bounds_as_float32():
    lab = Lab(f"{__name__}:Float64Bounds", lstm_units=0)
    export_file(lab.network, lab.checkpoint().info, Path("policy.onnx"))
    zeros = np.zeros((1, 1), np.float32)
    inputs = {"observation": zeros, "state": zeros, "noise": np.float32([[0, 1]])}
    [action] = load_file(Path("policy.onnx"))(inputs)["action"]
    assert action.dtype == np.float32 and Float64Bounds.action_space.contains(action)
    assert action == pytest.approx([0.7, 1000.7])


class UnusualSpaces(Float64Bounds):
    """Has observations with unusual dtypes and with four axes, and large integer actions."""

    observation_space = gymnasium.spaces.Dict(
        clips=gymnasium.spaces.Box(0, 255, (2, 3, 2, 3), np.uint8),
        **{
            f"{dtype}_{copy}": gymnasium.spaces.Box(0, 1, (2,), dtype)
            for dtype in ("bool", "int8", "uint16", "int16", "uint32", "float16")
            for copy in range(2)
        },
    )
    action_space = gymnasium.spaces.Box(0, 10**7, (2,), np.int64)

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}


@pytest.mark.slow
@pytest.mark.parametrize("suffix", FORMATS)
def test_unusual_dtypes_many_axes_and_saturated_gates_pass_the_agreement_check(suffix):
    lab = Lab(
        f"{__name__}:UnusualSpaces", core="linear", lstm_units=8, envs_per_runner=1, frame_stack=2
    )
    lab.network.core.project.bias.assign([0.0] * 12 + [-2.0] * 4)
    export_file(lab.network, lab.checkpoint().info, Path(f"policy{suffix}"))
    assert Path(f"policy{suffix}").stat().st_size


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float64", "int64"])
def test_timestamps_keep_their_seconds_or_the_format_is_refused(dtype):
    lab = Lab("tests.sensor_envs:Clock", env_kwargs={"dtype": dtype}, lstm_units=0).scramble()
    run, observations = lab.save("run"), lab.rollout.play().steps.observations["observation"][0]
    state, noise = (
        np.zeros((len(observations), 1), np.float32),
        np.full((len(observations), 2), 0.5, np.float32),
    )
    expected = Served(keras_a3c.export(run, "versions"))(
        "greedy", observation=observations, state=state
    )
    file = load_file(keras_a3c.export(run, "policy.onnx"))
    found = file({"observation": observations, "state": state, "noise": noise})
    np.testing.assert_allclose(found["value"], expected["value"], atol=1e-5)
    policy = keras_a3c.load(run)
    assert found["action"].tolist() == [policy.act(row)[0] for row in observations]
    assert len(set(found["value"])) > len(observations) / 2
    with pytest.raises(ConfigError, match=r"LiteRT has no float64.* near 1.7e\+09"):
        keras_a3c.export(run, "policy.tflite")
    assert not list(Path().glob("*.tflite*"))


@pytest.mark.slow
@pytest.mark.parametrize("normalize", [True, False])
def test_input_that_is_not_finite_gives_an_allowed_action_and_a_value_of_nan(normalize):
    settings = {"env_kwargs": {"kind": "masked"}, "normalize_observations": normalize}
    run = Lab("tests.tasks:Spaced", lstm_units=4, **settings).scramble().save("run")
    position, state = np.zeros((5, 3), np.float32), np.zeros((5, 8), np.float32)
    position[0, 1], position[1, 0], position[2], state[3, 2] = np.nan, np.inf, -np.inf, np.nan
    mask = np.tile(np.int8([0, 0, 1, 1, 0]), (5, 1))
    inputs = {"observation_position": position, "observation_action_mask": mask, "state": state}
    answers = [Served(keras_a3c.export(run, "versions"))("sample", **inputs)]
    for suffix in FORMATS:
        file = load_file(keras_a3c.export(run, f"policy{suffix}"))
        answers.append(file(inputs | {"noise": np.full((5, 5), 0.5, np.float32)}))
        with_nan_noise = file(inputs | {"noise": np.full((5, 5), np.nan, np.float32)})
        assert set(with_nan_noise["action"]) <= {3, 4} and np.isnan(with_nan_noise["value"]).all()
    for answer in answers:
        assert set(answer["action"]) <= {3, 4}
        assert np.isnan(answer["value"]).tolist() == [True] * 4 + [False]


@pytest.mark.parametrize("suffix", FORMATS)
def test_the_json_beside_a_file_names_each_tensor_and_has_the_score_and_a_call(suffix):
    sample = ROOT / "tests/samples/format-3/clock"
    file = keras_a3c.export(sample / "export", f"policy{suffix}") if suffix == ".onnx" else None
    file = file or keras_a3c.export(ROOT / "tests/samples/format-2/board", f"policy{suffix}")
    description = json.loads(Path(f"{file}.json").read_text())
    tensors, example = description["inputs"] | description["outputs"], description["example"]
    assert "0.5 throughout gives the greedy action" in tensors["noise"]["use"]
    answer = load_file(file)(
        {n: np.array(x, tensors[n]["dtype"]) for n, x in example["inputs"].items()}
    )
    assert {name: x.tolist() for name, x in answer.items()} == example["outputs"]
    assert all(tensors[name]["shape"] == ["batch", *x.shape[1:]] for name, x in answer.items())
    if suffix == ".onnx":
        run_status = status(sample)
        score = (description["score"]["mean"], description["score"]["interval"])
        assert score == (run_status["best_score"], run_status["score_interval"])
        keras_a3c.export(sample, file, greedy=False)
    # There is no score: the ONNX file samples although the greedy policy was tested, and the LiteRT
    # file comes from a run that was stored without a test.
    assert json.loads(Path(f"{file}.json").read_text())["score"] is None


def digamma_torso(space):
    import keras

    return keras.layers.Lambda(lambda x: tf.math.digamma(2 + x * x))


@pytest.mark.parametrize("suffix", FORMATS)
def test_an_op_that_the_format_lacks_is_named(suffix):
    lab = Lab("CartPole-v1", torso=f"{__name__}:digamma_torso", lstm_units=0)
    with pytest.raises(ConfigError, match=r"digamma_torso uses Digamma, which \w+ lacks"):
        export_file(lab.network, lab.checkpoint().info, Path(f"policy{suffix}"))
    assert not os.listdir()


@pytest.mark.parametrize(
    ("name", "spoil"), [("value", lambda x: x + 0.01), ("action", lambda x: 1 - x)]
)
def test_a_file_that_disagrees_replaces_nothing(name, spoil, cartpole, monkeypatch, capsys):
    module = importlib.import_module(FORMATS[".onnx"].module)
    load = module.load

    def spoiled(content):
        file = load(content)
        return lambda inputs: (outputs := file(inputs)) | {name: spoil(outputs[name])}

    monkeypatch.setattr(module, "load", spoiled)
    Path("policy.onnx").write_text("earlier")
    assert main(["export", str(cartpole[0]), "--output", "policy.onnx"]) == 1
    assert f"the policy's {name} differs" in capsys.readouterr().err
    assert os.listdir() == ["policy.onnx"] and Path("policy.onnx").read_text() == "earlier"


@pytest.mark.parametrize(
    ("arguments", "missing_module", "message"),
    [
        (["export", "--output=policy.pt"], "", "has to end in .onnx or .tflite"),
        (["export", "--output=a.onnx", "--export_dir=b"], "", "Not both"),
        (["export", "--output=/dev/null/a.onnx"], "", "Cannot write --output"),
        (["export", "--output=a.onnx"], "tf2onnx", "pip install tf2onnx"),
        (["serve"], "uvicorn", "pip install uvicorn"),
        (["serve"], "simdjson", "pip install pysimdjson"),
    ],
)
def test_wrong_flags_and_missing_extras_are_explained(
    arguments, missing_module, message, cartpole, monkeypatch, capsys
):
    monkeypatch.setitem(sys.modules, missing_module, None)
    assert main([*arguments, str(cartpole[0])]) == 2
    assert message in capsys.readouterr().err and not os.listdir()
