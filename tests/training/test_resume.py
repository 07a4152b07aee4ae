"""Starting from a stored run, by resuming it or with `--load`."""

import dataclasses
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

from keras_a3c import Config, ConfigError, train
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.learner_setup import make_learner
from keras_a3c.training.planning.plan import make_plan
from keras_a3c.training.records.events import EventLog
from keras_a3c.training.workers import runner_seeds
from tests.lab import Lab


class SavedRun(NamedTuple):
    lab: Lab
    folder: RunFolder


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    lab = Lab(
        "CartPole-v1", preset="cartpole", gamma=0.5, hidden_units=(8,), max_seconds=9
    ).scramble()
    folder = RunFolder(lab.save(tmp_path_factory.mktemp("run")))
    folder.save_checkpoint(lab.checkpoint(step=512))
    return SavedRun(lab, folder)


def resume(saved, **settings):
    return make_plan(Config(run_dir=saved.folder.path, **settings), None, saved.folder)


@pytest.mark.parametrize(
    "settings", [{}, {"preset": "cartpole"}, {"env_id": "CartPole-v1", "lstm_units": 0}]
)
def test_a_resumed_run_keeps_its_settings_but_not_its_time_limit(saved, settings):
    plan = resume(saved, **settings)
    assert dataclasses.replace(plan.config, run_dir=None) == dataclasses.replace(
        saved.lab.config, max_seconds=None
    )
    assert plan.first_step == 512


def test_runners_may_change_and_get_fresh_seeds(saved):
    plan = resume(saved, num_runners=3, num_timesteps=10**7)
    assert (plan.config.num_runners, plan.config.num_timesteps) == (3, 10**7)
    seeds = [
        *runner_seeds(saved.lab.plan, 0, 0),
        *runner_seeds(plan, 0, 0),
        *runner_seeds(plan, 0, 1),
    ]
    assert len(set(seeds)) == len(seeds)


@pytest.mark.parametrize(
    ("name", "value"),
    [("lstm_units", 8), ("env_id", "Acrobot-v1"), ("optimizer", "rmsprop"), ("frame_stack", 2)],
)
def test_a_change_that_does_not_fit_the_checkpoint_names_the_flag(saved, name, value):
    with pytest.raises(ConfigError, match=f"--{name}={value} does not fit"):
        resume(saved, **{name: value})


@pytest.mark.parametrize("flags", [{}, {"algorithm": "ppo"}])
def test_an_algorithm_that_only_the_checkpoint_names_is_never_imported(saved, flags, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, "."])
    Path("stranger.py").write_text("open('imported', 'w')")
    folder, checkpoint = RunFolder(saved.lab.save("run")), saved.lab.checkpoint()
    config = dataclasses.replace(checkpoint.info.config, algorithm="stranger:Algorithm")
    info = dataclasses.replace(checkpoint.info, config=config)
    folder.save_checkpoint(dataclasses.replace(checkpoint, info=info))
    with pytest.raises(ConfigError, match="--algorithm=ppo does not fit"):
        make_plan(Config(**flags), None, folder)
    assert not Path("imported").exists()


def test_load_starts_a_new_run_from_another_runs_model_and_weights(saved):
    plan = make_plan(
        Config(env_id="CartPole-v1", algorithm="a2c", load=saved.folder.path), None, None
    )
    learner = make_learner(plan)
    np.testing.assert_array_equal(learner.weights, saved.lab.learner.weights)
    assert (plan.first_step, plan.config.gamma, learner.needs_warm_up) == (0, 0.99, False)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env_id": "Acrobot-v1"}, "not those that --load"),
        ({"lstm_units": 8}, "--lstm_units=8 does not fit"),
    ],
)
def test_load_refuses_what_does_not_fit(saved, settings, message):
    with pytest.raises(ConfigError, match=message):
        make_plan(
            Config(**{"env_id": "CartPole-v1", "load": saved.folder.path} | settings), None, None
        )


def test_overriding_a_presets_algorithm_warns(capsys):
    make_plan(Config(preset="cartpole", algorithm="a3c"), None, None)
    assert "tuned for ppo, not a3c" in capsys.readouterr().err


def test_tensorboards_python_loader_drops_the_steps_that_a_resumed_run_repeats(saved, tmp_path):
    for first_step, points in [(0, {10: 1, 20: 2, 30: 3, 40: 4}), (20, {30: 5})]:
        log = EventLog(lambda: tmp_path, saved.lab.config, first_step)
        for step, value in points.items():
            log.scalars(step, {"score": value})
    events = EventAccumulator(str(tmp_path)).Reload().Tensors("score")
    assert [(event.step, event.tensor_proto.float_val[0]) for event in events] == [
        (10, 1),
        (20, 2),
        (30, 5),
    ]


def test_a_resumed_run_leaves_no_outdated_point_and_no_old_setting_in_its_event_files(
    saved, tmp_path
):
    first = EventLog(lambda: tmp_path, dataclasses.replace(saved.lab.config, gamma=0.25), 0)
    first.scalars(20, {"evaluation/score": 1})
    first.scalars(30, {"evaluation/score": 2})
    EventLog(lambda: tmp_path, dataclasses.replace(saved.lab.config, gamma=0.5), 20)
    events = EventAccumulator(str(tmp_path), purge_orphaned_data=False).Reload()
    assert [event.step for event in events.Tensors("evaluation/score")] == [20]
    [content] = events.PluginTagToContent("hparams").values()
    assert parse_session_start_info_plugin_data(content).hparams["gamma"].number_value == 0.5


@pytest.mark.parametrize("tail", [b"\x40\0\0", bytes(64)], ids=["cut short", "zeroed"])
def test_a_damaged_event_file_keeps_its_whole_records_on_resuming(saved, tmp_path, tail):
    folder = tmp_path / "caf\udce9"  # a run may be moved to a path that is not UTF-8
    log = EventLog(lambda: folder, saved.lab.config, 0)
    log.scalars(20, {"score": 1})
    log.scalars(30, {"score": 2})
    [file] = folder.iterdir()
    file.write_bytes(file.read_bytes() + tail)
    EventLog(lambda: folder, saved.lab.config, 20)
    events = EventAccumulator(str(folder.rename("events")), purge_orphaned_data=False).Reload()
    assert [event.step for event in events.Tensors("score")] == [20]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["episodes.csv"], "not a run folder"),
        (["episodes.csv", "config.flags"], "no checkpoint to resume"),
    ],
)
def test_a_history_with_no_checkpoint_is_never_overwritten(tmp_path, files, message):
    for name in files:
        (tmp_path / name).write_text("step\n5\n")
    with pytest.raises(ConfigError, match=message):
        train(Config(preset="cartpole", run_dir=tmp_path))
    assert (tmp_path / "episodes.csv").read_text() == "step\n5\n"
