"""A checkpoint includes the replay memory."""

import time
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import keras_a3c
from keras_a3c.algorithms.replay.memory import Replay
from keras_a3c.algorithms.steps import Steps
from keras_a3c.storage.replay_files import read_replay, write_replay
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.checkpointing import Checkpointer
from keras_a3c.training.planning.plan import make_plan
from keras_a3c.training.status import RunStatus
from tests.lab import Lab
from tests.processes import Training, run, status

SETTINGS = {"algorithm": "sac", "hidden_units": (2,), "batch_size": 2, "replay_size": 100}


def saved_run(checkpoints, then_fail=False, **settings):
    """Writes the folder `run` with a checkpoint every 24 steps, and returns its replay memory.

    With `then_fail`, it ends as after a failed update: the memory has grown but the step has not.
    """
    lab = Lab("tests.tasks:Trail", **SETTINGS | settings)
    sac, folder = lab.learner.algorithm, RunFolder("run")
    run_status = RunStatus(lab.plan, folder, 0)
    with folder.claimed():
        folder.begin(lab.config, 0)
        checkpointer = Checkpointer(lab.plan, lab.learner, run_status)
        for _ in range(checkpoints):
            for played in (lab.rollout.play() for _ in range(3)):
                sac.make_batch([lab.make_payload(played.steps)])
            run_status.progress.step += 24
            checkpointer.save()
        if then_fail:
            sac.make_batch([lab.make_payload(played.steps)])
            checkpointer.save()
    return sac.replay


def make_steps(frames, states):
    """Returns a table of steps in which no row waits and no episode ends."""
    return Steps(
        observations={"frame": frames},
        final_observations={},
        rewards=np.zeros(frames.shape[:2], np.float32),
        elapsed=np.ones(frames.shape[:2], np.float32),
        playing=np.ones(frames.shape[:2], bool),
        terminated=np.zeros(frames.shape[:2], bool),
        truncated=np.zeros(frames.shape[:2], bool),
        stream=np.arange(len(states))[None],
        initial_state=states[None],
    )


def resumed_replay():
    """Returns the replay memory that resuming the folder `run` restores."""
    lab, folder = Lab("tests.tasks:Trail", **SETTINGS), RunFolder("run")
    plan = make_plan(keras_a3c.Config(), None, folder, None)
    folder.begin(plan.config, plan.first_step)
    checkpointer = Checkpointer(plan, lab.learner, RunStatus(plan, folder, time.monotonic()))
    with checkpointer.saving_at_start_and_end():
        return lab.learner.algorithm.replay


def test_each_step_is_written_once_and_kept_only_while_a_checkpoint_needs_it(capsys):
    replay = saved_run(20)
    files = sorted(Path("run/checkpoints").glob("replay-*"))
    # The memory holds 100 steps, and the two older checkpoints need 24 more each.
    assert [int(np.load(file)["playing"].sum()) for file in files] == [24] * 7
    np.testing.assert_equal(resumed_replay().since(0), replay.since(0))
    assert capsys.readouterr().err == ""


def test_a_memory_that_is_soon_overwritten_is_not_kept_for_older_checkpoints():
    saved_run(9, replay_size=40)
    assert len(list(Path("run/checkpoints").glob("replay-*"))) == 2  # of 24 steps each


def test_saving_and_restoring_need_little_more_memory_than_the_replay_itself(monkeypatch):
    monkeypatch.setattr("keras_a3c.algorithms.replay.memory._BYTES_IN_A_PIECE", 200_000)
    frames = np.random.default_rng(0).random((8, 125, 1000))  # 8 MB
    replay, restored = Replay(1000, 8), Replay(1000, 8)
    replay.add(make_steps(frames, np.zeros((125, 2))))
    tracemalloc.start()
    write_replay(Path("."), 1, replay.pieces_since(0))
    peak_while_saving = tracemalloc.get_traced_memory()[1]
    for piece in read_replay(Path("."), pytest.fail):
        restored.restore(piece)
    peak_while_restoring = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_while_saving < 2e6 and 8e6 < peak_while_restoring < 10e6
    np.testing.assert_equal(restored.since(0), replay.since(0))


def test_every_segment_can_be_drawn_when_rows_wait_and_segments_are_short():
    replay, random = Replay(96, 8), np.random.default_rng(0)
    for first in range(0, 600, 6):  # three rows play 2 of their 8 steps
        states = first + np.arange(0, 6, 2.0)[:, None]
        replay.add(make_steps(np.zeros((2, 3)), states))
    starts, states = replay.draw_starts(5000, random)
    assert sorted(set(starts)) == list(range(600 - 96, 600, 2)) and all(starts == states[:, 0])


def test_the_default_size_depends_on_the_preprocessed_frame():
    config = keras_a3c.Config(
        env_id="ALE/Pong-v5", env_kwargs={"continuous": True}, algorithm="sac"
    )
    assert make_plan(config, None, None, None).config.algorithm_settings["replay_size"] == "1000000"


def test_the_checkpoint_after_a_failed_update_keeps_the_memory(capsys):
    saved_run(2, then_fail=True)
    assert resumed_replay().since(0)["playing"].sum() == 48 and capsys.readouterr().err == ""


def test_a_resumed_run_cannot_change_what_its_memory_was_stored_with():
    saved_run(1)
    with pytest.raises(keras_a3c.ConfigError, match="--clip_rewards=true does not fit"):
        make_plan(keras_a3c.Config(clip_rewards=True), None, RunFolder("run"), None)


def test_an_older_checkpoint_resumes_with_the_memory_that_it_had():
    saved_run(20)
    Path("run/checkpoints/000000000480.npz").write_bytes(b"damaged")
    last = np.load("run/checkpoints/replay-000000000480.npz")["first_number"][0]
    replay = resumed_replay()
    assert (len(replay), replay.end) == (100, last)


@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_bytes(b"PK")])
def test_a_lost_part_of_the_memory_is_reported_and_the_rest_is_used(damage, capsys):
    saved_run(3)
    damage(Path("run/checkpoints/replay-000000000048.npz"))
    assert resumed_replay().since(0)["playing"].sum() == 24
    assert "A file of the replay memory is lost" in capsys.readouterr().err


@pytest.mark.slow
def test_a_killed_run_resumes_with_its_memory_and_its_rate_of_updates():
    flags = ["tests.tasks:Aim", "--algorithm=sac", "--hidden_units=8", "--batch_size=8"]
    flags += ["--num_runners=2", "--replay_size=400", "--updates_per_step=0.5"]
    flags += ["--checkpoint_interval=200", "--eval_episodes=2", "--num_timesteps=1e6"]
    with Training("run", *flags) as training:
        training.wait_for_progress(1000)
    before = RunFolder("run").latest(pytest.fail)
    process = run("train", "--run_dir=run", f"--num_timesteps={before.info.step + 160}")
    assert process.returncode == 0 and "Warning" not in process.stderr, process.stderr
    after = RunFolder("run").latest(pytest.fail)
    count = "critics_optimizer.iterations"
    assert after.optimizer[count] - before.optimizer[count] == 80
    assert status("run")["state"] == "finished" and after.replay_steps == 400
    assert not any("critics" in name for name in after.weights)
    assert 2 <= keras_a3c.load("run/export").act([0.5])[0][0] <= 6
