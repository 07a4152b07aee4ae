"""The page's numbers, without a browser."""

import html
import re
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import keras_a3c
from keras_a3c import ConfigError
from keras_a3c.console import figure
from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.evaluation.environment import find_match
from keras_a3c.reports.importance import MEMORY, Sample, importance_by_role
from keras_a3c.reports.playing import play
from keras_a3c.reports.sweep import failure_shares
from tests.lab import Lab
from tests.reports.tasks import MARKUP, fully_open, half_open

VALVE, RULE = "tests.reports.tasks:Valve", "tests.reports.tasks:half_open"


def rows_of(page):
    rows = re.findall(r"<tr>(.*?)</tr>", page)
    return [list(map(html.unescape, re.findall(r"<t[hd][^>]*>(.*?)</t[hd]>", row))) for row in rows]


def test_every_figure_is_evaluates_and_no_secret_or_path_is_shown(tmp_path):
    kwargs = {"api_key": "hunter2-0123456789"}
    run = (
        Lab(VALVE, constraints={"error": 0.1}, env_kwargs=kwargs, baseline=RULE)
        .scramble()
        .save("run")
    )
    options = {"episodes": 8, "seed": 3, "checkpoint": "latest"}
    page = keras_a3c.report(tmp_path / run, "a.html", sweep={"gear": [3, 1]}, **options).read_text()
    result = keras_a3c.evaluate(run, baseline=RULE, episode_constraints={MARKUP: 1}, **options)
    rows, text, beside = rows_of(page), html.unescape(page), result.baseline

    def between(interval):
        return " to ".join(map(figure, interval))

    extremes = [figure(min(result.scores)), figure(max(result.scores))]
    assert ["policy", figure(result.mean), between(result.interval), *extremes] in rows
    assert f"{figure(result.mean)} against {figure(beside.mean)}" in text
    assert "The policy breaks the limit on 'error'. Over 8" in text
    at_random = keras_a3c.evaluate("random", env_id=VALVE, episodes=8, seed=3)
    assert ["random play", figure(at_random.mean)] in [row[:2] for row in rows]
    used = beside.info["used"]
    last = ["used", figure(result.info["used"]), figure(used.baseline), between(used.interval)]
    assert last in [row[:3] + row[4:] for row in rows]
    assert [MARKUP, figure(result.constraints[MARKUP].mean)] in [row[:2] for row in rows]
    assert figure(result.constraints["error"].mean) in text
    geared = keras_a3c.evaluate(run, baseline=RULE, env_kwargs={"gear": 3}, **options)
    row, failures = (row for row in rows if row[0] == "3")
    assert row[1:3] == [figure(geared.mean), figure(geared.baseline.mean)]
    assert failures[1] == f"{geared.truncated.count(False) / 8:.0%}"
    assert "hunter2" not in page and str(tmp_path) not in page and "<script" not in page


def test_paired_differences_of_info_match_a_slow_formula():
    result = keras_a3c.evaluate(fully_open, env_id=VALVE, baseline=half_open, episodes=30)
    used = result.baseline.info["used"]
    assert used.clear and used.difference == pytest.approx(used.policy / 2) == used.baseline
    assert used.interval[0] < 12 * 0.45 / 2 < used.interval[1]


@given(st.integers(1, 70), st.integers(1, 9))
def test_a_thinned_episode_keeps_even_steps_and_the_whole_return(length, most):
    options = {"episodes": 2, "seed": 0, "checkpoint": "best", "trust": False, "env_id": VALVE}
    match = find_match(half_open, env_kwargs={"length": length}, **options)
    thin, whole = (play(match._replace(most_steps=x), None).episodes[1] for x in (most, 100))
    steps = thin.steps["step"]
    assert min(most, length) / 2 <= len(steps) <= most and len(set(np.diff(steps))) <= 1
    assert thin.steps["reward"].sum() == pytest.approx(thin.score, rel=1e-5)
    np.testing.assert_array_equal(thin.steps["observation_2"], whole.steps["observation_2"][steps])
    assert thin.sums == whole.sums


def test_importance_finds_what_a_known_policy_reads():
    def policy(seen, states, generators):
        amount = 0.6 * seen["observation"][:, 2:3] + 0.2 * seen["observation"][:, 0:1]
        choice = np.array([state is not None and state > 0 for state in states], int)
        return {"action_0": amount, "action_1": choice}, list(seen["observation"][:, 1])

    action = spaces.Tuple([spaces.Box(-1, 1, (1,)), spaces.Discrete(2)])
    sample, random, states = Sample(), np.random.default_rng(0), [None] * 10
    watched = sample.watching(policy, EnvSpaces(spaces.Box(-1, 1, (4,)), action))
    for _ in range(100):
        seen = {"observation": random.uniform(-1, 1, (10, 4)), "reward": np.zeros(10)}
        _, states = watched(seen, states, [])
    [found] = importance_by_role(policy, sample).values()
    # Two uniform numbers are 2/3 apart on average. That is over a range of 2, and two parts.
    expected = {MEMORY: 0.25, "observation_2": 0.1, "observation_0": 0.1 / 3}
    assert list(found)[:3] == list(expected)
    assert found == pytest.approx(expected | {"observation_1": 0, "observation_3": 0}, rel=0.15)


@pytest.mark.parametrize(
    ("episodes", "meaning", "share"),
    [
        ([(1, False, {}), (9, True, {}), (9, True, {}), (9, True, {})], "terminates before", 0.25),
        ([(-1, False, {}), (-9, True, {}), (-9, True, {}), (-9, True, {})], "out of time", 0.75),
        ([(1, True, {"is_success": 1}), (9, True, {})], "is_success", 0.5),
    ],
)
def test_a_failure_is_whichever_ending_scores_less(episodes, meaning, share):
    played = [Episode(0, score, 1, truncated, info) for score, truncated, info in episodes]
    said, [found] = failure_shares([played])
    assert meaning in said and found == share


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output": "a.pdf"}, "ends in .html"),
        ({"sweep": {"a": [1], "b": [2]}}, "one argument with a list"),
        ({"sweep": {"gear": 2}}, "one argument with a list"),
        ({"sweep": {"gear": [0] * 31}}, "1 to 30 values"),
        ({"sweep": {"gear": [2]}, "episodes": 1}, "unexpected keyword argument 'gear'"),
        ({"baseline": "absent"}, "absent does not exist"),
    ],
)
def test_a_wrong_argument_is_named_and_leaves_no_file(cartpole, options, message):
    with pytest.raises(ConfigError, match=message):
        keras_a3c.report(cartpole[1], **options)
    assert not list(Path().iterdir())
