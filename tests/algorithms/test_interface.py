"""What has to hold for every algorithm in the table."""

import re
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_a3c import Config
from keras_a3c.algorithms.on_policy import unroll
from keras_a3c.algorithms.on_policy.a2c import A2C
from keras_a3c.algorithms.optimizer import Optimizer
from keras_a3c.algorithms.steps import Steps
from keras_a3c.model.compiling.tracing import TracedOnce
from keras_a3c.settings.algorithm_settings import AlgorithmSettings, built_in_options
from keras_a3c.settings.resolved import GENERAL_OPTIONS
from keras_a3c.settings.variants import ONLINE_ALGORITHMS
from keras_a3c.training.learner_setup import make_learner
from keras_a3c.training.planning.plan import make_plan
from tests.lab import Lab
from tests.processes import ENVIRONMENT, ROOT

SMALL = {"envs_per_runner": 4, "num_local_steps": 4, "lstm_units": 0, "hidden_units": (2,)}


@pytest.mark.parametrize("name", ONLINE_ALGORITHMS)
def test_an_algorithm_reads_every_setting_that_it_declares(name, monkeypatch):
    read = set()

    def record_read(settings, attribute):
        read.add(attribute)
        return object.__getattribute__(settings, attribute)

    monkeypatch.setattr(AlgorithmSettings, "__getattribute__", record_read)
    lab = Lab("tests.tasks:Aim", algorithm=name, num_timesteps=64, **SMALL)
    algorithm, steps = lab.learner.algorithm, lab.rollout.play().steps
    assert type(steps) is Steps
    read -= set(algorithm.input_settings)  # making their variables is no use of them
    TracedOnce(algorithm.update, jit_compile=False)(
        algorithm.make_batch([lab.make_payload(steps)]), 1.0
    )
    public = {attribute for attribute in read if not attribute.startswith("_")}
    assert public - {"options"} == set(algorithm.Settings.options())


def test_only_the_files_that_declare_a_setting_or_inherit_it_name_it():
    own = built_in_options().keys() - GENERAL_OPTIONS.keys() - {"action_space"}  # Gymnasium's too
    # A name of one word is also plain English, so it counts only as a flag, a key or an attribute.
    names = "|".join(name if "_" in name else f"(--|--no|[.'\"]){name}" for name in own)
    naming = {
        file.relative_to(ROOT / "keras_a3c").as_posix()
        for file in (ROOT / "keras_a3c").rglob("*.py")
        if re.search(rf"({names})\b", file.read_text())
    }
    owners = [f"on_policy/{name}" for name in ("a2c", "policy_gradient", "ppo", "ppo_defaults")]
    owners += ["sac/algorithm", "replay/hindsight"]
    others = {"extensions/offline/algorithm.py", "extensions/offline/training.py"}
    others |= {"settings/keywords.py", "training/records/tags.py"}  # for editors and TensorBoard
    assert naming == others | {f"algorithms/{name}.py" for name in owners}


class WithAHead(A2C):
    """Also predicts a number of `info` from the policy's features."""

    info_names = ("is_success",)

    def __init__(self, network, config):
        super().__init__(network, config)
        self.head = keras.layers.Dense(1)
        self.head.build((None, network.feature_size))
        self.head_weights = {"kernel": self.head.kernel, "bias": self.head.bias}
        self.optimizer = Optimizer(network.named_weights() | self.head_weights, config)

    def variables(self):
        return super().variables() | self.head_weights

    def update(self, batch, remaining):
        with tf.GradientTape() as tape:
            predicted = self.head(unroll(self.network, batch).features)[..., 0]
            loss = tf.reduce_mean(tf.square(predicted - batch.info["is_success"]))
        return {"loss": loss} | self.optimizer.minimize(tape, loss, remaining)


def test_an_algorithm_adds_a_head_that_learns_from_info_and_is_checkpointed():
    settings = {"algorithm": f"{__name__}:WithAHead", "learning_rate": 0.02, "num_timesteps": 4000}
    lab = Lab("tests.tasks:Counter", **SMALL | settings | {"hidden_units": (8,)}).train()
    played = lab.rollout.play()
    assert played.steps.info["is_success"].var() > 0.1
    assert lab.learn(played)[0]["loss"] < 0.01
    np.testing.assert_array_equal(
        lab.checkpoint().optimizer["kernel"], lab.learner.algorithm.head.kernel
    )


def test_a_number_that_random_play_never_finds_in_info_gets_a_warning(capsys):
    for env_id, warned in (("tests.tasks:Counter", False), ("CartPole-v1", True)):
        make_plan(Config(env_id=env_id, algorithm=f"{__name__}:WithAHead"), None, None)
        assert ("reads info['is_success'], which no step" in capsys.readouterr().err) == warned


def test_planning_a_run_imports_no_tensorflow():
    program = f"""
import sys
from keras_a3c import Config
from keras_a3c.training.run import make_plan
for name in {list(ONLINE_ALGORITHMS)}:
    make_plan(Config(env_id="Pendulum-v1", algorithm=name), None, None)
print("tensorflow" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], env=ENVIRONMENT) == b"False\n"


@pytest.mark.slow
@pytest.mark.parametrize("name", ONLINE_ALGORITHMS)
def test_updates_give_the_same_weights_once_xla_compiles_them(name, monkeypatch):
    small = {"algorithm": name, "num_timesteps": 64, **SMALL}
    if name == "ppo":
        small["num_minibatches"] = 1  # XLA's random shuffle differs
    lab = Lab("tests.tasks:Aim", **small).train()
    plain, gradients = lab.learner, lab.plan.workload.gradient_steps
    monkeypatch.setattr("keras_a3c.algorithms.learner.GRADIENTS_BEFORE_XLA", gradients)
    switched = Lab("tests.tasks:Aim", **small).train().learner
    must_compile = [learner._update._graph.is_compiled for learner in (plain, switched)]
    assert must_compile == [False, True] and switched.updates == 3
    np.testing.assert_allclose(switched.weights, plain.weights, atol=1e-4)


@pytest.mark.parametrize(
    ("settings", "updates_before_xla"),
    [
        ({"num_timesteps": 16 * 1000}, 1000),
        ({"num_timesteps": 16 * 1001}, 125),
        ({"num_timesteps": 10**6, "stop_at_score": 1}, 1000),
        ({"num_timesteps": 10**6, "max_seconds": 60}, 1000),
    ],
)
def test_xla_compiles_early_only_in_a_run_that_is_sure_to_be_long(settings, updates_before_xla):
    batch = {"num_runners": 2, "envs_per_runner": 2, "num_local_steps": 4}
    config = Config(env_id="CartPole-v1", algorithm="a2c", lstm_units=0, **batch, **settings)
    learner = make_learner(make_plan(config, None, None, None))
    assert learner._update._calls_until_compiled == updates_before_xla
