import dataclasses
import pickle
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from keras_a3c import Config, ConfigError
from keras_a3c.algorithms.interface import find_algorithm, resolve_run
from keras_a3c.cli.options import parse_command_line
from keras_a3c.machine import available_cores, available_memory
from keras_a3c.seeds import Stream, derive_seeds
from keras_a3c.settings.algorithm_settings import built_in_options, setting_values
from keras_a3c.settings.config import given_settings
from keras_a3c.settings.defaults import EnvKind, resolve
from keras_a3c.settings.flagfile import format_flags
from keras_a3c.settings.option import AUTO
from keras_a3c.settings.parsers import to_text
from keras_a3c.settings.presets import preset_summaries
from keras_a3c.settings.resolved import ResolvedConfig


def parse(*arguments):
    return Config(**parse_command_line(built_in_options(), arguments)[1])


def resolved(config, **kind):
    algorithm, kind = find_algorithm(config.algorithm), EnvKind(**kind)
    config = resolve(config, kind, algorithm.defaults(kind))
    algorithm.workload(config, kind)
    return config


@pytest.mark.parametrize(
    ("arguments", "name", "value"),
    [
        ("--num_timesteps=1e6", "num_timesteps", 1_000_000),
        ("--num_timesteps=2.5e3", "num_timesteps", 2500),
        ("--num_timesteps 1_000_000", "num_timesteps", 1_000_000),
        ("--algorithm=A2C", "algorithm", "a2c"),
        ("--num-runners=2", "num_runners", 2),
        ("--stop_at_score -90", "stop_at_score", -90),
        ("--max_grad_norm=none", "max_grad_norm", None),
        ("--synchronous", "synchronous", True),
        ("--synchronous --no-synchronous", "synchronous", False),
        ("--greedy False", "greedy", False),
        ("--conv_filters=32,32,32,64", "conv_filters", (32, 32, 32, 64)),
    ],
)
def test_flags_are_understood_as_people_type_them(arguments, name, value):
    assert getattr(parse(*arguments.split()), name) == value


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--learning_rat=1", "Did you mean --learning_rate?"),
        ("--preset=pnog", "Did you mean pong?"),
        ("--algorithm=impla", "Did you mean impala?"),
        ("--gamma=1.5", "--gamma=1.5: expected a finite number of at least 0 and at most 1"),
        ("--learning_rate=nan", "--learning_rate=nan"),
        ("--num_runners=0", "--num_runners=0"),
        ("--num_runners=1.5", "whole number"),
        ("--num_timesteps=1e999999999", "whole number"),
        ("--num_timesteps=nan", "whole number"),
        ("--env_kwargs={a: 1}", "JSON object"),
        ("--frame_crop=9,3", "a first and a later row"),
        ("--ray_address=local", "expected HOST:PORT"),  # with which Ray would start a cluster
        ("--ray_address=ray://head:10001", "expected HOST:PORT"),
        ("--ray_address=head:70000", "expected HOST:PORT"),
        ("--seed", "--seed needs a value"),
        ("--nosynchronous=true", "--nosynchronous=true does not take an argument"),
    ],
)
def test_a_wrong_flag_is_named_with_what_was_expected(argument, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        parse(argument)


@pytest.mark.parametrize(
    "kwargs",
    [
        {"size": (3, 4), "costs": {1: 2.0}},
        {"a": [(1,), "it's"], "b": None},
        {"c": [1e999]},
        {"d": (-1e999, "inf")},
    ],
)
def test_keyword_arguments_arrive_as_given_also_from_a_stored_flag_file(kwargs):
    config = Config(env_kwargs=kwargs)
    Path("a.flags").write_text(format_flags({"env_kwargs": to_text(config.env_kwargs)}))
    assert repr(config.env_kwargs) == repr(parse("--flagfile=a.flags").env_kwargs) == repr(kwargs)


@pytest.mark.parametrize("value", [np.zeros(2), {1, 2}, len])
def test_an_argument_that_cannot_be_stored_is_refused_with_an_alternative(value):
    with pytest.raises(ConfigError, match=r"cannot store .* pass an env_fn"):
        Config(env_kwargs={"a": [value]})


def test_an_unknown_field_is_a_config_error():
    with pytest.raises(ConfigError, match="Did you mean gamma"):
        Config(gama=0.9)


def test_later_wins_and_flags_beat_the_preset_wherever_it_stands(tmp_path):
    (tmp_path / "a.flags").write_text("--seed=2\n--gamma=0.5\n")
    config = parse("--seed=1", "--flagfile=a.flags", "--gamma=0.6", "--preset=cartpole")
    assert (config.seed, config.gamma, config.env_id) == (2, 0.6, "CartPole-v1")


def test_a_config_is_frozen_and_can_be_replaced_and_pickled():
    config = Config.from_preset("cartpole", seed=1)
    with pytest.raises(dataclasses.FrozenInstanceError):
        config.seed = 2
    assert dataclasses.replace(config, seed=2) == Config(preset="cartpole", seed=2)
    assert pickle.loads(pickle.dumps(config)) == config


@pytest.mark.parametrize(
    "changes",
    [
        {"preset": "pong"},
        {"preset": None},
        {"algorithm": "a2c"},
        {"preset": "pong", "lstm_units": 0, "gamma": 0.99},  # which are also the old preset's
    ],
)
def test_replacing_fields_is_the_same_as_building_afresh(changes):
    own = {"preset": "cartpole", "seed": 3, "num_runners": 1}
    replaced, afresh = dataclasses.replace(Config(**own), **changes), Config(**own | changes)
    assert replaced == afresh and given_settings(replaced) == given_settings(afresh)
    assert resolved(replaced, atari_screen=True) == resolved(afresh, atari_screen=True)


def test_every_flag_is_an_attribute():
    for name, option in built_in_options().items():
        assert getattr(Config(), name) == option.shown_default
    assert (Config(preset="pong").num_epochs, Config().num_epochs) == (4, AUTO)
    assert not hasattr(Config(), "gama")
    assert built_in_options().keys() <= set(dir(Config()))  # for completion in a notebook
    assert Config(**dataclasses.asdict(Config(preset="pong"))) == Config(preset="pong")


def test_an_algorithms_defaults_yield_to_the_preset_and_the_user_alone():
    own = {"gamma": 0.5, "lstm_units": 7, "seed": 9, "num_epochs": 33}
    config = resolve(
        Config(preset="original", algorithm="ppo", seed=0), EnvKind(), own | {"clip_range": 0.7}
    )
    values = setting_values(config)
    names = ("gamma", "seed", "num_epochs", "clip_range")
    assert [values[name] for name in names] == [0.99, 0, 33, 0.7]


@pytest.mark.parametrize(
    ("settings", "kind", "expected"),
    [
        ({}, {}, (True, 0.025, "linear")),
        ({}, {"categories": 500}, (False, 0.02, "linear")),
        ({"preset": "lunar_lander"}, {}, (True, 0.01, "constant")),
        ({"preset": "memory"}, {}, (False, 0.02, "constant")),
        ({}, {"images": True}, (True, 0.01, "constant")),
        ({}, {"continuous": True}, (True, 0, "constant")),
    ],
)
def test_ppos_entropy_bonus_suits_the_size_of_its_advantages(settings, kind, expected):
    config = SimpleNamespace(**setting_values(resolved(Config(**settings), **kind)))
    assert (config.normalize_advantages, config.entropy_coef, config.entropy_schedule) == expected


@pytest.mark.parametrize("preset", preset_summaries())
def test_every_preset_resolves_and_reads_back_from_text(preset):
    kind = dict.fromkeys(["atari", "atari_screen", "images", "bounded_actions"], True)
    config = resolved(Config.from_preset(preset), **kind)
    assert AUTO not in setting_values(config).values()
    assert ResolvedConfig.from_text(config.as_text()) == config
    assert resolved(Config(**config.as_text()), **kind) == config


def test_there_are_never_more_minibatches_than_sequences():
    config = Config(num_runners=1, envs_per_runner=4, num_minibatches=5, num_epochs=1)
    assert resolve_run(config, EnvKind())[2].gradient_steps == 4


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "200000 100000"}, 2),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu/cpu.cfs_quota_us": "150000", "cpu/cpu.cfs_period_us": "100000"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_a_containers_cpu_limit_counts_on_a_large_host(tmp_path, monkeypatch, files, cores):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64))
    (tmp_path / "cpu").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    assert available_cores(tmp_path) == cores


@pytest.mark.parametrize(("cores", "runners"), [(1, 1), (2, 2), (3, 2), (8, 4), (16, 8), (64, 16)])
def test_runners_follow_the_cores_and_the_batch_does_not(monkeypatch, cores, runners):
    monkeypatch.setattr("keras_a3c.settings.defaults.available_cores", lambda: cores)
    config = resolved(Config())
    assert (config.num_runners, config.num_runners * config.envs_per_runner) == (runners, 16)


def test_a_containers_memory_limit_counts(tmp_path):
    (tmp_path / "memory.max").write_text("123456\n")
    assert available_memory(tmp_path) == 123456


def test_neighbouring_seeds_and_streams_share_no_environment_seed():
    seeds = [
        seed
        for run in (1, 2)
        for stream in Stream
        for runner in range(4)
        for seed in derive_seeds(run, stream, 17, runner)
    ]
    assert len(set(seeds)) == len(seeds)
