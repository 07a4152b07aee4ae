import json
import shlex
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from gymnasium import spaces

import keras_a3c
from keras_a3c import Config, ConfigError
from keras_a3c.alarm import Overdue, time_limit
from keras_a3c.cli.main import main
from keras_a3c.envs.batches.interface import BatchSpec
from keras_a3c.envs.batches.kinds import open_batch
from keras_a3c.envs.factory import find_env
from keras_a3c.envs.simulations.program import ProgramError
from keras_a3c.envs.simulations.protocol import read_spaces
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.planning.plan import make_plan
from tests.lab import Lab
from tests.processes import run

PROGRAM = "exec:" + shlex.join([sys.executable, "-S", str(Path(__file__).with_name("program.py"))])


def program(env_id=PROGRAM, **options):
    return find_env(Config(env_id=env_id, env_kwargs=options)).create()


@pytest.mark.parametrize("plays_once", [False, True])
def test_a_seed_repeats_an_episode_even_after_one_was_cut_short(plays_once):
    with program(plays_once=plays_once) as env:
        seeds = []
        for seed, length in [(1, 3), (2, 1), (1, 3)]:
            seeds.append(env.reset(seed=seed)[1]["got"]["reset"])
            steps = [env.step(np.int64(4)) for _ in range(length)]
    assert seeds[0] == seeds[2] != seeds[1]
    assert [step[1:4] for step in steps] == [(1, False, False), (2, False, False), (3, True, False)]
    assert steps[0][4]["elapsed"] == 2 and steps[0][4]["got"] == {"action": 4}


def test_no_shell_reads_the_command():
    with program(f"{PROGRAM} 'a b' $HOME ; touch made > out") as env:
        assert env.reset()[1]["arguments"] == ["a b", "$HOME", ";", "touch", "made", ">", "out"]


def declared(space):
    line = {"protocol": 1, "observation_space": space, "action_space": {"type": "Discrete", "n": 1}}
    return read_spaces(json.dumps(line).encode())[0]


BOX = {"type": "Box", "low": 0, "high": [1, 5]}


@pytest.mark.parametrize(
    ("space", "expected"),
    [
        (BOX, spaces.Box(0, np.float32([1, 5]))),
        ({"type": "Box"}, spaces.Box(-np.inf, np.inf, (1,))),
        (
            BOX | {"shape": [3, 2], "dtype": "uint8"},
            spaces.Box(0, np.uint8([[1, 5]] * 3), None, "u1"),
        ),
        ({"type": "Discrete", "n": 3, "start": -1}, spaces.Discrete(3, start=-1)),
        ({"type": "MultiDiscrete", "n": [3, 4]}, spaces.MultiDiscrete([3, 4])),
        ({"type": "MultiBinary", "shape": [4]}, spaces.MultiBinary(4)),
        (
            {"type": "Dict", "entries": {"a": {"type": "Sequence", "row": BOX}}},
            spaces.Dict(a=spaces.Sequence(spaces.Box(0, np.float32([1, 5])))),
        ),
        ({"type": "Tuple", "entries": [BOX]}, spaces.Tuple([spaces.Box(0, np.float32([1, 5]))])),
    ],
)
def test_a_space_may_leave_out_what_has_a_default(space, expected):
    assert declared(space) == expected


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        (3, "has to be an object"),
        ({"type": ["Box"]}, "cannot be made"),
        (BOX | {"hihg": 1}, "'hihg' is unknown .Did you mean high"),
        (BOX | {"shape": [3]}, "broadcast"),
        (BOX | {"shape": [10**6, 10**6]}, "over 8,388,608 numbers"),
        (BOX | {"shape": [1.5]}, "no list of sizes"),
        (BOX | {"low": 9}, "low"),
        (BOX | {"low": None}, "numbers"),
        (BOX | {"dtype": "real"}, "cannot be made"),
        ({"type": "Discrete"}, "'n' is missing"),
        ({"type": "Discrete", "n": 0}, "positive"),
    ],
)
def test_a_wrong_space_is_named(space, cause):
    with pytest.raises(ValueError, match=cause):
        declared(space)


