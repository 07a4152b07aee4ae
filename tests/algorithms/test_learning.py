"""Each algorithm learns tasks whose answers are known."""

import numpy as np
import pytest

from keras_a3c.settings.variants import ONLINE_ALGORITHMS
from tests.lab import FEW_STEPS, Lab


@pytest.mark.parametrize(
    "algorithm",
    [
        pytest.param(name, marks=() if name == "ppo" else pytest.mark.slow)
        for name in ONLINE_ALGORITHMS
        if name != "sac"
    ],
)
def test_the_lstm_solves_a_memory_task(algorithm):
    assert Lab("tests.tasks:Recall", algorithm=algorithm, num_timesteps=25_000).train().score() == 1


@pytest.mark.slow
def test_the_larger_of_two_rare_rewards_is_preferred():
    lab = Lab("tests.tasks:RareChoice", lstm_units=0, num_timesteps=150_000, greedy=False)
    # Sampling takes the better action over 90% of the time.
    assert lab.train().score(episodes=50) > 1.9


@pytest.mark.slow
def test_a_dict_of_many_entries_is_learned_as_the_one_vector_that_it_becomes():
    joined, vector = (
        Lab(
            "tests.user_envs:Readings",
            env_kwargs={"count": 20, "as_dict": as_dict},
            lstm_units=0,
            num_timesteps=8000,
            **FEW_STEPS,
        ).train()
        for as_dict in (True, False)
    )
    np.testing.assert_array_equal(joined.learner.weights, vector.learner.weights)
    assert joined.score(episodes=20) > 9


@pytest.mark.slow
def test_muon_solves_the_memory_task():
    assert (
        Lab("tests.tasks:Recall", optimizer="muon", num_timesteps=15_000, **FEW_STEPS)
        .train()
        .score()
        == 1
    )


@pytest.mark.slow
def test_without_the_lstm_the_memory_task_stays_a_guess():
    assert Lab("tests.tasks:Recall", lstm_units=0, num_timesteps=25_000).train().score() < 0.65


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "lstm_units"), [("ppo", 0), ("a2c", 16), ("a3c", 0), ("impala", 16)]
)
def test_a_continuous_task_is_learned(algorithm, lstm_units):
    # Ignoring the observation scores 0.5 at best.
    lab = Lab("tests.tasks:Aim", algorithm=algorithm, lstm_units=lstm_units, num_timesteps=50_000)
    assert lab.train().score() > 0.85


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "dtype", "row_axis"),
    [
        ((16, 20, 3), "uint8", 0),
        ((3, 16, 20), "uint8", 1),
        ((16, 20, 1), "float32", 0),
        ((16, 20), "float32", 0),
        ((7, 7, 3), "uint8", 0),
    ],
)
def test_every_layout_of_an_image_is_learned(shape, dtype, row_axis):
    kwargs = {"shape": shape, "dtype": dtype, "row_axis": row_axis}
    lab = Lab(
        "tests.tasks:WhichHalf",
        env_kwargs=kwargs,
        lstm_units=0,
        num_local_steps=8,
        num_timesteps=2000,
    )
    assert lab.train().score() == 1


@pytest.mark.slow
def test_minigrid_is_learned_with_the_factory_that_the_refusal_suggests():
    lab = Lab("tests.tasks:minigrid_without_mission", lstm_units=0, num_timesteps=50_000)
    assert lab.train().score(episodes=2) > 0.9


@pytest.mark.slow
def test_a_users_torso_learns():
    lab = Lab(
        "tests.tasks:Recall", torso="tests.tasks:dense_torso", num_timesteps=15_000, **FEW_STEPS
    )
    assert lab.train().score() == 1


@pytest.mark.parametrize("algorithm", ["ppo", "impala"])
def test_an_endless_task_cut_by_a_time_limit_is_worth_its_whole_sum(algorithm):
    # A reward of 1 for ever is worth 1 / (1 - 0.8). Treating truncation as the end gives under 2.
    lab = Lab(
        "tests.tasks:Endless",
        algorithm=algorithm,
        max_episode_length=2,
        gamma=0.8,
        lstm_units=0,
        normalize_rewards=False,
        normalize_observations=False,
        learning_rate=0.01,
        num_local_steps=4,
        num_timesteps=10_000,
    )
    np.testing.assert_allclose(lab.train().rollout.play().steps.state_values, 5, atol=0.1)
