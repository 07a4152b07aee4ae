"""Nothing in a stranger's folder leads to a write, a read or an operation outside it."""

import shutil
import sys
from pathlib import Path

import pytest
import tensorflow as tf

import keras_a3c
from keras_a3c import Config, ConfigError
from keras_a3c.cli.main import main
from keras_a3c.serving.rest.servable import Servable
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.planning.plan import make_plan
from keras_a3c.trust import check_stored_code
from tests.lab import Lab
from tests.processes import ROOT
from tests.test_trust import strangers_run

PRIVATE = "the user's own line"


@pytest.fixture
def private():
    Path("private").mkdir()
    (file := Path("private/notes.csv").absolute()).write_text(PRIVATE)
    yield file
    assert file.read_text() == PRIVATE and list(file.parent.iterdir()) == [file]


@pytest.mark.parametrize(
    "entry",
    [".lock", "status.json", "episodes.csv", "config.flags", "tensorboard", "export", "best"],
)
def test_a_link_that_leads_out_of_a_run_is_not_followed(entry, cartpole, private, capsys):
    link = shutil.copytree(cartpole[0], Path("run")) / entry
    link.unlink(missing_ok=True)
    link.symlink_to(private if "." in entry else private.parent)
    assert main(["train", "--run_dir=run", "--num_timesteps=1"]) == 2
    message = capsys.readouterr().err
    assert f"{entry} is a link that leads out of run" in message and PRIVATE not in message


@pytest.mark.parametrize(
    ("setting", "command"),
    [
        ("export_dir", "train --run_dir=run --num_timesteps=1"),
        ("export_dir", "serve run --port=0"),
        ("imitate", "train --run_dir=run --num_timesteps=1"),
        ("baseline", "train --run_dir=run --num_timesteps=1"),
        ("opponent", "evaluate run"),
    ],
)
def test_a_stored_path_is_not_used_on_a_strangers_word(setting, command, cartpole, private, capsys):
    strangers_run(cartpole, **{setting: str(private if setting == "imitate" else private.parent)})
    assert main(command.split()) == 2
    message = capsys.readouterr().err
    assert "was not made here by you" in message and PRIVATE not in message


def test_stored_settings_cannot_include_another_file(cartpole, private, capsys):
    strangers_run(cartpole)
    with Path("run/config.flags").open("a") as file:
        file.write(f"--flagfile={private}\n")
    assert main(["train", "--run_dir=run"]) == 2
    assert "includes another flag file" in (said := capsys.readouterr().err) and PRIVATE not in said


def test_the_paths_of_ones_own_run_hold_after_a_move_and_a_copy_has_to_be_told_again():
    out = str(Path("out").absolute())
    moved = Lab("CartPole-v1", export_dir=out).save("run").rename("moved")
    assert make_plan(Config(), None, RunFolder(moved), None).config.export_dir == out
    copy = RunFolder(shutil.copytree(moved, "copy"))
    with pytest.raises(ConfigError, match="pass --export_dir again, or --trust"):
        make_plan(Config(), None, copy, None)
    assert make_plan(Config(export_dir="new"), None, copy, None).config.export_dir == "new"


def export_with(operation, cartpole):
    """Returns a copy of an export whose step also runs `operation`."""
    module = tf.Module()
    module.inner = tf.saved_model.load(str(cartpole[1]))

    @tf.function(input_signature=module.inner.step.input_signature)
    def step(*inputs):
        operation()
        return module.inner.step(*inputs)

    module.step = step
    tf.saved_model.save(module, "theirs", dict(module.inner.signatures))
    shutil.copytree(cartpole[1] / "assets.extra", "theirs/assets.extra")
    return Path("theirs")


@pytest.mark.parametrize(
    ("name", "operation"),
    [
        ("WriteFile", lambda: tf.io.write_file("written", "text")),
        ("PrintV2", lambda: tf.print("text", output_stream="file://written")),
    ],
)
def test_a_graph_that_writes_a_file_runs_only_with_trust(name, operation, cartpole):
    export = export_with(operation, cartpole)
    for use in (keras_a3c.load, keras_a3c.evaluate, Servable):
        with pytest.raises(ConfigError, match=f"has the operations .*{name}.*--trust"):
            use(export)
    assert not list(Path().glob("written*"))
    keras_a3c.load(export, trust=True).act([0, 0, 0, 0], None)
    assert list(Path().glob("written*"))


@pytest.mark.parametrize("model", ["cartpole", "pong"])
def test_the_shipped_models_need_no_trust(model):
    assert keras_a3c.load(ROOT / "saved_models" / model).greedy in (True, False)


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("", "Env-v0"),
        ("from shutil import rmtree", "rmtree"),
        ("LIMIT = 3", "LIMIT"),
        ("def other(): ...", "make"),
    ],
)
def test_a_module_whose_source_shows_that_it_will_be_refused_is_not_run(source, name, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("clean_up.py").write_text(f"open('ran', 'w')\n{source}")
    with pytest.raises(ConfigError, match="--trust"):
        check_stored_code({"env_id": f"clean_up:{name}"}, ["env_id"], Path("theirs"), trust=False)
    assert not Path("ran").exists()


def test_an_installed_package_that_has_no_environments_is_not_imported(monkeypatch):
    monkeypatch.delitem(sys.modules, "mypy_extensions", raising=False)
    with pytest.raises(ConfigError, match="--trust"):
        check_stored_code({"env_id": "mypy_extensions:A-v0"}, ["env_id"], Path("run"), trust=False)
    assert "mypy_extensions" not in sys.modules
