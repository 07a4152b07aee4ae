"""The functions that a script or a notebook calls."""

import inspect
import os
import re
import sys
import types
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

import keras_a3c
from keras_a3c import Config, ConfigError
from keras_a3c.settings.algorithm_settings import built_in_options
from keras_a3c.settings.keywords import Settings, as_config
from tests.lab import Lab
from tests.processes import ROOT
from tests.reports.tasks import MARKUP, Valve, half_open
from tests.test_docs import code_blocks


def test_every_setting_is_a_keyword_that_an_editor_can_complete():
    assert list(Settings.__annotations__) == list(built_in_options())
    for function in (keras_a3c.train, keras_a3c.check):
        assert inspect.signature(function).parameters.keys() > built_in_options().keys()


def test_keywords_stand_in_for_a_config_or_override_it():
    assert as_config("CartPole-v1", {"seed": 2}) == Config(env_id="CartPole-v1", seed=2)
    overridden = as_config(Config.from_preset("cartpole", seed=1, gamma=0.5), {"seed": 2})
    assert overridden == Config.from_preset("cartpole", seed=2, gamma=0.5)
    with pytest.raises(ConfigError, match=r"Unknown setting 'gama'.*gamma"):
        keras_a3c.train("CartPole-v1", gama=0.5)
    with pytest.raises(ConfigError, match="as env_fn="):
        keras_a3c.train(Valve)


def test_check_returns_the_report_and_shows_as_text():
    found = keras_a3c.check(env_fn=Valve, env_kwargs={"inputs": 3})
    assert found["reading"]["observation"] == "a vector of 3 numbers"
    assert "observation: a vector of 3 numbers\n" in repr(found)


def test_an_evaluation_shows_as_a_table_of_text():
    table = keras_a3c.evaluate(half_open, env_fn=Valve, baseline="random")._repr_html_()
    assert (
        "clearly beats random play" in table
        and "&lt;script&gt;" in table
        and MARKUP[:4] not in table
    )


def test_a_batch_gets_what_each_of_its_rows_would(cartpole):
    policy = keras_a3c.load(cartpole[1])
    seen = np.random.default_rng(0).normal(0, 0.1, (2, 5, 4)).astype(np.float32)
    first = policy.act_batch(seen[0])
    second = policy.act_batch(list(seen[1]), first.states)
    for row in range(5):
        action, state = policy.act(seen[1, row], policy.act(seen[0, row])[1])
        assert action == second.actions[row] == second.probabilities[row].argmax()
        np.testing.assert_allclose(state, second.states[row], atol=1e-5)
    np.testing.assert_allclose(second.probabilities.sum(axis=1), 1, atol=1e-6)
    assert second.values.shape == (5,) and len(set(second.values)) == 5
    for wrong, message in [(seen[0, 0], "has shape"), ([], "no observations"), (3, "no batch")]:
        with pytest.raises(ConfigError, match=message):
            policy.act_batch(wrong)
    with pytest.raises(ConfigError, match=r"state has shape \(2, "):
        policy.act_batch(seen[0], first.states[:2])


def test_a_batch_of_dicts_is_one_dict_of_arrays():
    policy = keras_a3c.load(
        Lab("tests.roles.teams:Luck").scramble().save("run"), checkpoint="latest"
    )
    batch = {"cue": np.float32([[0], [1]]), "luck": np.float32([[2], [-2]])}
    rows = [{key: x[row] for key, x in batch.items()} for row in (0, 1)]
    np.testing.assert_equal(policy.act_batch(batch), policy.act_batch(rows))


@pytest.mark.slow
def test_tensorboard_and_the_guides_callback_get_a_run(monkeypatch, capsys):
    logged = {}
    mlflow = types.SimpleNamespace(log_metrics=lambda x, step: logged.update({step: x}) or True)
    monkeypatch.setitem(sys.modules, "mlflow", mlflow)
    [example] = (block for block in code_blocks("python.md") if "mlflow" in block)
    exec(example.partition("\nwith ")[0], names := {})
    settings = {"num_timesteps": 4000, "stats_interval": 1000, "baseline": half_open}
    run = keras_a3c.train(
        callbacks=[names["to_mlflow"]], env_fn=lambda: Valve(), run_dir="mine", **settings
    )
    assert run.reason == "num_timesteps" and run.verdict in capsys.readouterr().err
    assert "score" in logged[max(logged)]
    assert all(re.fullmatch(r"[\w./ -]+", key) for key in logged[max(logged)])  # as MLflow asks
    events = EventAccumulator("mine/tensorboard").Reload()
    tags = events.PluginTagToContent("scalars")
    assert {"evaluation/baseline", "evaluation/random_play", "episode/score"} <= tags.keys()
    assert all(events.SummaryMetadata(tag).summary_description for tag in tags)
    assert [each.step for each in events.Tensors("evaluation/baseline")] == [0, run.steps]
    assert b"mine" in b"".join(events.PluginTagToContent("hparams").values())
    assert events.PluginTagToContent("custom_scalars")
    [legend] = keras_a3c.plot([run.run_dir]).axes[0].get_legend().get_texts()
    assert legend.get_text() == "mine ppo"


@pytest.mark.slow
def test_the_example_notebook_runs_quietly_with_a_live_bar_and_curve():
    notebook = nbformat.read(ROOT / "docs/example.ipynb", 4)
    client = NotebookClient(notebook, timeout=300, resources={"metadata": {"path": "."}})
    client.km = client.create_kernel_manager()
    client.km.transport = "ipc"
    client.execute(
        env={"PATH": str(Path(sys.executable).parent), "PYTHONPATH": str(ROOT)} | _folders()
    )
    outputs = {cell.source: cell.outputs for cell in notebook.cells if cell.cell_type == "code"}
    everything = [each for cell in outputs.values() for each in cell]
    assert [each.text for each in everything if each.get("name") == "stderr"] == []
    [training] = (own for source, own in outputs.items() if "keras_a3c.train" in source)
    shown = [each.data for each in training if "data" in each]
    assert "The policy clearly beats todays_rule" in "".join(x.get("text", "") for x in training)
    assert '<progress value="60000" max="60000">' in shown[0]["text/html"]
    assert "image/png" in shown[1] and "<table>" in shown[2]["text/html"] and len(shown) == 3
    [[plot]] = (own for source, own in outputs.items() if "keras_a3c.plot" in source)
    assert "image/png" in plot.data and Path("tank.tflite").exists()
    assert "clearly beats todays_rule" in Path("tank.html").read_text()


def _folders():
    return {name: value for name, value in os.environ.items() if name.startswith(("XDG_", "HOME"))}
