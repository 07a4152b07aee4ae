"""Tests that secrets in the settings stay out of exports, tables and messages."""

import json
import stat
from pathlib import Path

import pytest

import keras_a3c
from keras_a3c import Config, ConfigError
from keras_a3c.cli.main import main
from keras_a3c.experiments.curves import read_curves
from keras_a3c.redaction import PLACEHOLDER, scrubbed, without_secrets
from tests.tasks import Counter

KWARGS = {"api_key": "hunter2-key", "url": "https://me:hunter2-word@sim.test/a", "num_keys": 3}


@pytest.mark.parametrize(
    "value",
    [
        *({name: "S3CRET"} for name in ("api_key", "apiKey", "APIKEY", "openai_key", "password")),
        *({name: "S3CRET"} for name in ("db_passwd", "hf_token", "client_secret", "X-Auth-Token")),
        *({name: "S3CRET"} for name in ("api_key_prod", "password_db", "token_v2", "license")),
        {"sim": {"credentials": {"user": "S3CRET"}, "port": 1}},
        {"url": "postgres://me:S3CRET@db/x"},
        {"url": "https://sim/a?seed=1&token=S3CRET&b=2"},
        {"url": "https://sim/a?key=S3CRET"},
        {"link": "Server=db;Password=S3CRET;"},
        {"headers": {"Accept": "json", "Authorization": "Bearer S3CRET"}},
        {"command": ["sim", "--password", "S3CRET"]},
        {"command": "sim --password S3CRET --seed 1"},
        {"link": "host=a password='S3CRET'"},
        {"headers": ["X-Api-Key: S3CRET"]},
        {"headers": [["X-Api-Key", "S3CRET"]]},
        {"header": "Authorization: Token S3CRET"},
        {"url": "postgres://me:a/S3CRET@db"},
        {"licensekey": "S3CRET"},
        {"command": ("sim", "--api-key=S3CRET")},
    ],
)
def test_a_secret_is_found_by_its_name_or_its_position(value):
    shown = str(without_secrets(value))
    assert "S3CRET" not in shown and shown.count(PLACEHOLDER) == 1


def test_what_only_sounds_like_a_secret_is_kept():
    value = {"num_keys": 3, "token": 7, "use_password": True, "password": None, "author": "me"}
    value |= {"obs_key": "pixels", "tokenizer": "bert", "keyboard": "qwerty", "monkey": "see"}
    value |= {"url": "https://sim:8080/a?num_keys=3", "token_file": "~/token", "mail": "a@b.c"}
    value |= {"sensor_keys": ["observation", "camera_0"], "key": "left", "mode": "Basic training"}
    value |= {"start_token": "<start>"}
    value |= {"page": "https://sim:8080/people/a@b", "code": "sorted(x, key=len)"}
    assert without_secrets(value) == value and scrubbed(json.dumps(value)) == json.dumps(value)


@pytest.mark.parametrize(
    "flag",
    [
        f"--env_kwargs={json.dumps(KWARGS | {'fails': True})}",
        f"--env_kwargs={json.dumps(KWARGS | {'misspelt': 1})}",
        '--env_kwargs={"api_key": "9hunter2-typo",,}',
        "--env_kwargs={api_key: hunter2-unquoted}",
    ],
)
def test_error_messages_contain_no_secret(flag, capfd):
    assert main(["train", "tests.sensor_envs:Remote", flag]) == 2
    assert "hunter2" not in "".join(capfd.readouterr())


class Anything(Counter):
    def __init__(self, length, **others):
        super().__init__(length)


@pytest.mark.slow
def test_an_export_and_tensorboard_have_no_value_that_could_be_private(monkeypatch):
    private = {"word": "hunter2", "number": 8675309, "hook": {"to": ["https://chat.test/hunter2"]}}
    kwargs = private | {"length": 12, "map": str(Path("hunter2").absolute())}
    settings = {"num_runners": 1, "lstm_units": 0, "num_timesteps": 1, "ray_address": "hunter2:1"}
    config = Config(env_id=f"{__name__}:Anything", env_kwargs=kwargs, export_dir="out", **settings)
    run = keras_a3c.train(config)
    keras_a3c.export(run.export_dir, "policy.onnx")
    shared = [*Path("out").rglob("*"), *run.run_dir.glob("tensorboard/*"), *Path().glob("policy*")]
    content = b"".join(file.read_bytes() for file in shared if file.is_file())
    assert [x for x in ("hunter2", "8675309", str(Path.cwd())) if x.encode() in content] == []
    assert json.loads(Path("policy.onnx.json").read_text())["env_kwargs"]["length"] == 12

    assert keras_a3c.evaluate(run.export_dir).mean == 12  # this user's machine has the rest
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("another user").absolute()))
    with pytest.raises(ConfigError, match=r"--env_kwargs='.*word.*number"):
        keras_a3c.evaluate(run.export_dir)
    assert keras_a3c.evaluate(run.export_dir, env_kwargs=private | {"map": ""}).mean == 12


@pytest.mark.slow
def test_only_a_runs_owner_can_read_its_secrets_and_the_run_still_resumes(capsys):
    settings = {"num_runners": 1, "lstm_units": 0, "algorithm": "a2c", "num_timesteps": 256}
    config = Config(env_id="tests.sensor_envs:Remote", env_kwargs=KWARGS, run_dir="run", **settings)
    run = keras_a3c.train(config)
    assert keras_a3c.train(Config(run_dir="run")) == run  # the finished run finds its export
    keras_a3c.train(Config(run_dir="run", num_timesteps=512))
    keras_a3c.export("run", "policy.onnx")
    files = [file for file in Path().rglob("*") if file.is_file()]
    files_with_secrets = [file for file in files if b"hunter2" in file.read_bytes()]
    assert {file.parts[1] for file in files_with_secrets} == {"config.flags", "checkpoints", "best"}
    assert {stat.S_IMODE(file.stat().st_mode) for file in files_with_secrets} == {0o600}
    described = json.loads(Path("policy.onnx.json").read_text())["env_kwargs"]
    assert described == {
        "api_key": PLACEHOLDER,
        "url": PLACEHOLDER,
        "num_keys": 3,
    }

    assert keras_a3c.evaluate("run", episodes=1).mean == 30
    with pytest.raises(ConfigError, match=r"needs a secret.*--env_kwargs='.*api_key.*url"):
        keras_a3c.evaluate(run.export_dir)
    secrets = {name: KWARGS[name] for name in ("api_key", "url")}
    assert keras_a3c.evaluate(run.export_dir, episodes=1, env_kwargs=secrets).mean == 30

    other = Path("other")
    other.mkdir()
    for name in ("status.json", "episodes.csv", "config.flags"):
        (other / name).write_text(Path("run", name).read_text().replace("2-key", "2-other"))
    assert main(["compare", "run", "other"]) == main(["compare", "run", "other", "--json"]) == 0
    labels = [curve.label for curve in read_curves([Path("run"), other], "step")]
    assert len(labels) == 2 and "hunter2" not in "".join([*labels, *capsys.readouterr()])
