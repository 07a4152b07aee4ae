"""The code in the docs runs as it stands."""

import os
import re
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

import keras_a3c
from keras_a3c.cli.main import main
from keras_a3c.evaluation.episodes import play_episodes
from keras_a3c.serving.export import export_policy
from keras_a3c.settings.algorithm_settings import built_in_options
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.planning.plan import make_plan
from tests.games import TIC_TAC_TOE
from tests.lab import Lab
from tests.processes import ROOT, run, status
from tests.serving.rest_server import Server
from tests.tasks import Counter


def code_blocks(page, language="python"):
    return re.findall(
        rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL
    )


@pytest.mark.slow
def test_the_client_wins_at_pong_without_keras_a3c():
    client = code_blocks("serving.md")[0]
    Path("client.py").write_text("import sys; sys.modules['keras_a3c'] = None\n" + client)
    scores = subprocess.check_output(
        [sys.executable, "client.py", ROOT / "saved_models/pong/1", "2"],
        env=os.environ | {"TF_NUM_INTRAOP_THREADS": "1"},  # much faster where tests share the cores
    )
    assert len(scores.split()) == 2 and sum(map(float, scores.split())) / 2 >= 18


def without_tensorflow(client, *arguments):
    """Returns a client's scores, from a Python that has every package but ours and TensorFlow."""
    Path("packages").mkdir()
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if not entry.name.startswith(("tensorflow", "keras", "__editable__")):
            Path("packages", entry.name).symlink_to(entry)
    Path("client.py").write_text(client)
    command = [sys.executable, "-S", "client.py", *arguments]
    return list(
        map(float, subprocess.check_output(command, env={"PYTHONPATH": "packages"}).split())
    )


def file_client(suffix):
    _, client, load_for_litert, _ = code_blocks("serving.md")
    if suffix == "onnx":
        return client
    return client.replace("def batch_of_one", f"{load_for_litert}\ndef batch_of_one")


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["onnx", "tflite"])
def test_one_file_wins_at_pong_without_tensorflow(suffix, monkeypatch):
    monkeypatch.setattr("keras_a3c.serving.files.agreement._STEPS", 10)
    assert main(["export", str(ROOT / "saved_models/pong"), f"--output=pong.{suffix}"]) == 0
    [score] = without_tensorflow(file_client(suffix), f"pong.{suffix}", "1")
    assert score >= 18


@pytest.mark.parametrize("suffix", ["onnx", "tflite"])
def test_the_file_clients_play_the_shop_with_its_factory_its_dict_and_its_mask(suffix, monkeypatch):
    monkeypatch.setattr("keras_a3c.serving.files.agreement._STEPS", 10)
    Path("shop.py").write_text(code_blocks("environments.md")[0])
    lab = Lab("shop:Shop", action_mask=True, previous_reward=True, env_kwargs={"days": 9})
    keras_a3c.export(lab.scramble().save("run"), f"shop.{suffix}")
    scores = without_tensorflow(file_client(suffix), f"shop.{suffix}", "3")
    episodes = play_episodes(lab.policy(greedy=True), lab.batch(1), range(3))
    assert scores == [episode.score for episode in episodes]


def test_the_saved_models_client_plays_a_factorys_policy(capsys, monkeypatch):
    lab = Lab("tests.user_envs:limited", env_kwargs={"steps": 5}, lstm_units=0)
    export = keras_a3c.export(lab.save("run"), "versions")
    monkeypatch.setattr(sys, "argv", ["client.py", str(export), "1"])
    exec(code_blocks("serving.md")[0], {})
    assert capsys.readouterr().out == "5.0\n"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["CartPole-v1", "pole:make"])
def test_the_http_client_balances_the_pole(name):
    Path("pole.py").write_text("import gymnasium\ndef make(): return gymnasium.make('CartPole-v1')")
    with Server(ROOT / "saved_models/cartpole", "log") as server:
        client = code_blocks("serving.md")[3]
        assert without_tensorflow(client, server.url, name, "1") == [500]


@pytest.mark.slow
def test_the_shop_goes_from_an_empty_file_to_a_served_policy(capsys):
    shop, client, *_ = code_blocks("environments.md")
    Path("shop.py").write_text(shop)
    for command in code_blocks("environments.md", "sh")[0].splitlines():
        assert main(shlex.split(command)[1:]) == 0
    shown = capsys.readouterr().out
    random, trained = (
        float(re.search(rf"{name} (\S+?),? ", shown)[1]) for name in ("Random score:", "Mean score")
    )
    # Selling all that is wanted, with nothing left over, would earn 2 x 32 a week.
    assert random < 120 and 150 < trained < 4 * 64
    assert "clearly ahead of random play" in shown and "'missed'" in shown
    exec(client, {})
    assert capsys.readouterr().out in ("8\n", "12\n")


@pytest.mark.slow
def test_the_shop_goes_from_its_rules_log_to_a_policy_that_beats_the_rule():
    Path("stock.py").write_text(code_blocks("rules.md")[0])
    done = [run(*shlex.split(line)[1:]) for line in code_blocks("rules.md", "sh")[0].splitlines()]
    assert [each.returncode for each in done] == [0] * 4, [each.stderr for each in done]
    assert "The policy clearly beats stock:top_up" in done[2].stdout
    assert Path("episode.png").exists()


@pytest.mark.slow
def test_the_taxi_learns_whom_to_pick():
    [task] = (block for block in code_blocks("environments.md") if "class Dispatch" in block)
    [command] = (block for block in code_blocks("environments.md", "sh") if "dispatch" in block)
    Path("dispatch.py").write_text(task)
    assert "clearly ahead of random play" in run(*shlex.split(command)[1:]).stdout


