"""Starting TensorFlow: oneDNN, devices, and the user's own Keras settings."""

import platform
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest

from keras_a3c.model.backend import start_tensorflow
from keras_a3c.serving.export import export_policy
from tests.lab import Lab
from tests.processes import ENVIRONMENT

_PRINT_ONEDNN_STATUS = """
import os
from keras_a3c.model.backend import claim_process, start_tensorflow
claim_process()  # makes the import of Keras faster
start_tensorflow()
from tensorflow.python.util._pywrap_util_port import IsMklEnabled
print(os.environ["TF_ENABLE_ONEDNN_OPTS"], IsMklEnabled())
"""


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="other builds may lack oneDNN")
@pytest.mark.parametrize(("setting", "expected"), [(None, "1 True"), ("0", "0 False")])
def test_onednn_is_on_for_any_cpu_unless_the_user_turns_it_off(monkeypatch, setting, expected):
    monkeypatch.delenv("TF_ENABLE_ONEDNN_OPTS", raising=False)
    if setting:
        monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", setting)
    assert (
        subprocess.check_output([sys.executable, "-c", _PRINT_ONEDNN_STATUS], text=True).strip()
        == expected
    )


@pytest.mark.slow
def test_keras_precision_settings_leave_the_network_in_float32_and_are_restored():
    expected = Lab("CartPole-v1", num_timesteps=64, num_local_steps=2, algorithm="a2c").train()
    try:
        keras.config.set_floatx("float64")
        keras.config.set_dtype_policy("mixed_float16")
        lab = Lab("CartPole-v1", num_timesteps=64, num_local_steps=2, algorithm="a2c").train()
        export_policy(lab.network, lab.checkpoint().info, Path("export"))
        assert (keras.config.floatx(), keras.config.dtype_policy().name) == (
            "float64",
            "mixed_float16",
        )
    finally:
        keras.config.set_floatx("float32")
        keras.config.set_dtype_policy("float32")
    np.testing.assert_array_equal(lab.learner.weights, expected.learner.weights)


@pytest.mark.slow
def test_another_keras_backend_is_refused_in_a_script_and_overridden_in_a_worker():
    # Importing TensorFlow sets the log level to 1, and workers inherit that from their parent.
    environment = ENVIRONMENT | {"KERAS_BACKEND": "torch", "TF_CPP_MIN_LOG_LEVEL": "1"}
    program = """
import os, keras_a3c
try:
    keras_a3c.train(keras_a3c.Config(env_id="CartPole-v1"))
except keras_a3c.ConfigError as error:
    print(error, os.listdir())
from keras_a3c.model.backend import start_tensorflow_in_worker
start_tensorflow_in_worker()
import keras
print(keras.backend.backend(), os.environ["TF_CPP_MIN_LOG_LEVEL"])
"""
    refusal, worker = subprocess.check_output(
        [sys.executable, "-c", program], env=environment, text=True
    ).splitlines()
    assert "torch. Set KERAS_BACKEND=tensorflow" in refusal and refusal.endswith("[]")
    assert worker == "tensorflow 3"


@pytest.mark.parametrize(
    ("device", "calls", "name"),
    [("auto", [("growth", "a GPU", True)], "/GPU:0"), ("cpu", [("visible", [], "GPU")], "/CPU:0")],
)
def test_gpu_memory_grows_on_demand_and_device_cpu_hides_the_gpu(device, calls, name, monkeypatch):
    recorded = []
    monkeypatch.setattr("tensorflow.config.list_physical_devices", lambda _: ["a GPU"])
    monkeypatch.setattr(
        "tensorflow.config.set_visible_devices", lambda *a: recorded.append(("visible", *a))
    )
    monkeypatch.setattr(
        "tensorflow.config.experimental.set_memory_growth",
        lambda *a: recorded.append(("growth", *a)),
    )
    assert (start_tensorflow(device=device), recorded) == (name, calls)
