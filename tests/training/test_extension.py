"""An extension from outside the package, as the docs show it."""

import re

import pytest

import keras_a3c
from keras_a3c import Config, ConfigError
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.planning.plan import make_plan
from tests.processes import ROOT
from tests.tasks import Counter


class Dock(Counter):
    """Choice 1 charges, which costs a little."""

    def step(self, action):
        observation, _, *flags, _ = super().step(action)
        return observation, -0.1 * action, *flags, {"charging": action}


@pytest.fixture
def train_with_bonus():
    page = (ROOT / "docs/architecture.md").read_text()
    exec(
        re.search(r"```python\n(import keras_a3c\n\n\nclass Early.*?)```", page, re.S)[1],
        names := {},
    )
    return names["train_with_bonus"]


SETTINGS = {"env_id": f"{__name__}:Dock", "run_dir": "run", "num_runners": 1, "lstm_units": 0}


@pytest.mark.slow
def test_it_changes_what_is_learned_and_its_state_survives_a_resume(train_with_bonus):
    seen, settings = (
        [],
        SETTINGS | {"envs_per_runner": 4, "eval_episodes": 0, "exploration_bonus": 0},
    )
    paid = train_with_bonus(Config(num_timesteps=4000, **settings), [seen.append])
    assert keras_a3c.evaluate(paid.export_dir).mean == pytest.approx(-0.3)
    assert seen[-1]["bonus/steps"] > 0
    unpaid = train_with_bonus(Config(num_timesteps=20_000, **settings))
    assert keras_a3c.evaluate(unpaid.export_dir).mean == 0
    assert RunFolder("run").latest(print).extensions == {"EarlyBonus": unpaid.steps}


def test_an_algorithm_that_sends_no_steps_refuses_it(train_with_bonus):
    with pytest.raises(ConfigError, match="EarlyBonus changes the steps, which --algorithm=a3c"):
        train_with_bonus(Config(algorithm="a3c", **SETTINGS))


def test_a_class_in_place_of_an_instance_is_refused():
    with pytest.raises(ConfigError, match="instances"):
        keras_a3c.train(Config(**SETTINGS), extensions=[keras_a3c.Extension])


def test_a_hook_that_a_built_in_extension_also_has_is_refused():
    class Hooked(keras_a3c.Extension):
        def runner_hook(self):
            return object()

    config = Config(env_id="CartPole-v1", imitate="random")
    plan = make_plan(config, None, None, None, extensions=[Hooked()])
    with pytest.raises(ConfigError, match="imitation and Hooked each have a runner_hook"):
        plan.extensions.sole("runner_hook")
