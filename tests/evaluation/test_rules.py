"""Rules as policies, and the comparison with a baseline."""

import functools
import json

import gymnasium
import numpy as np
import pytest

import keras_a3c
from keras_a3c import ConfigError
from keras_a3c.cli.main import main
from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.evaluation.baseline import compare, describe_baseline
from keras_a3c.evaluation.limits import measure_limits
from keras_a3c.settings.limits import Bound
from tests import rules

DOORS, HEATER = "tests.rules:Doors", "tests.rules:Heater"


def by_hand(env, rule, seed):
    observation, score, ended = env.reset(seed=seed)[0], 0.0, False
    while not ended:
        observation, reward, *flags, _ = env.step(np.float32([rule(observation)]))
        score, ended = score + reward, any(flags)
    return score


def episodes_with(scores):
    return [Episode(number, score, 1, False, {}) for number, score in enumerate(scores)]


def heaters(num_envs):
    return gymnasium.vector.SyncVectorEnv([rules.Heater] * 3)


@pytest.mark.parametrize("rule", ["tests.rules:PID", rules.PID, rules.PID(), rules.PID().__call__])
@pytest.mark.parametrize("env_fn", [rules.Heater, functools.partial(heaters, 3)])
def test_each_episode_gets_a_new_rule_and_scores_as_a_plain_loop_does(rule, env_fn):
    result = keras_a3c.evaluate(rule, env_fn=lambda: env_fn(), episodes=5)
    expected = [by_hand(rules.Heater(), rules.PID(), seed) for seed in result.seeds]
    assert result.scores == pytest.approx(expected, rel=1e-5)


def test_a_rule_gets_the_observation_in_its_own_form_with_its_mask_and_info():
    seen = []

    def rule(observation, info, action_mask):
        assert type(observation["shut"]) is int and observation["noise"].shape == (2,)
        assert action_mask.tolist() == [door != observation["shut"] for door in range(3)]
        seen.append(info["=time"])
        return (observation["shut"] + 1) % 3

    keras_a3c.evaluate(rule, env_id=DOORS, episodes=2)
    assert seen == [0, 1, 2] * 2


@pytest.mark.parametrize(
    ("env_id", "rule", "message"),
    [
        (
            "CartPole-v1",
            lambda _: 2,
            "set action to 2, which is outside the range from 0 to 1",
        ),
        ("CartPole-v1", lambda _: 0.5, "not a whole number"),
        ("CartPole-v1", lambda _: None, "returned None, which is not an action of Discrete"),
        ("CartPole-v1", lambda _: "1", "returned '1', which is not an action"),
        (HEATER, lambda _: [1, 1], r"returned \[1, 1\], which is not an action"),
        (HEATER, lambda _: 2.5, "outside the range from -2 to 2"),
        (HEATER, lambda _: np.nan, "not a finite number"),
        (DOORS, lambda seen, action_mask: seen["shut"], "which the mask forbids"),
        (None, "tests.rules:lean", "Name one with --env_id"),
    ],
)
def test_a_rules_mistake_is_named(env_id, rule, message):
    with pytest.raises(ConfigError, match=message):
        keras_a3c.evaluate(rule, env_id=env_id)


def test_a_rules_exception_comes_with_the_traceback_through_its_code(capsys):
    assert main(["evaluate", "tests.rules:broken", "--env_id=CartPole-v1"]) == 2
    error = capsys.readouterr().err
    assert "return 1 // 0" in error and "The rule tests.rules:broken failed: ZeroDivision" in error


