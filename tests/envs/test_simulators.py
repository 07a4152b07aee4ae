"""How `check` and `train` handle the quirks of real simulators and their wrappers."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import keras_a3c
from keras_a3c import Config, ConfigError
from keras_a3c.cli.main import main
from keras_a3c.envs.checks import probe as check
from keras_a3c.envs.video import VideoWriter
from keras_a3c.training.planning.plan import make_plan
from tests.lab import Lab
from tests.processes import ENVIRONMENT, run


@pytest.fixture(autouse=True)
def _short_random_play(monkeypatch):
    monkeypatch.setattr(check, "ON_REQUEST", check.ON_REQUEST._replace(steps=600, seconds=60))


def arguments(name, *flags, **kwargs):
    return [f"tests.sensor_envs:{name}", f"--env_kwargs={json.dumps(kwargs)}", *flags]


def plan_for(name, **settings):
    config = Config(env_id=f"tests.sensor_envs:{name}", **settings)
    return make_plan(config, None, None, check.ON_REQUEST)


@pytest.mark.parametrize(
    "name", ["one_object", "OneSimulator", "OneConnection", "one_object_as_a_vector"]
)
def test_copies_that_share_their_state_are_refused_unless_each_has_a_process(name):
    with pytest.raises(ConfigError, match=r"(affect each other|stale handle).*--envs_per_runner=1"):
        plan_for(name)
    assert not plan_for(name, envs_per_runner=1).probed.warnings


@pytest.mark.usefixtures("child_process")
def test_a_simulator_that_allows_one_copy_in_a_process_is_told_the_flag():
    config = Config(env_id="tests.user_envs:Simulator", env_kwargs={"year": 1})
    with pytest.raises(ConfigError, match=r"a second copy in one process.*--envs_per_runner=1"):
        make_plan(config, None, None)


@pytest.mark.slow
@pytest.mark.parametrize(("at", "when"), [(0, "Cannot make"), (9, "8 steps"), (99, "steps of")])
def test_check_names_a_native_crash(at, when):
    done = run("check", *arguments("Segfault", at=at))  # a new process, which forks its child
    last = done.stderr.splitlines()[-1]
    assert done.returncode == 2 and when in last and "killed by SIGSEGV" in last
    assert "sensor_envs.py" in done.stderr


@pytest.mark.slow
@pytest.mark.usefixtures("child_process")
def test_a_run_outlives_a_simulator_that_crashes_before_training_and_again_in_it(capsys):
    flags = ["--num_runners=1", "--envs_per_runner=1", "--eval_episodes=0", "--algorithm=a2c"]
    flags += ["--lstm_units=0", "--num_timesteps=300", "--run_dir=run"]
    assert main(["train", *arguments("Segfault", *flags, at=200)]) == 0
    shown = capsys.readouterr().err
    assert "steps of random play: its process was killed by SIGSEGV" in shown
    assert "runner 0 was killed by SIGSEGV. Replacing it." in shown


@pytest.mark.parametrize(
    ("name", "kwargs", "message"),
    [
        ("Courier", {}, "the agent 'courier' is paid 1 after it has left"),
        ("normalized", {"wrapper": "NormalizeObservation"}, "NormalizeObservation.* already"),
        ("normalized", {"wrapper": "NormalizeReward"}, "NormalizeReward.* already normalises"),
        ("normalized_vector", {"where": "around"}, "NormalizeReward.* already normalises"),
        ("normalized_vector", {"where": "in processes"}, "NormalizeObservation.* already"),
        ("Push", {"bound": 0}, "low == high"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*minimum and maximum")
def test_what_would_be_learned_wrongly_is_refused(name, kwargs, message):
    with pytest.raises(ConfigError, match=message):
        plan_for(name, env_kwargs=kwargs)


def test_a_frozen_normaliser_is_fine():
    kwargs = {"wrapper": "NormalizeObservation", "frozen": True}
    assert not plan_for("normalized", env_kwargs=kwargs).probed.warnings


@pytest.mark.parametrize(
    ("given", "lines"),
    [
        (arguments("Push", bound=100), ["steps of about 50, so narrow the bounds"]),
        (arguments("Settings"), ["observation[0]: -1 to 1\n", "observation[1]: always 9.81\n"]),
        (arguments("Echo"), ["observation[0]: 1 to 6.554e+04, but usually 1."]),
        (arguments("Clock"), ["observation[0]: 1700000000.", "It can be trained on.\n"]),
        (arguments("Clock", dtype="float32"), ["[0] is about 1.7e+09, where float32 cannot show"]),
        (arguments("Clock", "--nonormalize_observations"), ["Pass --normalize_observations"]),
    ],
)
def test_check_shows_each_range_and_names_what_cannot_be_read_well(given, lines, capsys):
    assert main(["check", *given]) == 0
    shown = "".join(capsys.readouterr())
    assert all(line in shown for line in lines), shown


NESTED_MASKS = [("Order", "flat"), ("Order", "nested"), ("Order", "observed"), ("orders", "nested")]


@pytest.mark.parametrize(("name", "form"), NESTED_MASKS)
def test_random_play_obeys_the_mask_of_a_nested_action(name, form):
    """The environment pays 1 for the only allowed choice, and raises at any other."""
    config = Config(
        env_id=f"tests.sensor_envs:{name}",
        env_kwargs={"form": form},
        action_mask=form != "observed",
    )
    probed = make_plan(config, None, None, check.ON_REQUEST._replace(steps=30)).probed
    assert {episode.score for episode in probed.episodes} == {10}


@pytest.mark.slow
@pytest.mark.parametrize(("name", "form"), NESTED_MASKS)
def test_the_discrete_parts_of_a_nested_action_are_masked(name, form):
    """The environment raises at any choice but the one that is allowed."""
    settings = {"action_mask": form != "observed", "lstm_units": 0, "envs_per_runner": 3}
    lab = Lab(
        f"tests.sensor_envs:{name}", budget=check.ON_REQUEST, env_kwargs={"form": form}, **settings
    )
    lab.scramble().learn(played := lab.rollout.play())
    assert played.reward_per_step == 1
    assert keras_a3c.evaluate(lab.save("run"), episodes=4, greedy=False).mean == 10


def test_an_id_that_a_package_may_register_is_told_how_to_name_the_package(capsys):
    assert main(["train", "highway-fast-v0"]) == 2
    assert "write package:highway-fast-v0" in capsys.readouterr().err


def test_with_no_display_pygame_gets_a_driver_under_which_highway_env_draws():
    code = "from keras_a3c.envs import video; video.prepare_to_render(); import pygame; "
    code += "pygame.display.init(); print(pygame.display.get_driver())"
    hidden = ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER")
    variables = {name: value for name, value in ENVIRONMENT.items() if name not in hidden}
    assert subprocess.check_output([sys.executable, "-c", code], env=variables) == b"offscreen\n"


@pytest.mark.parametrize("spot", [0, 255])
def test_a_video_of_one_colour_gets_a_warning(spot, capsys):
    writer, frame = VideoWriter(Path("a.mp4"), 30), np.zeros((16, 16, 3), np.uint8)
    writer.add(frame)
    frame[3, 3] = spot
    writer.add(frame)
    writer.close()
    assert ("all one colour" in capsys.readouterr().err) == (not spot) and os.path.exists("a.mp4")
