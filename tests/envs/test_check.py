"""What `check` and the start of `train` report about an environment."""

import json
import os
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from keras_a3c import Config, ConfigError
from keras_a3c.cli.main import main
from keras_a3c.envs.checks import probe as check
from keras_a3c.envs.spaces.observations import ObservationReader
from keras_a3c.envs.spaces.reading import describe_reading
from keras_a3c.training.planning.plan import make_plan
from tests.user_envs import Returning

BOX, BYTES = spaces.Box(-1, 1, (2,)), spaces.Box(0, 255, (2,), np.uint8)
ZEROS = np.zeros(2, np.float32)
PAIR = spaces.Dict(stock=BOX, day=spaces.Discrete(3))
GOOD = {"stock": ZEROS, "day": 0}
MANY = spaces.Dict(
    {f"k{i}": BOX for i in range(9)} | {f"d{i}": spaces.Discrete(3) for i in range(2)}
)
ALL_GOOD = {key: ZEROS if key[0] == "k" else 0 for key in MANY}


@pytest.fixture(autouse=True)
def _short_random_play(monkeypatch):
    monkeypatch.setattr(check, "ON_REQUEST", check.ON_REQUEST._replace(steps=300, seconds=60))


def plan_for(*arguments, **changes):
    return make_plan(Config(), lambda: Returning(*arguments, **changes), None, check.ON_REQUEST)


def plan_without_play(space, observation, **settings):
    return make_plan(Config(**settings), lambda: Returning(space, observation), None, None)


def checked(capsys, *arguments):
    assert main(["check", *arguments, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(
    ("space", "good", "bad", "message"),
    [
        (
            BYTES,
            [0, 0],
            np.float32([0, 0.5]),
            "observation holds 0.5, which uint8 would turn into 0",
        ),
        (BYTES, [0, 0], [300, 0], "observation holds 300, which uint8"),
        (spaces.Discrete(3), 0, 3, r"observation is 3, outside Discrete\(3\)"),
        (spaces.Discrete(3, start=1), 1, 0, r"observation is 0, outside Discrete\(3, start=1\)"),
        (spaces.Discrete(3), 0, 1.5, "observation holds 1.5"),
        (
            spaces.MultiDiscrete([2, 3]),
            [0, 0],
            [2, 0],
            r"observation\[0\] is 2, outside MultiDiscrete",
        ),
        (PAIR, GOOD, GOOD | {"day": -1}, r"observation_day is -1, outside Discrete\(3\)"),
        (PAIR, GOOD, {"day": 0}, r"observation\['stock'\] is in the observation space, but not in"),
        (BOX, ZEROS, [0, np.nan], r"observation is not finite \(nan\)"),
        (BOX, ZEROS, np.float64([0, 1e300]), "observation is not finite"),
        (BOX, ZEROS, np.zeros(3), r"observation has shape \(3,\), not \(2,\)"),
        (BOX, ZEROS, [[0], 0], r"observation is not one array of shape \(2,\)"),
        (BOX, ZEROS, "text", "observation is 'text', which does not fit Box"),
    ],
)
def test_an_observation_that_would_be_misread_is_refused_by_name(space, good, bad, message):
    with pytest.raises(ConfigError, match=f"at its step 3: {message}"):
        plan_for(space, good, bad)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"reward": None}, "reward is None, and not one number"),
        ({"reward": np.ones(2)}, "reward is array.*not one number"),
        ({"terminated": "no"}, "terminated is 'no', and not True or False"),
        ({"truncated": {}}, "truncated is {}, and not True or False"),
        ({"info": None}, "step has to return five values"),
    ],
)
def test_the_rest_of_a_step_is_checked_too(change, message):
    with pytest.raises(ConfigError, match=message):
        plan_for(BOX, ZEROS, **change)


@pytest.mark.parametrize(
    ("arguments", "change", "warning"),
    [
        (
            (BOX, ZEROS, [0, 1.5]),
            {},
            "observation[1] is 1.5, outside Box(-1.0, 1.0, (2,), float32).",
        ),
        ((PAIR, GOOD | {"price": 3}), {}, "observation['price'] is not in the observation space"),
        (
            (spaces.Discrete(3), 0, 3),
            {"terminated": True},
            "observation is 3, outside Discrete(3).",
        ),
        ((BYTES, [0, 0], [0.5, 0]), {"terminated": True}, "observation holds 0.5"),
        (
            (BOX, ZEROS),
            {"info": {"action_mask": [1, 1]}},
            "The environment has info['action_mask']",
        ),
        ((BOX, ZEROS), {"terminated": 0.5}, "terminated is 0.5, which is read as True"),
    ],
)
def test_a_fault_that_does_not_prevent_training_gets_one_warning(
    arguments, change, warning, capsys
):
    assert len(plan_for(*arguments, **change).probed.episodes) > 10
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith(f"Warning: {warning}")


