"""Runs that meet signals, crashing workers, hangs and a full disk, as real processes."""

import json
import os
import random
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from benchmarks.faults import torment
from keras_a3c.storage.run_folder import RunFolder
from tests.processes import TINY, Training, alive, episode_steps, run, status, wait_until

pytestmark = pytest.mark.slow

ENDLESS = ["tests.tasks:Faulty", *TINY, "--num_timesteps=1e9"]


def env_kwargs_flag(**kwargs):
    return f"--env_kwargs={json.dumps(kwargs)}"


def latest_checkpoint(run_dir="run"):
    return RunFolder(run_dir).latest(pytest.fail)


def state_and_reason():
    return status("run")["state"], status("run")["reason"]


def test_each_signal_ends_a_run_cleanly_and_the_folder_alone_resumes_it():
    flags, step = [*ENDLESS, env_kwargs_flag(closed="closed")], 0
    for signal_number, exit_status in [
        (signal.SIGINT, 130),
        (signal.SIGTERM, 143),
        (signal.SIGHUP, 129),
        (signal.SIGKILL, -9),
    ]:
        with Training("run", *flags, prefix=["env", "--default-signal"]) as training:
            training.wait_for_progress()
            workers = training.workers()
            if signal_number == signal.SIGTERM:
                second = run("train", "--run_dir=run")
                assert second.returncode == 2 and "in use by another trainer" in second.stderr
            os.killpg(training.process.pid, signal_number)  # as a terminal sends it
            assert training.process.wait(30) == exit_status
        wait_until(lambda workers=workers: not any(map(alive, workers)), seconds=10)
        assert all(Path(f"closed-{worker.pid}").exists() for worker in workers)
        assert "Traceback" not in training.output()
        assert not step or f"at step {step:,}" in training.output()
        if signal_number != signal.SIGKILL:
            step = latest_checkpoint().info.step
            assert state_and_reason() == ("stopped", signal_number.name)
            assert status("run")["steps"] == step
            assert step == episode_steps("run")[-1]
        flags = []
    assert episode_steps("run") == sorted(episode_steps("run"))


def test_workers_that_raise_freeze_or_are_killed_are_replaced_while_the_run_goes_on():
    flags = [
        env_kwargs_flag(fault="raise", once="raised"),
        "--runner_timeout=3",
        "--eval_episodes=1",
        "--eval_interval=2000",
    ]
    with Training("run", *ENDLESS, *flags) as training:
        training.wait_for(
            lambda: "raised RuntimeError: the simulator crashed. Replacing" in training.output()
        )
        assert "tasks.py" in training.output()  # the traceback
        training.wait_for_progress()
        evaluator, runner = training.workers()
        evaluator.kill()
        runner.suspend()
        training.wait_for(lambda: "the evaluator was killed by SIGKILL" in training.output())
        training.wait_for(
            lambda: "runner 0 hung for longer than --runner_timeout=3 s" in training.output()
        )
        training.wait_for_progress()
        evaluations = Path("run/evaluations.csv")
        size = evaluations.stat().st_size
        training.wait_for(lambda: evaluations.stat().st_size > size)
        assert not alive(runner)


def test_an_environment_that_hangs_is_named_and_too_many_restarts_end_the_run():
    process = run(
        "train",
        *ENDLESS,
        "--run_dir=run",
        env_kwargs_flag(fault="hang"),
        "--runner_timeout=2",
        "--max_restarts=0",
    )
    assert process.returncode == 1
    assert "tasks.py" in process.stderr  # where it hung
    cause = process.stderr.splitlines()[-1]
    assert "--max_restarts=0" in cause and "runner 0 hung" in cause
    assert state_and_reason() == ("failed", cause.removeprefix("Error: "))
    # Six trajectories of 8 steps in 2 environments end before the hang at step 50.
    assert latest_checkpoint().info.step == status("run")["steps"] == 6 * 16


def test_a_slow_step_is_not_taken_for_a_hang_and_max_seconds_leaves_the_run_resumable():
    slow = [
        "tests.tasks:Faulty",
        *TINY,
        env_kwargs_flag(pause=1),
        "--runner_timeout=2",
        "--num_local_steps=2",
    ]
    first = run("train", *slow, "--run_dir=run", "--num_timesteps=4", "--max_seconds=0.1")
    assert first.returncode == 0 and state_and_reason() == ("stopped", "max_seconds")
    assert "learned nothing" in first.stderr and "Nothing was learned" in first.stdout
    second = run("train", "--run_dir=run")
    assert second.returncode == 0 and "Replacing" not in second.stderr
    assert (status("run")["state"], status("run")["steps"]) == ("finished", 4)


def test_a_nan_from_the_environment_ends_the_run_and_reaches_no_checkpoint():
    process = run("train", *ENDLESS, "--run_dir=run", env_kwargs_flag(fault="observation"))
    assert process.returncode == 1 and "Replacing" not in process.stderr
    assert (
        "Faulty gave a bad value at its step 50: observation is not finite"
        in process.stderr.splitlines()[-1]
    )
    assert status("run")["state"] == "failed"
    assert all(np.isfinite(array).all() for array in latest_checkpoint().weights.values())


def test_a_full_disk_ends_the_run_with_whole_checkpoints_and_no_dev_shm_is_needed():
    if subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("This machine does not let a test mount a small disk of its own.")
    Path("disk").mkdir()
    script = (
        "mount -t tmpfs -o size=700k tmpfs disk && mount -t tmpfs -o size=4k tmpfs /dev/shm && "
        '"$@"; code=$?; cp -r disk/run run; exit $code'
    )
    flags = ["--run_dir=disk/run", "--checkpoint_interval=2000", "--envs_per_runner=200"]
    process = run("train", *ENDLESS, *flags, prefix=["unshare", "-rm", "sh", "-c", script, "sh"])
    assert process.returncode == 1 and "The disk is full" in process.stderr.splitlines()[-1]
    assert status("run")["state"] == "failed" and "disk is full" in status("run")["reason"]
    assert latest_checkpoint().info.step > 0


def test_a_few_kills_at_random_moments_lose_no_run(tmp_path):
    records = torment(tmp_path / "run", "impala", 3, random.Random(10))
    assert {record["victim"] for record in records} == {"trainer", "runner"}