def test_a_baseline_plays_the_same_seeds(cartpole, capsys):
    command = ["evaluate", str(cartpole[0]), "--baseline=tests.rules:lean", "--episodes=12"]
    assert main([*command, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    alone = keras_a3c.evaluate(rules.lean, env_id="CartPole-v1", episodes=12)
    assert result["seeds"] == alone.seeds and result["baseline"]["mean"] == alone.mean
    assert result["baseline"]["difference"] == pytest.approx(result["mean"] - alone.mean)
    assert result["baseline"]["wins"] == 0 and result["baseline"]["interval"][1] < 0
    assert main(command) == 0
    assert "is clearly worse than tests.rules:lean" in capsys.readouterr().out


def test_random_play_as_a_baseline_keeps_to_the_mask():
    result = keras_a3c.evaluate(rules.highest_open, env_id=DOORS, baseline="random", episodes=30)
    assert result.baseline.is_beaten and 2 < result.baseline.mean < 4  # the mean door pays 1


@pytest.mark.parametrize("episodes", [2, 10, 100])
@pytest.mark.parametrize("draw", ["normal", "won or lost", "skewed"])
def test_equal_policies_are_seldom_told_apart(episodes, draw):
    random = np.random.default_rng(0)
    scores = {
        "normal": random.normal(size=(4000, 2, episodes)),
        "won or lost": random.integers(2, size=(4000, 2, episodes)).astype(float),
        "skewed": random.lognormal(0, 2, (4000, 2, episodes)),
    }[draw]
    results = [compare(episodes_with(own), "rule", episodes_with(its)) for own, its in scores]
    assert np.mean([result.clear for result in results]) <= 0.05


def test_a_difference_whose_interval_leaves_out_0_is_never_called_noise():
    result = compare(episodes_with([10, 11]), "rule", episodes_with([0, 1.1]))
    assert result.interval[0] > 0 and "rests on too few episodes" in describe_baseline(result)


def test_a_small_gain_is_clear_through_luck_that_both_policies_share():
    luck, noise = np.random.default_rng(0).normal(size=(2, 20))
    assert compare(
        episodes_with(100 * luck + 2 + noise), "rule", episodes_with(100 * luck)
    ).is_beaten


def test_a_limits_interval_covers_the_mean_over_steps_where_long_episodes_cost_more():
    random, covered = np.random.default_rng(0), []
    for _ in range(300):
        lengths = random.choice([10, 90], 60)
        costs = (lengths == 90) + random.normal(0, 0.2, 60)
        episodes = [
            Episode(0, 0, length, False, {}, step_means={"cost": cost})
            for length, cost in zip(lengths, costs, strict=True)
        ]
        low, high = measure_limits(episodes, {"cost": Bound(1)})["cost"].interval
        covered.append(low < 0.9 < high)
    assert 0.91 < np.mean(covered) < 0.99


def test_evaluate_shows_each_limit(capsys):
    command = ["evaluate", "random", "--env_id=tests.rules:Speeding", "--episodes=200"]
    assert main([*command, '--constraints={"wear": 0.25}']) == 0  # random play wears by 1/3
    assert "info['wear'] is 0.3" in (said := capsys.readouterr().out) and "breaks its limit" in said


def test_evaluate_measures_a_limit_on_an_episodes_sum():
    limits = {"episode_constraints": {"wear": 2}}
    wear = keras_a3c.evaluate(lambda _: 0.5, env_fn=rules.Speeding, **limits).constraints["wear"]
    assert (wear.mean, wear.per_episode, wear.is_broken) == (2.5, True, True)


@pytest.mark.parametrize("wear", [np.inf, np.nan, 1e39, "high", None])
def test_a_cost_that_is_no_finite_number_is_an_error_and_never_0(wear):
    env = {"env_id": "tests.rules:Speeding", "env_kwargs": {"last_wear": wear}}
    with pytest.raises(ConfigError, match=r"info\['wear'\] is .*not a finite number"):
        keras_a3c.evaluate("random", constraints={"wear": 1}, **env)
    assert keras_a3c.evaluate("random", **env).mean > 0  # without a limit, it does not matter


def test_a_baseline_that_breaks_a_limit_is_said_to_first(capsys):
    flags = ["--env_id=tests.rules:Speeding", '--constraints={"wear": 0.5}']
    assert main(["evaluate", "random", "--baseline=tests.rules:full_speed", *flags]) == 0
    [last] = [x for x in capsys.readouterr().out.splitlines() if "full_speed" in x]
    assert last.startswith("The baseline, tests.rules:full_speed, breaks the limit on 'wear'.")
    assert "worse" not in last and "does not beat" not in last


def test_ties_with_a_baseline_are_counted(capsys):
    flags = [f"--env_id={DOORS}", "--baseline=tests.rules:highest_open"]
    assert main(["evaluate", "tests.rules:highest_open", *flags]) == 0
    assert "ahead in 0% of the episodes, and level in 100%" in capsys.readouterr().out
