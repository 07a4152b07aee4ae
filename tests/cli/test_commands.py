import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from keras_a3c import Config
from keras_a3c.cli.main import main
from keras_a3c.settings.algorithm_settings import algorithm_options, built_in_options
from keras_a3c.settings.flagfile import read_flag_file
from keras_a3c.settings.resolved import GENERAL_OPTIONS
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.storage.tables import read_rows
from keras_a3c.training.planning.announcement import announce
from keras_a3c.training.planning.plan import make_plan
from tests.processes import ROOT, episode_steps, run, status

AWKWARD = "my run; echo $HOME"


@pytest.mark.slow
def test_a_user_trains_cartpole_watches_it_exports_it_and_extends_it(capsys):
    done = run(
        "train", "--preset=cartpole", f"--run_dir={AWKWARD}", "--monitor", "--stats_interval=2000"
    )
    folder, ended = RunFolder(AWKWARD), status(AWKWARD)
    assert done.returncode == 0, done.stderr
    assert (ended["state"], ended["reason"]) == ("finished", "stop_at_score")
    assert ended["best_score"] >= 400  # the test is not what passed the bar, and may be below it
    # No start-up noise, and plain lines since this is no terminal.
    ours = re.compile(
        r"Training |  (observation|action|model|training): |Evaluating the last |Time spent "
        r"|[\d,/]+ steps, "
    )
    assert [line for line in done.stderr.splitlines() if not ours.match(line)] == []

    assert "clearly ahead of random play" in done.stdout and "test episodes" in done.stdout
    assert folder.episodes_file.read_text().startswith("step,seconds,runner,score,length\n")
    assert folder.evaluations_file.read_text().startswith("step,seconds,mean,std,episodes\n")
    assert max(read_rows(folder.evaluations_file, ["mean"])) >= [475]
    assert (
        len(read_flag_file(folder.config_file))
        == len(GENERAL_OPTIONS | algorithm_options("ppo")) - 1
    )
    assert list(folder.videos.glob("*.mp4"))
    events = EventAccumulator(str(folder.tensorboard)).Reload()
    tags = {tag.partition("/")[2] for tag in events.Tags()["tensors"]}
    assert tags >= {
        "score",
        "length",
        "policy_loss",
        "value_loss",
        "entropy",
        "gradient_norm",
        "kl",
        "clip_fraction",
    }
    assert tags >= {
        "explained_variance",
        "learning_rate",
        "policy_lag",
        "steps_per_second",
        "video",
        "runner_acting",
    }
    assert "hparams" in events.ActivePlugins()
    assert (
        0
        < max(event.tensor_proto.float_val[0] for event in events.Tensors("update/policy_lag"))
        <= 1
    )

    [suggested] = [
        shlex.split(line) for line in done.stdout.splitlines() if "keras-a3c evaluate" in line
    ]
    assert suggested[2] == f"{AWKWARD}/export/1"
    assert main(suggested[1:]) == 0 and "Mean score" in capsys.readouterr().out
    assert main(["export", AWKWARD, "--checkpoint=latest"]) == 0
    assert capsys.readouterr().out == f"saved_models/{AWKWARD}/1\n"

    assert main(["train", f"--run_dir={AWKWARD}"]) == 0
    assert "has already finished" in capsys.readouterr().err and status(AWKWARD) == ended
    history, updates = episode_steps(AWKWARD), folder.latest(pytest.fail).updates
    more = ["--stop_at_score=none", f"--num_timesteps={ended['steps'] + 10 * 1024}", "--nomonitor"]
    assert run("train", f"--run_dir={AWKWARD}", *more).returncode == 0
    assert episode_steps(AWKWARD)[: len(history)] == history
    assert folder.latest(pytest.fail).updates == updates + 10
    assert status(AWKWARD)["best_score"] >= 400 and (folder.export / "2").is_dir()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("trian", "Did you mean train?"),
        ("train --preset=cartpol", "Did you mean cartpole?"),
        ("train CartPole-v1 --gama=1", "Did you mean --gamma?"),
        ("train CartPol-v1", "Did you mean CartPole-v1?"),
        ("train CartPole-v1 --num_runners=-1", "--num_runners=-1"),
        ("train CartPole-v1 --export_dir=/dev/null/x", "Cannot write to --export_dir"),
        ("train CartPole-v1 --run_dir=/dev/null/x", "Cannot use --run_dir"),
        ("train CartPole-v1 --load=nowhere", "nowhere is not a run folder"),
        ("evaluate", "Expected one path"),
        ("evaluate . --episodes=0", "--episodes=0"),
        ("export .", "not a run folder"),
        ("plot . --output=a.png", "not a run folder"),
    ],
)
def test_wrong_usage_gets_one_line_and_status_2_before_anything_starts(
    arguments, message, capsys, monkeypatch
):
    monkeypatch.setattr("keras_a3c.runtime.local.runtime.LocalRuntime.start", None)
    assert main(arguments.split()) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert message in line and not list(Path().iterdir())


