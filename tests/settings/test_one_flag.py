"""One flag changes one setting."""

import dataclasses
import functools

import pytest

from keras_a3c import Config, ConfigError
from keras_a3c.algorithms.interface import resolve_run
from keras_a3c.settings.algorithm_settings import run_options
from keras_a3c.settings.variants import ONLINE_ALGORITHMS
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.planning.environment import kind_of
from keras_a3c.training.planning.plan import make_plan
from keras_a3c.training.planning.probe import Probe

# The table of defaults is looked up by these, as they say what is learned, and how it is read.
KEYS = {"algorithm", "preset", "opponent", "greedy", "images", "frame_size"}
FOLLOWERS = {
    "num_runners": {"envs_per_runner"},  # the number of copies in all stays
    "optimizer": {"learning_rate"},
    "torso": {
        "conv_filters",
        "hidden_units",
        "normalize_observations",
        "join_entries",
        "scale_one_hots",
    },
}
VALUES = ["0", "1", "3", "0.5", "40000", "true", "false", "none", "8,8", '{"a": 1}', "a:b"]
VALUES += ["adam", "muon", "gru", "linear", "nature", "ray"]


@functools.cache
def description_of(env_id):
    plan = make_plan(Config(env_id=env_id), None, None, None)
    (probe := Probe(plan.env_factory, plan.config, None)).close()
    return probe.description


@pytest.mark.parametrize("algorithm", ONLINE_ALGORITHMS)
@pytest.mark.parametrize(
    "env_id", ["CartPole-v1", "Pendulum-v1", "Taxi-v4", "ALE/Pong-v5", "tests.games:Pennies"]
)
def test_a_flag_changes_no_other_setting(env_id, algorithm):
    def resolved(**settings):
        asked = dataclasses.replace(Config(env_id=env_id, algorithm=algorithm), **settings)
        return resolve_run(asked, kind_of(description_of(env_id), asked))[0].as_text()

    plain, changed_alone = resolved(), set()
    for name in run_options(algorithm).keys() - KEYS:
        for value in VALUES:
            try:
                changed = {key for key, x in resolved(**{name: value}).items() if x != plain[key]}
            except ConfigError:
                continue
            assert changed <= {name, *FOLLOWERS.get(name, ())}, f"--{name}={value}"
            changed_alone |= changed & {name}
    assert len(changed_alone) > 45


def test_the_stored_flags_say_where_each_value_came_from():
    plan = make_plan(Config(preset="memory", env_id="tests.games:Nim", seed=4), None, None)
    with (folder := RunFolder("run")).claimed():
        folder.begin(plan.stored_config, 0, sources=plan.sources)
    groups = {x.split("\n")[0]: x.split() for x in folder.config_file.read_text().split("\n\n")}
    assert "--seed=4" in groups["# Given"] and "--core=linear" in groups["# From the preset"]
    assert "--greedy=true" in groups["# Chosen for this environment"]
    assert "--noop_max=7" in groups["# Defaults"]
