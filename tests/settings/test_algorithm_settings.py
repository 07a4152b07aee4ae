"""The flags that a user's own algorithm declares."""

import os
import pickle
import sys
from pathlib import Path

import pytest

from keras_a3c import Config, ConfigError
from keras_a3c.algorithms.on_policy.a2c import A2C
from keras_a3c.cli import train, tune
from keras_a3c.cli.main import main
from keras_a3c.cli.options import parse_command_line
from keras_a3c.redaction import scrubbed
from keras_a3c.settings import parsers
from keras_a3c.settings.algorithm_settings import built_in_options
from keras_a3c.settings.defaults import EnvKind, resolve
from keras_a3c.settings.option import setting
from keras_a3c.settings.resolved import ResolvedConfig, holds_secrets

MINE = f"{__name__}:Mine"


class Mine(A2C):
    class Settings(A2C.Settings):
        shaped = setting(parsers.boolean, True, "A boolean.")
        service = setting(parsers.json_object, {}, "JSON.")
        api_key = setting(parsers.optional(parsers.text), None, "A secret.")
        batch_size = setting(parsers.boolean, False, "SAC has a number of this name.")


def parse(*arguments):
    return Config(**parse_command_line(train.OPTIONS, arguments)[1])


@pytest.mark.parametrize(
    ("argument", "name", "value"),
    [
        ("--noshaped", "shaped", False),
        ("--shaped false", "shaped", False),
        ('--service={"a":[1]}', "service", {"a": [1]}),
        ("--batch_size", "batch_size", True),
    ],
)
def test_a_flag_is_parsed_pickled_stored_and_read_back(argument, name, value):
    config = pickle.loads(pickle.dumps(parse(*argument.split(), "--algorithm", MINE)))
    stored = resolve(config, EnvKind(), {}).as_text()
    assert getattr(Mine.Settings(ResolvedConfig.from_text(stored)), name) == value


def test_the_flag_file_that_names_the_algorithm_may_be_a_pipe():
    reader, writer = os.pipe()
    os.write(writer, f"--noshaped\n--algorithm={MINE}\n".encode())
    os.close(writer)
    assert parse(f"--flagfile=/dev/fd/{reader}").shaped is False
    os.close(reader)


def test_a_misspelt_flag_or_default_is_refused():
    with pytest.raises(ConfigError, match="Did you mean --shaped"):
        parse(f"--algorithm={MINE}", "--shapd")
    with pytest.raises(ConfigError, match=r"default for 'shapd'.* Did you mean shaped"):
        resolve(Config(algorithm=MINE), EnvKind(), {"shapd": False})


def test_a_default_is_checked_before_the_run_starts():
    with pytest.raises(ConfigError, match="--shaped=7: expected true or false"):
        resolve(Config(algorithm=MINE), EnvKind(), {"shaped": 7})


def test_a_secret_stays_out_of_messages_and_of_what_is_shared():
    config = parse(f"--algorithm={MINE}", "--api_key=pear42x", '--service={"token": "plum43y"}')
    assert scrubbed("refused pear42x and plum43y") == "refused <secret> and <secret>"
    resolved = resolve(config, EnvKind(), {})
    shared = str(resolved.shareable().as_text())
    assert holds_secrets(resolved.as_text()) and "pear42x" not in shared and "plum43y" not in shared


@pytest.mark.parametrize(
    "name",
    [*sorted(tune.OPTIONS.keys() - built_in_options()), "gamma", "flagfile", "help", "useLSTM"],
)
def test_a_name_that_no_flag_could_set_is_refused(name, monkeypatch):
    monkeypatch.setattr(Mine.Settings, name, setting(parsers.text, "a", ""), raising=False)
    with pytest.raises(ConfigError, match=f"cannot declare {name}"):
        Config(algorithm=MINE)


def test_settings_without_the_base_class_are_refused(monkeypatch):
    monkeypatch.setattr(Mine, "Settings", type("Settings", (), {}))
    with pytest.raises(ConfigError, match=r"has to subclass Algorithm\.Settings"):
        Config(algorithm=MINE)


def test_a_module_that_does_not_import_is_named_with_its_traceback(capsys, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("unfinished.py").write_text("1 / 0")
    assert main(["train", "--algorithm=unfinished:Mine", "--shaped"]) == 2
    shown = capsys.readouterr().err
    assert 'unfinished.py", line 1' in shown and "cannot import 'unfinished'" in shown


@pytest.mark.parametrize(
    "arguments", [f"--algorithm={MINE}", f"--algorithm {MINE}", "--flagfile=a"]
)
def test_the_full_help_lists_its_flags_apart_from_others_of_the_same_name(arguments, capsys):
    Path("a").write_text(f"--algorithm={MINE}")
    assert main(["train", *arguments.split(), "--helpfull"]) == 0
    others, own = capsys.readouterr().out.split(f"With --algorithm={MINE}:\n")
    assert "--batch_size (default: auto)" in others and "--[no]batch_size (default: false)" in own


@pytest.mark.parametrize("argument", ["--algorithm=SAC", "--algorithm=sacc", "--algorithm"])
def test_help_is_given_however_the_algorithm_is_typed(argument, capsys):
    assert main(["train", argument, "--helpfull"]) == 0
    assert "With --algorithm=sac:" in capsys.readouterr().out