def test_nested_observations_are_read_and_nested_actions_are_written():
    observation = {"type": "Dict", "entries": {"jobs": {"type": "Sequence", "row": BOX}}}
    action = {"type": "Dict", "entries": {"valves": BOX, "mode": {"type": "Discrete", "n": 2}}}
    options = {"spaces": {"observation_space": observation, "action_space": action}}
    options["observation"] = {"jobs": [[0, 1], [1, 2]]}
    seen = []

    def rule(observation, info):
        seen.append((np.array(observation["jobs"]).tolist(), info["got"]))
        return {"valves": [0.5, 4], "mode": 1}

    assert keras_a3c.evaluate(rule, env_id=PROGRAM, env_kwargs=options, episodes=1).mean == 6
    assert seen[-1] == ([[0, 1], [1, 2]], {"action": {"valves": [0.5, 4], "mode": 1}})


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("crash", "was killed by SIGKILL"),
        ("exit", "exited with status 0"),
        ("oversized", "a line of over 16,777,216 bytes"),
        ("Step 2 done", "wrote 'Step 2 done', but that is no JSON object.*standard error"),
        ("[" * 10_000, "no JSON object"),
        ('{"observation": 1, "rewad": 1}', "'rewad' is unknown"),
        ('{"reward": 1}', "'observation' is missing"),
        ('{"observation": 1, "reward": "1"}', "has to be a number"),
        ('{"observation": 1, "terminated": "false"}', "true or false"),
        ("hang", "flushed its output.* no answer within 0.3 s"),
    ],
    ids=lambda text: text[:30],
)
def test_a_failure_is_named_and_the_next_episode_gets_a_new_process(fault, cause):
    with program(fault=fault) as env:
        pid = env.reset()[1]["pid"]
        env.step(0)
        limit = time_limit(0.3 if fault == "hang" else None)
        with pytest.raises((ProgramError, Overdue), match=cause), limit:
            env.step(0)
        assert not psutil.pid_exists(pid) and env.reset()[1]["pid"] != pid


def test_a_program_that_does_not_exit_is_killed(monkeypatch):
    monkeypatch.setattr("keras_a3c.envs.simulations.program._SECONDS_TO_EXIT", 0.1)
    with program(lingers=True) as env:
        pid = env.reset()[1]["pid"]
    assert not psutil.pid_exists(pid)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["exec:"], "needs a command"),
        (["exec:'a"], "cannot be split"),
        (["exec:./absent"], "Cannot run ./absent: No such file"),
        (["exec:here"], "Write ./here"),
        ([PROGRAM, '--env_kwargs={"declaration": "Hello"}'], "wrote 'Hello'"),
        ([PROGRAM, '--env_kwargs={"declaration": "{\\"protocol\\": 2}"}'], '"protocol": 1'),
        ([PROGRAM, '--env_kwargs={"fault": "crash"}'], "killed by SIGKILL"),
    ],
)
def test_check_refuses_a_program_that_cannot_work(arguments, cause, capsys):
    Path("here").touch()
    assert main(["check", *arguments]) == 2
    assert cause in capsys.readouterr().err


def test_a_stored_command_needs_trust_and_stays_out_of_the_export(capsys):
    env_id = f"{PROGRAM} --licence=hunter22"
    folder = Lab(env_id, lstm_units=0).save("run")
    export = keras_a3c.export(folder, "exported")
    Path("own.flags").write_text(f"--env_id={PROGRAM}\n--trust")
    for command in (
        ["evaluate", "run"],
        ["evaluate", "exported"],
        ["play", "run", "--video=a.mp4"],
        ["train", "--run_dir=run"],
        ["train", "--flagfile=run/config.flags"],
        ["check", "--flagfile=own.flags"],
    ):
        assert main(command) == 2
        error = capsys.readouterr().err
        assert "would run that command" in error and "hunter22" not in error
    assert keras_a3c.evaluate("run", trust=True, episodes=1).mean == 6
    assert keras_a3c.evaluate("exported", env_id=PROGRAM, episodes=1).mean == 6
    assert make_plan(Config(env_id=env_id), None, RunFolder("run"), None).resumed
    assert main(["check", "--flagfile=own.flags", "--trust"]) == 0
    description = next(Path(export).rglob("policy.json")).read_text()
    assert "program.py" not in description and "hunter22" not in description
    with pytest.raises(ConfigError, match="Pass --env_id=exec:COMMAND"):
        keras_a3c.evaluate("exported", trust=True)


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "cause"), [("crash", "killed by SIGKILL"), ("hang", "hung for")])
def test_a_runner_whose_program_fails_is_replaced_and_no_process_is_left(fault, cause):
    marker = str(Path("marker").resolve())
    flags = [f'--env_kwargs={{"fault": "{fault}", "only_in_workers": true}}', "--runner_timeout=2"]
    done = run("train", f"{PROGRAM} {marker}", *flags, "--max_restarts=1", "--num_runners=1")
    assert done.returncode == 1 and done.stderr.count(cause) >= 2, done.stderr
    assert not [x for x in psutil.process_iter(["cmdline"]) if marker in (x.info["cmdline"] or ())]


def test_the_programs_of_a_batch_compute_their_steps_at_the_same_time():
    factory = find_env(Config(env_id=PROGRAM, env_kwargs={"waits_for": 3}))
    with open_batch(BatchSpec(factory, 3)) as envs, time_limit(60):
        envs.start(range(3), endless=True)
        step = envs.step({"action": np.array([7, 8, 9])})
    assert [step.infos[row]["got"]["action"] for row in range(3)] == [7, 8, 9]
