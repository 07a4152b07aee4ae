"""What each format version stored still opens whole. A released sample is never made again.

Beside each run is what its own code computed from it: `<run>.npz` holds three steps of two
clients, as `in/*`, `noise` and `out/*`. Most runs name the preset `retired`, which does not exist.
"""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import keras_a3c
from keras_a3c import Config, ConfigError
from keras_a3c.algorithms.interface import find_algorithm
from keras_a3c.cli.main import main
from keras_a3c.cli.options import parse_command_line
from keras_a3c.experiments.comparison import compare
from keras_a3c.serving.loading import open_policy
from keras_a3c.settings import config as config_module
from keras_a3c.settings.algorithm_settings import built_in_options
from keras_a3c.settings.flagfile import format_flags
from keras_a3c.settings.variants import ALGORITHMS
from keras_a3c.storage.formats import FORMAT_VERSION
from keras_a3c.storage.migrations import upgraded_settings
from keras_a3c.storage.replay_files import read_replay
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.planning.plan import make_plan
from tests.processes import ROOT, episode_steps, status
from tests.tasks import Spaced

SAMPLES = ROOT / "tests/samples"
RUNS = sorted(
    file.with_suffix("").relative_to(SAMPLES).as_posix() for file in SAMPLES.glob("*/*.npz")
)


def assert_acts_as_it_did(path, run):
    step = open_policy(path, "best").load_step()
    with np.load(SAMPLES / f"{run}.npz") as recorded:
        state = np.zeros((2, step.input_signature[1].shape[1]), np.float32)
        for t, noise in enumerate(recorded["noise"]):
            inputs, expected = (
                {
                    name.removeprefix(side): recorded[name][t]
                    for name in recorded
                    if name.startswith(side)
                }
                for side in ("in/", "out/")
            )
            outputs = step(inputs, state, noise)
            state = outputs.pop("state")
            assert outputs.keys() == expected.keys()
            for name, value in outputs.items():
                np.testing.assert_allclose(value, expected[name], atol=1e-5, err_msg=name)


def test_every_format_version_has_a_sample():
    versions = {RunFolder(SAMPLES / run).read_status()["format_version"] for run in RUNS}
    assert versions == set(range(1, FORMAT_VERSION + 1))


@pytest.mark.parametrize("run", RUNS)
def test_a_stored_run_and_its_export_act_as_they_did(run):
    for path in (SAMPLES / run, SAMPLES / run / "export"):
        assert_acts_as_it_did(path, run)


@pytest.mark.slow
@pytest.mark.parametrize("run", {Path(run).parent: run for run in RUNS}.values())
def test_a_new_export_of_a_stored_run_acts_as_the_run_did(run):
    """One run of each format. Every run is exported where it is resumed, below."""
    assert main(["export", str(SAMPLES / run), "--export_dir=new"]) == 0
    assert_acts_as_it_did("new", run)


def test_a_stored_run_from_a_log_acts_as_it_did_and_has_its_estimate():
    run = SAMPLES / "format-4/from-a-log"
    for path in (run, run / "export"):
        assert keras_a3c.load(path).act([1.0])[0] == pytest.approx([-0.3630137], abs=1e-5)
    assert "-15.70" in keras_a3c.report(run).read_text()


