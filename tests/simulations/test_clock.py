"""Discounting by elapsed time, against slow formulas that know only the clock's readings."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import keras_a3c
from keras_a3c import Config, ConfigError
from keras_a3c.algorithms.replay.batches import n_step_returns
from keras_a3c.algorithms.replay.memory import Replay
from keras_a3c.algorithms.returns import gae, vtrace
from keras_a3c.cli.main import main
from keras_a3c.envs.checks.probe import BEFORE_TRAINING
from keras_a3c.envs.simulations.clock import Clock
from keras_a3c.model.moments import RETURNS
from keras_a3c.training.planning.plan import make_plan
from tests.games import TIC_TAC_TOE
from tests.lab import Lab

GAMMA, UNIT = 0.8, 2.0


JOBS = "tests.simulations.tasks:TwoJobs"
UNEVEN = {"minutes": [0, 3], "shift": 12, "chance_to_end": 0.1}


@pytest.fixture(scope="module")
def lab():
    flags = {"elapsed": "minutes", "time_unit": UNIT, "gamma": GAMMA, "num_local_steps": 24}
    return Lab(JOBS, env_kwargs=UNEVEN, envs_per_runner=3, lstm_units=0, **flags).scramble()


def minutes_of(steps):
    return 3.0 * (steps.rewards == 3)  # only the job that pays 3 takes any time


def slow_return(steps, t, row, n, final_values, values):
    """Discounts each of up to `n` rewards, and the value after them, by the minutes since `t`."""
    total, since = 0.0, 0.0
    for k in range(t, min(t + n, len(steps.rewards))):
        total += GAMMA ** (since / UNIT) * steps.rewards[k, row]
        since += minutes_of(steps)[k, row]
        if steps.terminated[k, row]:
            return total
        if steps.truncated[k, row]:
            return total + GAMMA ** (since / UNIT) * final_values[k, row]
    return total + GAMMA ** (since / UNIT) * values[k + 1, row]


def values_of(lab, steps):
    observations = steps.final_observations
    first, state = np.ones(observations["observation"].shape[:2], bool), np.zeros((3, 0), "f")
    blank = np.zeros((3, lab.network.state_size), np.float32)
    inputs = lab.network.encode(observations, first, blank, steps.samples)
    return np.asarray(lab.network.policy(inputs, first, state)[1])


@pytest.mark.parametrize("lambda_", [0.0, 0.7, 1.0])
def test_gae_and_vtrace_are_mixtures_of_returns_that_are_discounted_by_the_clock(lab, lambda_):
    steps = lab.rollout.play().steps
    assert steps.truncated.any() and steps.terminated.any() and not minutes_of(steps).all()
    values = np.vstack([steps.state_values, steps.bootstrap_value])
    finals, expected = values_of(lab, steps), np.zeros(steps.rewards.shape)
    for t, row in np.ndindex(expected.shape):
        left = len(expected) - t
        for n in range(1, left + 1):
            weight = lambda_ ** (n - 1) * (1 if n == left else 1 - lambda_)
            expected[t, row] += weight * slow_return(steps, t, row, n, finals, values)
    arrays = steps.rewards + steps.truncation_values, steps.discounts, values[:-1], values[-1]
    np.testing.assert_allclose(gae(*arrays, lambda_)[1], expected, atol=1e-4)
    np.testing.assert_allclose(vtrace(*arrays, 0 * values[1:], lambda_)[1], expected, atol=1e-4)


@pytest.mark.parametrize("n", [1, 4])
def test_replays_returns_are_discounted_by_the_clock(lab, n):
    steps, replay = lab.rollout.play().steps, Replay(1000, 24)
    replay.add(steps.without("bootstrap_value"))
    windows = replay.windows(np.arange(len(replay)), 0, n)
    [returns], [discounts], [index] = n_step_returns(windows, 0, 1, n, GAMMA)
    # Here the value of an observation is its one number.
    shown = windows.observations["observation"][..., 0]
    targets = dict(
        zip(shown[0], returns + discounts * shown[index, range(len(index))], strict=True)
    )
    values, finals = (
        x["observation"][..., 0] for x in (steps.observations, steps.final_observations)
    )
    for t, row in np.ndindex(len(values) - n, 3):
        expected = slow_return(steps, t, row, n, finals, values)
        assert targets[values[t, row]] == pytest.approx(expected, abs=1e-5)


def test_the_rewards_scale_is_that_of_returns_discounted_by_the_clock():
    flags = {"elapsed": "minutes", "time_unit": UNIT, "gamma": GAMMA, "envs_per_runner": 1}
    played = Lab(JOBS, env_kwargs={"minutes": [0, 3], "shift": 1e9}, **flags).rollout.play()
    rewards, minutes = played.steps.rewards[:, 0], minutes_of(played.steps)[:, 0]
    starts = np.cumsum(minutes) - minutes
    expected = sum(
        rewards[k] * GAMMA ** ((starts[t] - starts[k]) / UNIT)
        for t in range(len(rewards))
        for k in range(t + 1)
    )
    assert played.moments[RETURNS].total == pytest.approx(expected, rel=1e-5)


def test_a_move_in_a_game_lasts_until_its_seat_moves_again():
    lab = Lab(TIC_TAC_TOE, envs_per_runner=2, gamma=GAMMA, lstm_units=0)

    class FirstSeatIsSlow(Clock):
        def of_step(self, infos, playing):
            return np.float32(playing * [5, 1, 5, 1])

    lab.rollout._clock = FirstSeatIsSlow("minutes")
    discounts = lab.rollout.play().steps.discounts
    np.testing.assert_allclose(discounts[discounts > 0], GAMMA ** ((5 + 1) / 2), rtol=1e-6)
    assert (discounts > 0).sum() > 10


def planned(env_id=JOBS, env_fn=None, **flags):
    return make_plan(
        Config(env_id=env_id, **flags), env_fn, None, BEFORE_TRAINING._replace(steps=1)
    )


@settings(max_examples=4, deadline=None)
@given(st.floats(1e-9, 1e12), st.integers(0, 100))
def test_neither_the_clocks_unit_nor_the_seed_changes_a_steps_discount(scale, seed):
    config = planned(elapsed="minutes", env_kwargs={"scale": scale}, seed=seed).config
    usual = planned(elapsed="minutes").config
    assert usual.time_unit == pytest.approx(5.5, abs=0.6)
    np.testing.assert_allclose(
        Clock.of(config).in_units(scale * np.array([1, 10])),
        Clock.of(usual).in_units(np.array([1, 10])),
        rtol=2e-7,
    )


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["impala", "sac"])
def test_whole_runs_learn_the_same_weights_if_the_clock_is_rescaled_or_steps_are_even(algorithm):
    def weights(clock, **env_kwargs):
        flags = {"num_timesteps": 400, "envs_per_runner": 2, "num_local_steps": 16, "lstm_units": 0}
        budget = BEFORE_TRAINING._replace(steps=1)
        lab = Lab(
            JOBS, None, budget, algorithm=algorithm, elapsed=clock, env_kwargs=env_kwargs, **flags
        )
        return lab.train().learner.weights

    even = {"minutes": [7, 7], "chance_to_end": 0.05}
    np.testing.assert_array_equal(weights(None, **even), weights("minutes", **even, scale=1 / 3))
    uneven = weights("minutes")
    np.testing.assert_array_equal(uneven, weights("minutes", scale=60))
    assert not np.allclose(uneven, weights(None))


@pytest.mark.slow
@pytest.mark.parametrize(("clock", "score"), [("minutes", 200), (None, 60)])
def test_with_a_clock_the_agent_earns_the_most_per_minute(clock, score):
    flags = {"elapsed": clock, "num_timesteps": 80_000, "lstm_units": 0}
    assert Lab(JOBS, budget=BEFORE_TRAINING, **flags).train().score(episodes=10) == score


@pytest.mark.parametrize(
    ("flags", "clock"),
    [
        ({}, ("elapsed", 4)),  # the last step of an episode has no length, and is left out
        ({"time_unit": 60}, ("elapsed", 60)),
        ({"elapsed": "none"}, (None, 1)),
        ({"env_kwargs": {"has_clock": False}}, (None, 1)),
    ],
)
def test_a_simulations_clock_is_used_unasked(flags, clock):
    assert Clock.of(planned("tests.simulations.tasks:simulated", **flags).config) == clock


def test_a_number_named_elapsed_is_no_clock_in_any_other_environment():
    assert planned(env_kwargs={"info": {"elapsed": 3}}).config.elapsed is None


@pytest.mark.parametrize(
    ("info", "cause"),
    [
        ({"minute": 1}, r"needs info\['minutes'\] from every step.*Did you mean minute"),
        ({"minutes": -1}, "is -1, but a step cannot take less than 0"),
        ({"minutes": None}, "is None, and not a finite number"),
        ({"minutes": 0}, "no time passed in 5,000 steps"),
    ],
)
def test_a_wrong_duration_is_named(info, cause):
    with pytest.raises(ConfigError, match=cause):
        planned(elapsed="minutes", env_kwargs={"info": info})


@pytest.mark.parametrize(
    ("arguments", "warns"),
    [
        ([JOBS], True),
        ([JOBS, "--elapsed=minutes"], False),
        ([JOBS, "--elapsed=none"], False),
        (["tests.simulations.tasks:Days"], False),
    ],
)
def test_check_points_to_the_clock_if_actions_decide_the_number_of_steps(arguments, warns, capsys):
    assert main(["check", "--json", *arguments]) == 0
    warnings = "".join(json.loads(capsys.readouterr().out)["warnings"])
    assert ("--elapsed=NAME. Its info has 'minutes'" in warnings) == warns == bool(warnings)


def test_a_logs_steps_are_replayed_with_their_durations():
    keras_a3c.evaluate("random", env_id=JOBS, episodes=3, record="log.csv")
    flags = {"algorithm": "sac", "imitate": "log.csv", "elapsed": "minutes", "time_unit": 2}
    lab = Lab(JOBS, **flags)
    lab.plan.extensions.start(lab.learner, None, 0)
    log = lab.learner.algorithm._log
    rewards, elapsed = (log.column(name, np.arange(len(log))) for name in ("rewards", "elapsed"))
    assert set(zip(rewards, elapsed, strict=True)) == {(0, 0), (1, 0.5), (3, 5)}
    header, first, *rest = Path("log.csv").read_text().splitlines()
    for cell, cause in [("", "row 2, column 'info_minutes' is empty"), ("-2", "has -2 as minutes")]:
        row = first.rpartition(",")[0] + "," + cell
        Path("log.csv").write_text("\n".join(itertools.chain([header, row], rest)))
        with pytest.raises(ConfigError, match=cause):
            Lab(JOBS, **flags)