@pytest.mark.parametrize(
    "arguments",
    ["--help", "train --help", "evaluate -h", "presets", "train Nope-v0", "check CartPole-v1"],
)
def test_help_and_refusals_need_no_tensorflow_and_no_scipy(arguments):
    done = run(*arguments.split(), prefix=["env", "PYTHONPROFILEIMPORTTIME=1"])
    assert done.returncode == (2 if "Nope" in arguments else 0)
    assert "keras_a3c.cli" in done.stderr and " tensorflow" not in done.stderr
    assert " scipy" not in done.stderr


@pytest.mark.parametrize(
    "arguments", ["-help", "--helpshort", "train -help", "check --helpshort", "plot -?"]
)
def test_help_is_spelled_as_in_any_absl_program(arguments, capsys):
    assert main(arguments.split()) == 0 and capsys.readouterr().out.startswith("usage: keras-a3c")


def test_the_first_help_has_a_few_flags_and_the_full_one_has_all_under_headings(capsys):
    def shown(flag):
        assert main(["train", flag]) == 0
        text = capsys.readouterr().out
        return text, re.findall(r"^  --(?:\[no\])?(\w+) \(default", text, re.MULTILINE)

    text, common = shown("--help")
    assert 12 <= len(common) <= 18 and "keras-a3c train CartPole-v1" in text
    text, every = shown("--helpfull")
    assert sorted(every) == sorted([*built_in_options(), "trust"])
    assert "\nWith --algorithm=sac:\n  --replay_size (default: auto)" in text
    assert "\nWith --algorithm=ppo, a2c, a3c, impala:\n  --gae_lambda" in text


def test_a_run_says_what_it_chose(capsys):
    config = Config(env_id="Pendulum-v1", algorithm="sac", num_runners=2)
    announce(make_plan(config, None, None, None), Path("run"))
    assert capsys.readouterr().err.splitlines()[-2:] == [
        "  model: dense layers of 128,128; no memory",
        "  training: until it has learned; 2 x 1 environments (runners x copies); learning rate "
        "0.001; gamma 0.99. config.flags has every setting",
    ]


def test_a_wheel_built_from_a_zip_of_the_repository_carries_the_presets(tmp_path):
    source = tmp_path / "source"
    for name in ("keras_a3c", "flags"):
        # As a zip has it: nothing behind a symbolic link.
        shutil.copytree(
            ROOT / name,
            source / name,
            ignore=lambda folder, names: [n for n in names if Path(folder, n).is_symlink()],
        )
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "--outdir=dist", source], check=True
    )
    shutil.unpack_archive(next(Path("dist").glob("*.whl")), "site", "zip")
    shutil.rmtree(source)
    command = [
        sys.executable,
        "-c",
        "from keras_a3c.settings import presets as p; print(p.__file__, *p.preset_summaries())",
    ]
    file, *names = subprocess.check_output(
        command, env=os.environ | {"PYTHONPATH": "site"}, text=True
    ).split()
    assert "site/keras_a3c" in file and names == sorted(
        flags.stem for flags in (ROOT / "flags").iterdir()
    )


@pytest.mark.parametrize(
    ("command", "written"),
    [
        ("evaluate random --env_id=CartPole-v1 --episodes=99 --record=log.csv", "log.csv"),
        pytest.param("export {run} --export_dir=out", "out", marks=pytest.mark.slow),
        pytest.param("export {run} --output=a.onnx", "a.onnx", marks=pytest.mark.slow),
        pytest.param("tune CartPole-v1 --study_dir=study", "study", marks=pytest.mark.slow),
    ],
)
def test_a_file_that_finds_the_disk_full_is_named(command, written, cartpole):
    if subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("This machine does not let a test mount a small disk of its own.")
    Path("disk").mkdir()
    script = 'mount -t tmpfs -o size=12k tmpfs disk && cd disk && "$@"'
    prefix = ["unshare", "-rm", "sh", "-c", script, "sh"]
    done = run(*command.format(run=cartpole[0]).split(), prefix=prefix)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert f"Cannot write {written}" in done.stderr.splitlines()[-1]


def test_windows_gets_one_line_that_points_to_wsl_and_to_onnx(monkeypatch, capsys):
    with monkeypatch.context() as windows:
        windows.setattr(sys, "platform", "win32")
        windows.delattr(signal, "SIGHUP")
        assert main(["train", "CartPole-v1"]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert "WSL" in line and "ONNX" in line
