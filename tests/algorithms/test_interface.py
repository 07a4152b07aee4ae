"""What has to hold for every algorithm in the table."""

import subprocess
import sys

import numpy as np
import pytest

from keras_a3c import Config
from keras_a3c.model.tracing import TracedOnce
from keras_a3c.settings.config import FIELDS
from keras_a3c.settings.variants import ALGORITHMS
from keras_a3c.training.lifecycle import make_learner
from keras_a3c.training.plan import make_plan
from tests.lab import Lab
from tests.processes import ENVIRONMENT


class Watched:
    def __init__(self, config):
        self.config, self.read = config, set()

    def __getattr__(self, name):
        self.read.add(name)
        return getattr(self.config, name)


@pytest.mark.parametrize("name", ALGORITHMS)
def test_an_algorithm_lists_exactly_the_learning_flags_that_it_reads(name):
    lab = Lab("tests.tasks:Aim", algorithm=name, envs_per_runner=4, lstm_units=0, hidden_units=(2,))
    kind, config = lab.plan.algorithm, Watched(lab.config)
    played, algorithm = lab.rollout.play(), kind(lab.network, config)
    payload = kind.on_runner(lab.network, config)(played.trajectory, played.truncations)
    TracedOnce(algorithm.update, jit_compile=False)(algorithm.combine([payload]), 1.0)
    assert set(kind.flags) == {
        flag for flag in config.read if FIELDS[flag].metadata["of_algorithm"]
    }


def test_planning_a_run_imports_no_tensorflow():
    program = f"""
import sys
from keras_a3c import Config
from keras_a3c.training.run import make_plan
for name in {list(ALGORITHMS)}:
    make_plan(Config(env_id="Pendulum-v1", algorithm=name), None, None)
print("tensorflow" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], env=ENVIRONMENT) == b"False\n"


@pytest.mark.parametrize("name", ALGORITHMS)
def test_updates_go_on_alike_once_xla_compiles_them(name, monkeypatch):
    small = {"envs_per_runner": 4, "num_local_steps": 4, "lstm_units": 0, "hidden_units": (2,)}
    small["num_minibatches"] = 1  # XLA shuffles otherwise
    plain = Lab("tests.tasks:Aim", algorithm=name, num_timesteps=64, **small).train().learner
    gradients = plain.algorithm.gradients_per_update()
    monkeypatch.setattr("keras_a3c.algorithms.learner.GRADIENTS_BEFORE_XLA", gradients)
    switched = Lab("tests.tasks:Aim", algorithm=name, num_timesteps=64, **small).train().learner
    must_compile = [
        learner._update._graph.function_def.attr["_XlaMustCompile"].b
        for learner in (plain, switched)
    ]
    assert must_compile == [False, True] and switched.updates == 3
    np.testing.assert_allclose(switched.weights, plain.weights, atol=1e-4)


@pytest.mark.parametrize(
    ("settings", "plain_updates"),
    [
        ({"num_timesteps": 16 * 4000}, 4000),
        ({"num_timesteps": 16 * 4001}, 500),
        ({"num_timesteps": 10**6, "stop_at_score": 1}, 4000),
        ({"num_timesteps": 10**6, "max_seconds": 60}, 4000),
    ],
)
def test_xla_compiles_early_only_in_a_run_that_is_sure_to_be_long(settings, plain_updates):
    batch = {"num_runners": 2, "envs_per_runner": 2, "num_local_steps": 4}
    config = Config(env_id="CartPole-v1", algorithm="a2c", lstm_units=0, **batch, **settings)
    learner = make_learner(make_plan(config, None, None, None))
    assert learner._update._calls_until_compiled == plain_updates