def test_a_team_is_served_in_one_batch():
    lab = Lab("mpe2.simple_spread_v4:parallel_env", envs_per_runner=2).scramble()
    export_policy(lab.network, lab.checkpoint().info, Path("runs/team/export"))
    exec(code_blocks("teams.md")[0], names := {})
    assert len({state.tobytes() for state in names["states"].values()}) == 3
    assert keras_a3c.evaluate("runs/team/export", episodes=2).lengths == [25, 25]


def test_the_speaker_and_the_listener_each_play_their_own_policy():
    Lab("mpe2.simple_speaker_listener_v4:parallel_env", lstm_units=0).save("runs/talk")
    exec(code_blocks("teams.md")[1], names := {})
    assert all(
        names["env"].action_space(x).contains(names["actions"][x]) for x in names["policies"]
    )


def test_the_games_client_plays_one_seat_to_the_end(capsys):
    lab = Lab(TIC_TAC_TOE, envs_per_runner=2, lstm_units=4)
    export_policy(lab.network, lab.checkpoint().info, Path("runs/game/export"))
    exec(code_blocks("games.md")[0], names := {})
    results = dict(line.split() for line in capsys.readouterr().out.splitlines())
    assert int(results["player_1"]) == -int(results["player_2"]) and np.any(names["state"])


def test_the_example_torso_builds():
    [example] = (block for block in code_blocks("environments.md") if "def wide" in block)
    Path("layers.py").write_text(example)
    assert Lab("CartPole-v1", torso="layers:wide").network.shortcut.kernel.shape[0] == 256


@pytest.mark.slow
def test_the_example_core_and_algorithm_learn_from_outside_the_package():
    Path("mine.py").write_text("\n".join(code_blocks("architecture.md")))
    flags = [
        "--core=mine:Elman",
        "--algorithm=mine:Reinforce",
        "--lstm_units=16",
        "--num_runners=1",
    ]
    done = run(
        "train",
        "tests.tasks:Recall",
        *flags,
        "--stop_at_score=1",
        "--eval_interval=5000",
        "--run_dir=run",
        "--num_timesteps=200000",
        "--gae_lambda=1",
        "--cost_coef",
        "0.5",
    )
    assert done.returncode == 0, done.stderr
    assert "--gae_lambda has no effect with --algorithm=mine:Reinforce" in done.stderr
    stored = RunFolder("run").read_settings()
    assert (stored["num_local_steps"], stored["cost_coef"]) == (12, "0.5")
    assert "update/mean_return" in EventAccumulator("run/tensorboard").Reload().Tags()["tensors"]
    assert status("run")["reason"] == "stop_at_score"
    # Without memory the task scores 0.5.
    assert keras_a3c.evaluate("run", episodes=50).mean == 1


class Shortcut(Counter):
    """One choice: the first pays 1, and the second pays 2 at a cost of 1."""

    def step(self, action):
        return self.array, 1.0 + action, True, False, {"cost": action}


@pytest.mark.parametrize(("cost_coef", "score"), [(0.5, 2), (1.5, 1)])
def test_the_example_algorithm_weighs_a_number_of_info_by_its_own_flag(cost_coef, score):
    Path("mine.py").write_text("\n".join(code_blocks("architecture.md")))
    settings = {"algorithm": "mine:Reinforce", "cost_coef": cost_coef, "lstm_units": 0}
    lab = Lab(f"{__name__}:Shortcut", num_timesteps=10_000, **settings).train()
    assert lab.score(episodes=2) == score


def test_the_example_algorithms_flag_is_checked_listed_stored_and_changed_on_resuming(capsys):
    Path("mine.py").write_text("\n".join(code_blocks("architecture.md")))
    assert main(["train", "CartPole-v1", "--algorithm=mine:Reinforce", "--cost_coef=-1"]) == 2
    assert "--cost_coef=-1: expected a finite number of at least 0" in capsys.readouterr().err
    assert main(["train", "--algorithm=mine:Reinforce", "--helpfull"]) == 0
    assert "--algorithm=mine:Reinforce:\n  --cost_coef (default: 1.0)" in capsys.readouterr().out
    lab = Lab("CartPole-v1", algorithm="mine:Reinforce", cost_coef=3, lstm_units=0)
    folder = RunFolder(lab.save("run"))
    for given, expected in [({}, "3.0"), ({"algorithm": "mine:Reinforce", "cost_coef": 4}, "4.0")]:
        plan = make_plan(keras_a3c.Config(**given), None, folder, None)
        assert plan.config.algorithm_settings == {"cost_coef": expected}


def test_every_flag_that_the_docs_name_exists():
    commands = [file.read_text() for file in (ROOT / "keras_a3c/cli").glob("*.py")]
    known = {
        *built_in_options(),
        *re.findall(r'"(\w+)": Option', "".join(commands)),
        "flagfile",
        *(f"no{name}" for name in built_in_options()),
        "name",
        "help",
        "helpfull",
        "cost_coef",  # of the example algorithm
    }
    of_other_programs = {
        "every",
        "fast",
        "logdir",
        "rest_api_port",
        "model_base_path",
        "model_config_file",
        *("tasks", "trainers", "picture", "beside"),  # of the benchmarks
    }
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        lines = [
            line
            for line in page.read_text("utf-8").splitlines()
            if not re.search(r"benchmarks\.|\bray [a-z]", line)
        ]
        assert (
            set(re.findall(r"(?<![\w-])--([a-z]\w*)", "\n".join(lines)))
            <= known | of_other_programs
        ), page


def test_every_link_leads_to_a_file_and_a_heading():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}

    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").glob("*.md")]:
        prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (
                page,
                path,
                anchor,
            )