@pytest.mark.parametrize(
    ("arguments", "change"),
    [
        ((BOX, np.array([0.5, True], object)), {}),
        ((MANY, ALL_GOOD | {"k1": np.array([0.5, True], object)}), {}),
        ((spaces.Box(-0.1, 0.1, (2,)), np.float64([0.1, -0.1])), {}),
        ((BYTES, [1.0, 255.0]), {"reward": np.ones(1), "terminated": 1, "truncated": np.False_}),
        ((spaces.Tuple([BOX, spaces.MultiBinary(2)]), [[0, 1], (True, False)]), {"reward": True}),
    ],
)
def test_what_is_read_correctly_raises_no_alarm(arguments, change, capsys):
    plan_for(*arguments, **change)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"k4": [0, np.inf]}, "observation_k4 is not finite"),
        ({"k4": np.zeros(3)}, r"observation_k4 has shape \(3,\)"),
        ({"d1": 3}, r"observation_d1 is 3, outside Discrete\(3\)"),
        ({"k4": [0, 7], "k5": [7, 7]}, None),
    ],
)
def test_a_fault_among_joined_entries_is_named_by_its_own_entry(bad, message):
    reader = ObservationReader(plan_without_play(MANY, ALL_GOOD).preprocessor)
    assert len(reader.spaces.inputs) == 2
    if message:
        with pytest.raises(ValueError, match=message):
            reader.stack([reader.read(ALL_GOOD), reader.read(ALL_GOOD | bad)])
    else:
        assert reader.stack([reader.read(ALL_GOOD | bad)])["joined_1"].sum() == 21
        assert [text[:22] for text in reader.warnings.values()] == ["observation_k4[1] is 7"]


def test_the_observation_that_a_time_limit_bootstraps_from_has_to_be_readable():
    with pytest.raises(ConfigError, match="observation is 3, outside"):
        plan_for(spaces.Discrete(3), 0, 3, truncated=True)


def test_the_check_leaves_the_working_directory_as_it_was(tmp_path):
    make_plan(Config(), lambda: os.chdir("/") or Returning(BOX, ZEROS), None)
    assert Path.cwd() == tmp_path


def test_fractions_for_a_screen_that_is_resized_are_refused():
    screen, black = spaces.Box(0, 255, (20, 20, 3), np.uint8), np.zeros((20, 20, 3), np.uint8)
    reader = ObservationReader(plan_without_play(screen, black, frame_size=16).preprocessor)
    with pytest.raises(ValueError, match=r"observation holds 0\.5, which uint8"):
        reader.read(black + 0.5)


@pytest.mark.parametrize(
    ("space", "images", "reading"),
    [
        (
            spaces.Box(-np.inf, np.inf, (30, 20)),
            None,
            "a vector of 600 numbers (--images=observation",
        ),
        (spaces.Box(-5, 90, (30, 20, 6)), None, "a vector of 3,600 numbers"),
        (spaces.Box(-np.inf, np.inf, (30, 20)), "observation", "a 30x20 picture with 1 channel"),
        (spaces.Box(0, 1, (30, 20)), None, "a 30x20 picture with 1 channel (--images=none"),
        (spaces.Box(-np.inf, np.inf, (3, 30, 20)), None, "a 30x20 picture with 3 channels"),
        (spaces.Box(0, 255, (30, 20, 4), np.uint8), "none", "a vector of 2,400 numbers"),
        (spaces.Box(0, 9, (7, 7, 3), np.uint8), "observation", "a 7x7 grid with 3 planes"),
    ],
)
def test_a_table_is_a_vector_and_a_picture_a_picture_unless_the_flag_says_so(
    space, images, reading
):
    settings = {"images": images} if images else {}
    plan = plan_without_play(space, np.zeros(space.shape, space.dtype), **settings)
    assert describe_reading(plan.preprocessor, True)["observation"].startswith(reading)
    assert plan.config.images == (("observation",) if "vector of" not in reading else ())


@pytest.mark.parametrize("command", ["check", "train"])
@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("FourValues", "return `terminated, truncated`"),
        ("BareReset", "reset has to return two values: (observation, info)"),
        ("BareNumber", "reset has to return two values: (observation, info)"),
        ("Seedless", "def reset(self, *, seed=None, options=None)"),
    ],
)
def test_an_older_api_gets_one_line_before_any_runner_starts(
    command, wrapped, name, message, capsys, monkeypatch
):
    monkeypatch.setattr("keras_a3c.runtime.local.runtime.LocalRuntime.start", None)
    monkeypatch.setitem(
        gymnasium.registry,
        "Old-v0",
        gymnasium.envs.registration.EnvSpec(
            "Old-v0", f"tests.user_envs:{name}", max_episode_steps=9
        ),
    )
    assert main([command, "Old-v0" if wrapped else f"tests.user_envs:{name}"]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert message in line and not os.listdir()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("tests.user_envs:old_gym", "shimmy.GymV21CompatibilityV0"),
        ("CartPole-v1 --action_mask", "--action_mask needs a mask from action_masks()"),
        ("Pendulum-v1 --action_mask", "masks only a Discrete or MultiDiscrete action"),
        ("CartPole-v1 --images=camera", "--images=camera: the observation has no Box"),
        (
            'tests.user_envs:Board --eval_env_kwargs={"form":"flat"} --action_mask',
            "but training has",
        ),
        (
            'tests.tasks:Faulty --env_kwargs={"pause":9} --runner_timeout=0.2',
            "no answer within 0.2 s",
        ),
    ],
)
def test_what_cannot_be_trained_on_is_refused_in_the_last_line(arguments, message, capsys):
    assert main(["check", *arguments.split()]) == 2
    assert message in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.usefixtures("child_process")
