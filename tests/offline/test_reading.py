import json

import numpy as np
import pytest
from gymnasium import spaces

from keras_a3c import Config, ConfigError
from keras_a3c.algorithms.replay.batches import WindowLayout
from keras_a3c.algorithms.steps import Steps
from keras_a3c.cli.main import main
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.extensions.offline.minibatches import SplitLog
from keras_a3c.extensions.offline.source import load_log
from keras_a3c.training.planning.plan import make_plan
from tests.offline.plants import write

COLUMNS = {"observation": ["level"], "action": ["valve"]}


def planned(header, row_at, rows=200, **flags):
    path = write("log.csv", header, map(row_at, range(rows)))
    return make_plan(Config(imitate=path, **flags), None, None)


@pytest.mark.parametrize(
    ("actions", "stated", "expected"),
    [
        (lambda t: [t % 3 - 1], {}, spaces.Discrete(3, start=-1)),
        (lambda t: [t % 3 / 2], {}, spaces.Box(0, 1, (1,))),
        (lambda t: [t], {}, spaces.Box(0, 199, (1,))),
        (lambda t: [t % 2, t % 4], {}, spaces.MultiDiscrete([2, 4])),
        (lambda t: [t / 199, t % 4], {}, spaces.Tuple([spaces.Box(0, 1), spaces.Discrete(4)])),
        (lambda t: [t % 3], {"type": "Discrete", "n": 5}, spaces.Discrete(5)),
        (lambda t: [t % 3, 1], {"type": "Box", "low": 0, "high": 9}, spaces.Box(0, 9, (2,))),
    ],
)
def test_the_actions_space_is_what_the_log_has_unless_it_is_stated(actions, stated, expected):
    header = ["observation_0", *(f"action_{i}" for i in range(len(actions(0))))]
    plan = planned(header, lambda t: [t, *actions(t)], action_space=stated)
    assert plan.env_spaces.action_space == expected


def test_columns_are_read_in_the_order_of_their_numbers_or_as_they_were_named():
    header = ["observation_10", "Observation[2]", "action", "note"]
    plan = planned(header, lambda t: [10, 2, t % 2, "text"])
    assert load_log(plan).observations["observation"][0].tolist() == [2, 10]
    columns = {"observation": ["b", "a"], "action": "u"}
    plan = planned(["a", "b", "u"], lambda t: [1, 2, t % 2], imitate_columns=columns)
    assert load_log(plan).observations["observation"][0].tolist() == [2, 1]


@pytest.mark.parametrize(
    ("ends", "terminated"), [([49, 99, 119, 169, 199], [119, 199]), ([9, 199], [9, 199])]
)
def test_with_done_alone_a_length_that_the_longest_episodes_share_is_a_time_limit(ends, terminated):
    plan = planned(["observation", "action", "done"], lambda t: [t, t % 2, t in ends])
    assert np.flatnonzero(load_log(plan).terminated).tolist() == terminated


def test_check_says_how_the_log_is_read(capsys):
    rows = [[t // 50, t, 20 + t / 10, 1] for t in range(200)]
    write("log.csv", ["episode", "level", "valve", "reward"], rows)
    assert main(["check", "--imitate=log.csv", f"--imitate_columns={json.dumps(COLUMNS)}"]) == 0
    shown = capsys.readouterr().out
    for phrase in ("columns: level", "amounts from 20 to 39.9", "4, of 50 to 50 steps", "50.00 in"):
        assert phrase in shown


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"imitate_columns": {}}, "name the log's columns"),
        ({"imitate_columns": COLUMNS | {"action": ["valv"]}}, "Did you mean valve"),
        ({"imitate_columns": COLUMNS | {"action": ["level"]}}, "both an observation and an action"),
        ({"imitate_columns": COLUMNS | {"action": ["fixed"]}}, "has the same action"),
        ({"action_space": {"type": "Box", "low": 0, "high": 1}}, "row 4, column 'valve' has 2"),
        ({"action_space": {"type": "Box"}}, "finite bounds"),
        ({"action_space": {"low": 0}}, "--action_space cannot be used"),
        ({"algorithm": "ppo"}, "--algorithm=ppo needs an environment"),
        ({"algorithm": "brac", "env_id": "CartPole-v1"}, "learns from a log alone"),
        ({"eval_episodes": 5}, "no episode can be played"),
        ({"constraints": {"fixed": 1}}, "cannot keep --constraints"),
        ({"elapsed": "minutes"}, "needs a column of that name"),
        ({"rows": 50}, "needs at least 100"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cause(flags, cause):
    with pytest.raises(ConfigError, match=cause):
        flags = {"imitate_columns": COLUMNS} | flags
        planned(["level", "valve", "fixed"], lambda t: [t, t % 5, 1], **flags)


@pytest.mark.parametrize("source", ["absent.csv", "random", "tests.rules:anything"])
def test_only_a_log_will_do(source):
    with pytest.raises(ConfigError, match="has to name a CSV log"):
        make_plan(Config(imitate=source), None, None)


@pytest.mark.parametrize("layout", [WindowLayout(0, 0, 1, 1), WindowLayout(1, 4, 4, 1)])
@pytest.mark.parametrize("length", [10, 333])
def test_held_back_steps_are_measured_once_each_and_never_learned_from(layout, length):
    rows = np.arange(1000)
    log = Steps(
        observations={"observation": rows},
        first=rows % length == 0,
        samples=rows[:, None],
        rewards=rows,
        terminated=rows % (2 * length) == length - 1,
        elapsed=np.ones(1000, np.float32),
    )
    split = SplitLog(log, layout, 0.9, EnvSpaces(spaces.Discrete(1000), spaces.Discrete(2)), 0)
    has_outcome = log.terminated | ((rows % length != length - 1) & (rows < 999))
    measured = []
    for indices, steps in split.in_order(held_back=True):
        assert (steps.returns == indices)[steps.weights > 0].all()
        measured += indices[steps.weights > 0].tolist()
    assert sorted(measured) == rows[split.held_back & has_outcome].tolist()
    drawn = split.draw(100, 256, np.random.default_rng(0))
    assert set(drawn.returns[drawn.weights > 0]) == set(rows[~split.held_back & has_outcome])
    assert split.held_back.mean() == pytest.approx(0.2, abs=0.01)