def test_a_stored_policy_acts_and_keeps_its_state_as_it_did():
    observation = {
        "Camera": np.arange(3 * 16 * 16, dtype=np.uint8).reshape(3, 16, 16),
        "arm joints": (np.float32([0.3, -0.6]), {"grip": 2}),
    }
    policy, state = keras_a3c.load(SAMPLES / "format-1/run"), None
    for _ in range(3):
        action, state = policy.act(observation, state)
    assert Spaced("nested").action_space.contains(action)
    expected = json.loads((SAMPLES / "format-1/expected.json").read_text())
    np.testing.assert_allclose([*action["Move"][0], *state[:4]], expected, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("run", RUNS)
def test_a_stored_run_resumes_and_exports(run):
    folder = RunFolder(shutil.copytree(SAMPLES / run, "run"))
    before, history = folder.latest(pytest.fail), episode_steps("run")
    result = keras_a3c.train(
        Config(
            run_dir="run", num_timesteps=before.info.step + 1, eval_episodes=0, stop_at_score=None
        )
    )
    assert result.best_score == status(SAMPLES / run)["best_score"]
    after = folder.latest(pytest.fail)
    assert after.updates == before.updates + 1
    # SAC's critics count its gradient steps, because its actor takes fewer.
    count = ("critics_optimizer." if after.info.config.algorithm == "sac" else "") + "iterations"
    assert after.optimizer[count] == before.optimizer[count] / before.updates * after.updates
    assert episode_steps("run")[: len(history)] == history
    assert result.export_dir.name == "2"
    assert_acts_as_it_did(result.export_dir, run)


@pytest.mark.parametrize("run", RUNS)
def test_opening_resuming_or_repeating_a_run_reads_no_preset_and_no_default(run, monkeypatch):
    def settings():
        folder = RunFolder(SAMPLES / run)
        repeated = parse_command_line(built_in_options(), [f"--flagfile={folder.config_file}"])[1]
        return [
            open_policy(folder.path, "best").info.config,
            open_policy(folder.export, "best").info.config,
            make_plan(resuming, None, folder, None).config,
            make_plan(Config(**repeated), None, None, None).config,
        ]

    resuming = Config()
    expected = settings()
    for each in expected:  # a policy has what its run left open
        left_open = [name for name in ("greedy", "max_set_size") if getattr(each, name) is None]
        decided = {name: getattr(expected[0], name) for name in left_open}
        assert dataclasses.replace(each, **decided) == expected[0]
    unusable = dict.fromkeys(built_in_options().keys() - {"run_dir"}, "?")
    monkeypatch.setattr(config_module, "preset_values", pytest.fail)
    monkeypatch.setattr("keras_a3c.settings.defaults._BASE", unusable)
    for algorithm in ALGORITHMS:
        changed = staticmethod(lambda kind: unusable)
        monkeypatch.setattr(find_algorithm(algorithm), "defaults", changed)
    assert settings() == expected


@pytest.mark.slow
@pytest.mark.parametrize("run", ["format-1/muon", "format-2/solved"])
def test_a_run_that_was_stored_without_a_test_says_so_and_gets_one_when_it_trains_on(run):
    shutil.copytree(SAMPLES / run, "run")
    finished = keras_a3c.train(Config(run_dir="run"))
    assert (finished.best_score, finished.score_episodes) == (status("run")["best_score"], None)
    assert "stored without a test" in finished.verdict
    assert [row.scored_by for row in compare([Path("run")])] == ["best evaluation"]
    more = Config(run_dir="run", num_timesteps=finished.steps + 1, stop_at_score=None)
    assert keras_a3c.train(more).score_episodes == status("run")["score_episodes"] >= 2
    assert [row.scored_by for row in compare([Path("run")])] == ["test episodes"]


@pytest.mark.slow
def test_a_study_of_format_2_opens_whole_and_is_extended(capsys):
    study = shutil.copytree(SAMPLES / "format-2/study", Path("study"))
    kept = {name: (study / name).read_text() for name in ("trials.csv", "best.flags")}
    assert main(["tune", "--study_dir=study"]) == 0
    shown = capsys.readouterr().out
    assert "93.22 +/- 226.25" in shown and "stored without a test" in shown
    assert (study / "trials.csv").read_text() == kept["trials.csv"]
    now, before = set((study / "best.flags").read_text().split()), set(kept["best.flags"].split())
    assert now - before == {
        "--robust_scaling=false",
        "--imitate=none",
        "--imitate_columns={}",
        "--baseline=none",
        *("--opponent=none", "--grids=none", "--exploration_bonus=0.0"),
        *("--constraints={}", "--episode_constraints={}"),
        *("--sets=none", "--pick_from=none", "--max_set_size=none"),
        *("--elapsed=none", "--time_unit=1.0", "--roles=one", "--privileged=none"),
    }  # which is what its runs had
    assert {flag[2:].partition("=")[0] for flag in before - now} == {
        "strict_observations",
        *("entropy_schedule", "clip_range", "clip_schedule", "num_epochs", "num_minibatches"),
        *("replay_size", "batch_size", "updates_per_step", "return_steps"),
    }
    assert [(row.seeds, row.scored_by) for row in compare([study])] == [(3, "best evaluation")] * 2
    assert main(["tune", "--study_dir=study", "--trials=3"]) == 0
    assert "stored without a test" not in capsys.readouterr().out
    assert (study / "trials.csv").read_text().startswith(kept["trials.csv"])
    assert [(row.seeds, row.scored_by) for row in compare([study])] == [(3, "test episodes")] * 3


def test_a_policy_of_format_1_refuses_a_value_outside_its_space_as_any_other_does():
    policy = keras_a3c.load(SAMPLES / "format-1/run")
    with pytest.raises(ConfigError, match="grip"):
        policy.act({"Camera": np.full((3, 16, 16), 7), "arm joints": ([0, 0], {"grip": 99})})


def test_a_setting_that_format_1_lacks_gets_the_value_that_its_runs_had():
    settings = RunFolder(SAMPLES / "format-1/muon").read_settings()
    assert (settings["entropy_schedule"], settings["robust_scaling"]) == ("constant", False)


@pytest.mark.parametrize(
    ("algorithm", "searched", "bonus"),
    [("ppo", "true", 1), ("ppo", "false", 0), ("sac", "true", 0)],
)
def test_a_run_that_searched_for_a_reward_goes_on_with_the_bonus(algorithm, searched, bonus):
    settings = upgraded_settings({"algorithm": algorithm, "search_when_unrewarded": searched})
    assert float(settings["exploration_bonus"]) == bonus
    assert "search_when_unrewarded" not in settings


@pytest.mark.parametrize("run", RUNS)
def test_a_stored_flag_file_repeats_its_run_with_no_warning_of_unused_flags(run, capsys):
    flags = parse_command_line(built_in_options(), [f"--flagfile={SAMPLES / run}/config.flags"])[1]
    make_plan(Config(**flags), None, None, None)
    assert "no effect" not in capsys.readouterr().err


def test_another_algorithms_flag_that_is_added_to_todays_flag_file_gets_its_warning(capsys):
    flags = make_plan(Config(env_id="CartPole-v1"), None, None, None).config.as_text()
    Path("config.flags").write_text(format_flags(flags | {"replay_size": "99"}))
    flags = parse_command_line(built_in_options(), ["--flagfile=config.flags"])[1]
    make_plan(Config(**flags), None, None, None)
    assert capsys.readouterr().err == "Warning: --replay_size has no effect with --algorithm=ppo.\n"


def test_the_replay_memory_of_format_2_keeps_its_endings():
    checkpoints = SAMPLES / "format-2/sac/checkpoints"
    [piece] = read_replay(checkpoints, pytest.fail)
    with np.load(next(checkpoints.glob("replay-*"))) as stored:
        acted, continues = stored["acted"], stored["continues"]
    np.testing.assert_array_equal(piece["playing"], acted)
    np.testing.assert_array_equal(piece["terminated"][acted], ~continues[acted])
    assert not piece["terminated"][~acted].any() and 0 < acted.sum() < len(acted)


def test_an_export_that_lacks_a_setting_is_damaged_and_gets_no_default():
    export = shutil.copytree(SAMPLES / "format-1/muon/export/1", Path("export"))
    file = export / "assets.extra/policy.json"
    file.write_text(file.read_text().replace('"gamma"', '"gamut"'))
    with pytest.raises(ConfigError, match=r"policy.json is damaged .* gamma is missing"):
        keras_a3c.load("export")
