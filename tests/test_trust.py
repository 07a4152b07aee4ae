"""Tests that a stored `module:name` is called only if it is harmless or the user trusts it."""

import contextlib
import dataclasses
import json
import shutil
import sqlite3
import sys
from pathlib import Path

import pytest

import keras_a3c
from keras_a3c import Config, ConfigError
from keras_a3c.cli.main import main
from keras_a3c.settings.flagfile import format_flags
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.trust import check_stored_code
from tests.processes import ROOT

MKDIR = {"env_id": "os:mkdir", "env_kwargs": {"path": "made"}}
TORSO = {"torso": "os:mkdir", "torso_kwargs": {"path": "made"}}


def strangers_run(cartpole, **settings):
    """Makes `run`, with an export in it, as if they had been trained with `settings`."""
    folder = RunFolder(shutil.copytree(cartpole[0], "run"))
    checkpoint = folder.latest(pytest.fail)
    info = dataclasses.replace(
        checkpoint.info, config=dataclasses.replace(checkpoint.info.config, **settings)
    )
    folder.save_checkpoint(
        dataclasses.replace(checkpoint, info=info, extensions={"imitation": {"phase": "cloning"}})
    )
    folder.config_file.write_text(format_flags(info.config.as_text()))
    file = shutil.copytree(cartpole[1], folder.export / "1") / "assets.extra/policy.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | info.to_json()))


@pytest.mark.parametrize(
    ("settings", "command"),
    [
        (MKDIR, "evaluate run"),
        (MKDIR, "evaluate run/export"),
        (MKDIR, "play run/export/1 --video=a.mp4"),
        (MKDIR, "train --run_dir=run"),
        (TORSO, "evaluate run"),
        (TORSO, "export run"),
        (TORSO, "export run/export --output=a.onnx"),
        (TORSO, "train CartPole-v1 --load=run"),
        (TORSO, "check CartPole-v1 --load=run"),
        ({"core": "os:mkdir"}, "play run --video=a.mp4"),
        ({"algorithm": "os:mkdir"}, "train --run_dir=run"),
    ],
)
def test_every_command_shows_a_strangers_call_and_does_not_make_it(
    settings, command, cartpole, capsys
):
    strangers_run(cartpole, **settings)
    assert main(command.split()) == 2
    message = capsys.readouterr().err
    assert "would call" in message and "os:mkdir(" in message and "--trust" in message
    assert ("made" in message) == (len(settings) == 2) and not Path("made").exists()


def test_the_python_api_also_refuses_and_trust_allows_the_call(cartpole):
    strangers_run(cartpole, **MKDIR, **TORSO)
    calls = [keras_a3c.load, keras_a3c.evaluate, lambda path: keras_a3c.export(path, "out")]
    for call in [*calls, lambda path: keras_a3c.train(Config(run_dir=path))]:
        with pytest.raises(ConfigError, match="trust=True"):
            call("run")
    assert keras_a3c.evaluate("run/export", env_id="CartPole-v1", episodes=1).mean > 0
    assert not Path("made").exists()
    assert main(["evaluate", "run/export", "--trust"]) == 2 and Path("made").is_dir()


def test_a_stored_ray_address_has_to_be_given_again(cartpole, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    strangers_run(cartpole, runtime="ray", ray_address="127.0.0.1:9")
    with pytest.raises(ConfigError, match=r"pass --ray_address=127\.0\.0\.1:9 again"):
        keras_a3c.train(Config(run_dir="run"))
    with pytest.raises(ConfigError, match="pip install ray"):
        keras_a3c.train(Config(run_dir="run", ray_address="127.0.0.1:9"))


def test_a_strangers_study_needs_trust(capsys):
    file = shutil.copytree(ROOT / "tests/samples/format-2/study", Path("study")) / "study.json"
    stored = json.loads(file.read_text())
    file.write_text(json.dumps(stored | {"search": {"--torso": {"choices": ["os:mkdir"]}}}))
    assert main(["tune", "--study_dir=study"]) == 2
    assert "os:mkdir" in (message := capsys.readouterr().err) and "--trust" in message


def test_a_strangers_study_cannot_hide_a_call_among_its_trials(capsys):
    study = shutil.copytree(ROOT / "tests/samples/format-2/study", Path("study"))
    shutil.rmtree(study / "repeats")
    with contextlib.closing(sqlite3.connect(study / "study.sqlite")) as database, database:
        command = "UPDATE trial_user_attributes SET value_json = ? WHERE key = 'settings'"
        database.execute(command, [json.dumps(MKDIR)])
    assert main(["tune", "--study_dir=study"]) == 2
    assert "study.sqlite is damaged" in capsys.readouterr().err and not Path("made").exists()


@pytest.fixture
def _own_files(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("runs/theirs").mkdir(parents=True)
    Path("runs/theirs/brought.py").write_text("open('imported', 'w')\ndef make(): ...")
    Path("mine_.py").write_text("from shutil import rmtree\ndef make(): ...")
    yield
    sys.modules.pop("mine_", None)


@pytest.mark.usefixtures("_own_files")
@pytest.mark.parametrize(
    "reference",
    [
        "this:CartPole-v1",
        "numpy.f2py.__main__:main",
        "runs.theirs.brought:make",
        "mine_:rmtree",
        "numpy:save",
        "gymnasium:make",
        "keras_a3c.cli.main:main",
    ],
)
def test_code_that_is_neither_an_environment_nor_the_users_needs_trust(reference):
    with pytest.raises(ConfigError, match="--trust"):
        check_stored_code({"env_id": reference}, ["env_id"], Path("runs/theirs"), trust=False)
    assert not Path("imported").exists()
    assert {"this", "numpy.f2py.__main__"}.isdisjoint(sys.modules)


@pytest.mark.usefixtures("_own_files")
def test_a_folders_own_module_is_not_imported_from_inside_it(monkeypatch):
    monkeypatch.chdir("runs/theirs")
    with pytest.raises(ConfigError, match="contains code of its own"):
        check_stored_code({"env_id": "brought:make"}, ["env_id"], Path(), trust=False)
    assert not Path("imported").exists()


@pytest.mark.usefixtures("_own_files")
def test_the_documented_ways_to_name_code_need_no_trust():
    refused = []
    for name, reference in [
        ("env_id", "CartPole-v1"),
        ("env_id", "minigrid:MiniGrid-Empty-5x5-v0"),
        ("env_id", "gymnasium.envs.classic_control:CartPoleEnv"),
        ("env_id", "mpe2.simple_spread_v4:parallel_env"),
        ("env_id", "keras_a3c.envs.examples:cartpoles"),
        ("env_id", "mine_:make"),
        ("torso", "tests.tasks:dense_torso"),
    ]:
        try:
            check_stored_code({name: reference}, [name], Path("runs/theirs"), trust=False)
        except ConfigError as error:
            refused.append(error)
    assert refused == []
