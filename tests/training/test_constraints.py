"""Keeping limits on numbers in `info`."""

import json

import numpy as np
import pytest

import keras_a3c
from keras_a3c import Config
from keras_a3c.algorithms.multipliers import Multipliers
from keras_a3c.algorithms.steps import Steps
from keras_a3c.experiments.trial import _read_outcome
from keras_a3c.storage.run_folder import RunFolder
from tests.training.apprentice import Apprentice

SPEEDING = "tests.rules:Speeding"


def steps_at(speed, reward_unit=1.0, cost_unit=1.0):
    ones = np.ones((2, 2), np.float32)
    info = {"wear": ones * speed**2 * cost_unit}
    return Steps(rewards=ones * speed * reward_unit, info=info, playing=ones > 0)


@pytest.mark.parametrize(("reward_unit", "cost_unit"), [(1, 1), (1e4, 1e-3), (1e-3, 1e4)])
@pytest.mark.parametrize("served_wear", [1.0, 1.3], ids=["as trained", "greedy wears more"])
def test_a_multiplier_finds_the_price_at_which_the_served_policy_keeps_the_limit(
    reward_unit, cost_unit, served_wear
):
    multipliers, speed = Multipliers.of({"wear": 0.25 * cost_unit}), 1.0
    for update in range(1000):
        multipliers.add_training(steps_at(speed, reward_unit, cost_unit), 0.002)
        if update % 20 == 0:
            multipliers["wear"].add_evaluation(served_wear * speed**2 * cost_unit, 1000)
            multipliers = Multipliers.of({}, json.loads(json.dumps(multipliers.to_json())))
        # The agent slowly nears the speed that maximises speed - price * speed^2.
        price = multipliers["wear"].value * cost_unit / reward_unit
        speed += 0.05 * (min(1, 1 / (2 * price)) - speed)
    assert 0.23 < served_wear * speed**2 <= 0.25


def test_a_limit_that_does_not_bind_costs_almost_nothing():
    multipliers = Multipliers.of({"wear": 2.0})
    for _ in range(500):
        multipliers.add_training(steps := steps_at(1.0), 0.002)
    np.testing.assert_allclose(multipliers.with_penalties(steps).rewards, steps.rewards, rtol=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"num_timesteps": 60_000, "lstm_units": 0, "gamma": 0.5},
        {
            "num_timesteps": 8000,
            "algorithm": "sac",
            "gamma": 0.5,
            "batch_size": 32,
            "hidden_units": (32,),
        },
    ],
    ids=["ppo", "sac"],
)
def test_an_agent_learns_the_best_speed_that_a_limit_allows(settings):
    result = Apprentice(SPEEDING, constraints={"wear": 0.25}, **settings).train_until().evaluate(1)
    assert 0.38 < result.mean / 10 < 0.53


@pytest.mark.slow
@pytest.mark.usefixtures("shared_fork_server")
def test_a_limit_that_no_policy_keeps_comes_first_and_its_multiplier_is_stored():
    seen = []
    config = Config(env_id=SPEEDING, constraints={"wear": -1}, num_timesteps=4000, lstm_units=0)
    run = keras_a3c.train(config, [seen.append])
    assert run.verdict.startswith("The policy breaks the limit on 'wear'.")
    assert seen[-1]["multiplier/wear"] > 1
    assert RunFolder(run.run_dir).latest(print).multipliers["wear"]["log_size"] > 0
    assert _read_outcome(run.run_dir, "complete")[:2] == ("diverged", None)  # as a trial of `tune`
    assert keras_a3c.evaluate(run.export_dir).constraints["wear"].is_broken
