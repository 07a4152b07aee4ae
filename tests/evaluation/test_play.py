import ctypes.util
import os
import re
import subprocess
import sys
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import psutil
import pytest

from keras_a3c.cli.main import main
from keras_a3c.envs.video import Recorder, VideoWriter
from tests.lab import Lab


@pytest.mark.parametrize("name", ["a b.mp4", "-a.gif"])
def test_play_writes_a_frame_for_every_observation_with_no_display(
    cartpole, name, capsys, monkeypatch
):
    monkeypatch.delenv("DISPLAY", raising=False)
    assert main(["play", str(cartpole[1]), f"--video={name}", "--episodes=2"]) == 0
    lengths = [int(steps) for steps in re.findall(r"in (\d+) steps", capsys.readouterr().out)]
    assert imageio_ffmpeg.count_frames_and_secs(Path(name).absolute())[0] == sum(lengths) + 2
    assert [entry.name for entry in Path().iterdir()] == [name]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["long.mp4", "long.gif"])
def test_memory_stays_flat_over_a_long_video(name):
    def memory():
        process = psutil.Process()
        return sum(each.memory_info().rss for each in [process, *process.children()])

    writer = VideoWriter(Path(name), 30)
    for index in range(2000):
        writer.add(np.full((200, 160, 3), index % 256, np.uint8))
        if index == 500:
            early = memory()
    growth = memory() - early
    writer.close()
    assert growth < 20e6  # the frames since then are 144 MB


@pytest.mark.parametrize("command", ["play {} ", "train CartPole-v1 --display"])
def test_a_window_without_a_display_is_refused(cartpole, command):
    arguments = [sys.executable, "-m", "keras_a3c", *command.format(cartpole[1]).split()]
    done = subprocess.run(
        arguments, env={"PYTHONPATH": ":".join(sys.path)}, capture_output=True, text=True
    )
    assert done.returncode == 2 and "no display" in done.stderr.splitlines()[-1]


def test_monitoring_records_episodes_at_growing_intervals():
    recorder = Recorder(lambda: np.zeros((9, 9, 3), np.uint8), 30)
    recordings, recorded = [], []
    recorder(first=True)
    for episode in range(30):
        recorder(first=False)
        recorder(first=True)
        recordings += recorder.take()
        recorded += [episode] * (len(recordings) - len(recorded))
    recorder.close()
    assert recorded == [0, 1, 8, 27]
    assert recordings[0].gif.startswith(b"GIF") and b"ftyp" in recordings[0].mp4[:16]


@pytest.mark.slow
def test_with_no_display_a_mujoco_video_is_written_or_one_line_says_what_to_install():
    pytest.importorskip("mujoco")
    run = Lab("InvertedPendulum-v5", lstm_units=0, envs_per_runner=1).save("run")
    done = subprocess.run(
        [sys.executable, "-m", "keras_a3c", "play", run, "--video=a.mp4", "--max_episode_length=3"],
        env={"PYTHONPATH": ":".join(sys.path), "PATH": os.environ["PATH"]},
        capture_output=True,
        text=True,
    )
    if ctypes.util.find_library("OSMesa") or not done.returncode:
        assert imageio_ffmpeg.count_frames_and_secs(Path("a.mp4").absolute())[0] > 1, done.stderr
    else:
        assert done.returncode == 2 and "libosmesa6" in done.stderr.splitlines()[-1], done.stderr
