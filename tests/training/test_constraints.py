"""Keeping limits on numbers in `info`."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import keras_a3c
from keras_a3c import Config
from keras_a3c.algorithms.steps import Steps
from keras_a3c.experiments.trial import _read_outcome
from keras_a3c.extensions.constraints.multipliers import Multipliers
from keras_a3c.settings.limits import Bound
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
    multipliers, speed = Multipliers({"wear": Bound(0.25 * cost_unit)}), 1.0
    for update in range(1000):
        multipliers.add_training(steps_at(speed, reward_unit, cost_unit), 0.002)
        if update % 20 == 0:
            multipliers["wear"].add_evaluation(served_wear * speed**2 * cost_unit, 1000)
            multipliers = Multipliers({}, json.loads(json.dumps(multipliers.to_json())))
        # The agent slowly nears the speed that maximises speed - price * speed^2.
        price = multipliers["wear"].value * cost_unit / reward_unit
        speed += 0.05 * (1 / max(1, 2 * price) - speed)
    assert 0.23 < served_wear * speed**2 <= 0.25


def test_a_limit_that_stops_binding_comes_to_cost_nothing():
    multipliers = Multipliers({"wear": Bound(0.5)})
    for speed in [1.0] * 50 + [0.1] * 500:
        multipliers.add_training(steps := steps_at(speed), 0.002)
    assert multipliers.was_any_broken()
    np.testing.assert_array_equal(multipliers.with_penalties(steps).rewards, steps.rewards)


def random_trajectories(random, count=3):
    """Consecutive trajectories of three rows, with costs from 0 to 1."""
    first = random.random((count, 5, 3)) < 0.3
    first[0, 0] = True
    return [
        Steps(
            rewards=np.float32(random.normal(size=(5, 3))),
            info={"cost": np.float32(random.random((5, 3)))},
            playing=np.ones((5, 3), bool),
            stream=np.tile(np.arange(3), (5, 1)),
            first=each,
        )
        for each in first
    ]


@given(st.integers(0, 2**32), st.sampled_from([Bound(1.0), Bound(15.0, per_episode=True)]))
def test_a_slack_limit_changes_no_reward(seed, bound):
    multipliers = Multipliers({"cost": bound})
    for steps in random_trajectories(np.random.default_rng(seed)):
        multipliers.add_training(steps, 0.01)
        multipliers["cost"].add_evaluation(bound.limit, 100)
        np.testing.assert_array_equal(multipliers.with_penalties(steps).rewards, steps.rewards)


@given(st.integers(0, 2**32), st.floats(0.1, 3))
def test_an_episode_pays_half_the_multiplier_up_to_its_limit_and_all_of_it_beyond(seed, limit):
    multipliers, sums = Multipliers({"cost": Bound(limit, per_episode=True)}), [0.0] * 3
    multipliers["cost"].add_evaluation(2 * limit, 100)
    for steps in random_trajectories(np.random.default_rng(seed)):
        multipliers.add_training(steps, 0.001)
        paid = (steps.rewards - multipliers.with_penalties(steps).rewards) / multipliers[
            "cost"
        ].value
        for (time, row), cost in np.ndenumerate(steps.info["cost"]):
            before = 0.0 if steps.first[time, row] else sums[row]
            within, sums[row] = min(cost, max(0, limit - before)), before + cost
            assert paid[time, row] == pytest.approx(within / 2 + (cost - within), abs=1e-4)


@pytest.mark.slow
def test_a_run_under_slack_limits_ends_with_the_same_policy_and_score_as_one_under_none():
    settings = {"env_id": SPEEDING, "num_timesteps": 6000, "lstm_units": 0, "synchronous": True}
    limits = [{}, {"constraints": {"wear": 1.5}}, {"episode_constraints": {"wear": 11}}]
    runs = [keras_a3c.train(Config(num_runners=1, **settings, **each)) for each in limits]
    free, *limited = (RunFolder(run.run_dir).best() for run in runs)
    for policy in limited:
        np.testing.assert_equal(policy.weights, free.weights)
        assert policy.score == free.score


@pytest.mark.slow
def test_an_agent_spends_what_a_limit_on_an_episodes_sum_allows_and_does_not_stall():
    settings = {"num_timesteps": 100_000, "lstm_units": 0, "synchronous": True, "num_runners": 1}
    config = Config(env_id="tests.rules:Tolls", episode_constraints={"toll": 2}, **settings)
    run = keras_a3c.train(config)
    assert run.best_score == 2 and "The mean sum of info['toll'] in an episode is 2" in run.verdict
    assert keras_a3c.evaluate(run.export_dir).lengths == [6] * 10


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
def test_a_limit_that_no_policy_keeps_comes_first_and_its_multiplier_is_stored():
    seen = []
    config = Config(env_id=SPEEDING, constraints={"wear": -1}, num_timesteps=4000, lstm_units=0)
    run = keras_a3c.train(config, [seen.append])
    assert run.verdict.startswith("The policy breaks the limit on 'wear'.")
    assert seen[-1]["multiplier/wear"] > 1
    assert RunFolder(run.run_dir).latest(print).extensions["constraints"]["wear"]["log_size"] > 0
    assert _read_outcome(run.run_dir, "complete")[:2] == ("diverged", None)  # as a trial of `tune`
    assert keras_a3c.evaluate(run.export_dir).constraints["wear"].is_broken