@pytest.mark.parametrize(
    ("arguments", "line", "cause"),
    [
        (
            "check tests.user_envs:broken_factory",
            '{}["a missing key"]',
            "KeyError: 'a missing key'",
        ),
        (
            "check tests.user_envs:BrokenStep",
            "first, second = [1, 2, 3]",
            "too many values to unpack",
        ),
        ("check tests.user_envs:Board", "an illegal move", "pass --action_mask"),
        ("check typo:make", "def make(:", "SyntaxError"),
        ("train CartPole-v1 --torso=tests.user_envs:broken_torso", "[][3]", "IndexError"),
    ],
)
def test_an_exception_shows_the_users_own_lines_and_then_the_cause(arguments, line, cause, capsys):
    Path("typo.py").write_text("def make(:")
    assert main(arguments.split()) == 2
    *traceback, last = capsys.readouterr().err.splitlines()
    assert cause in last and line in "".join(traceback) and ", line " in "".join(traceback)
    assert "keras_a3c/" not in "".join(traceback)


@pytest.mark.usefixtures("child_process")
def test_a_simulator_that_crashes_now_and_then_fails_check_but_may_still_train(capsys):
    kwargs = {"fault": "raise", "anywhere": True}
    assert main(["check", "tests.tasks:Faulty", f"--env_kwargs={json.dumps(kwargs)}"]) == 2
    capsys.readouterr()
    make_plan(
        Config(env_id="tests.tasks:Faulty", env_kwargs=kwargs),
        None,
        None,
        check.BEFORE_TRAINING._replace(seconds=60),
    )
    assert "failed after 49 steps of random play: RuntimeError" in capsys.readouterr().err


def test_the_report_has_what_random_play_shows(capsys):
    report = checked(capsys, "tests.tasks:Counter", '--env_kwargs={"length": 4, "reward": -2}')
    expected = {
        "reward_range": [-2, -2],
        "length_range": [4, 4],
        "random_score": -8,
        "episodes": 75,
    }
    assert report | expected | {"seed_repeats": True, "mask": None, "warnings": []} == report
    assert report["reading"] == {
        "observation": "a vector of 1 number",
        "action": "one of 2 choices",
    }
    assert main(["check", "tests.tasks:Endless"]) == 0
    assert "If they never end, pass --max_episode_length" in capsys.readouterr().out


def test_it_says_when_it_saw_no_reward(capsys):
    [warning] = checked(capsys, "tests.tasks:Counter", '--env_kwargs={"reward": 0}')["warnings"]
    assert warning.startswith("Rewards are rare: there was none in")


@pytest.mark.parametrize(("name", "repeats"), [("Superstitious", True), ("Unseeded", False)])
def test_it_tells_whether_a_seed_repeats(name, repeats, capsys):
    report = checked(capsys, f"tests.user_envs:{name}")
    assert (report["seed_repeats"], len(report["warnings"])) == (repeats, int(not repeats))


@pytest.mark.parametrize(
    ("by", "where"), [("method", "action_masks()"), ("info", "info['action_mask']")]
)
def test_a_mask_that_is_not_used_gets_one_warning_that_names_the_flag(by, where, capsys):
    board = ["tests.user_envs:Board", f'--env_kwargs={{"by": "{by}", "strict": false}}']
    report = checked(capsys, *board)
    [warning] = report["warnings"]
    assert (report["mask"], report["mask_used"]) == (where, False) and "--action_mask" in warning
    for flag in ("--action_mask", "--noaction_mask"):
        assert checked(capsys, *board, flag)["warnings"] == []


def test_frames_that_play_could_not_use_get_a_warning(capsys):
    warnings = checked(capsys, "tests.user_envs:BadPicture", "--action_mask")["warnings"]
    assert len(warnings) == 2 and "dtype uint8" in warnings[0] and "three axes" in warnings[1]


@pytest.mark.parametrize(
    "env_id",
    [
        "CartPole-v1",
        "MountainCarContinuous-v0",
        "Blackjack-v1",
        "CliffWalking-v1",
        pytest.param("ALE/Breakout-v5", marks=pytest.mark.slow),
    ],
)
def test_gymnasiums_own_environments_raise_no_alarm(env_id, capsys):
    assert checked(capsys, env_id)["warnings"] == []
