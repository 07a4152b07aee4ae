"""Measures a training run's speed and costs. As a program, it takes `train`'s flags."""

import argparse
import contextlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import ale_py
import numpy as np
import psutil
from ale_py import roms

import keras_a3c
from keras_a3c.cli.options import parse_command_line
from keras_a3c.model.backend import import_tensorflow
from keras_a3c.settings.algorithm_settings import built_in_options

COMMAND = [sys.executable, "-m", "keras_a3c"]


class Speed(NamedTuple):
    steps_per_second: float
    gigabytes: float
    trainer_seconds_per_step: float = 0.0  # of CPU, in the trainer's process
    bytes_per_step: float = 0.0  # in and out, on every interface but loopback
    busy_share: float = 0.0  # of all the machine's cores


def emulate(seconds: float) -> float:
    """Returns Pong's steps a second in the bare emulator, on one core."""
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    ale = ale_py.ALEInterface()
    ale.setInt("frame_skip", 4)
    ale.loadROM(roms.get_rom_path("pong"))
    actions, started, steps = ale.getMinimalActionSet(), time.monotonic(), 0
    while time.monotonic() - started < seconds:
        ale.act(actions[steps % len(actions)])
        steps += 1
        if ale.game_over():
            ale.reset_game()
    return steps / seconds


def tree_gigabytes(process: psutil.Process) -> float:
    """Proportional set size, so that code which processes share counts once."""
    total = 0
    for member in [process, *process.children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            total += member.memory_full_info().pss
    return total / 1e9


def run_watching_memory(command: Sequence[str]) -> tuple[str, float]:
    """Returns a command's output, and its tree's largest size in GB, looked at every 5 s."""
    peak = 0.0
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        while True:
            try:
                output = process.communicate(timeout=5)[0]
                break
            except subprocess.TimeoutExpired:
                peak = max(peak, tree_gigabytes(psutil.Process(process.pid)))
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return output, peak


def scores_of(policy: Path, episodes: int, seed: int, *flags: str) -> list[float]:
    """Not in this process, whose TensorFlow would take a share of the next run's memory."""
    own = [f"--episodes={episodes}", f"--seed={seed}", "--json"]
    output = subprocess.check_output([*COMMAND, "evaluate", str(policy), *own, *flags])
    return list(json.loads(output)["scores"])


def score_of(export: Path, episodes: int, seed: int) -> float:
    return float(np.mean(scores_of(export, episodes, seed)))


def measure_training(flags: Sequence[str], seconds: float, prefix: Sequence[str] = ()) -> Speed:
    """Trains in a new process for `seconds` after start-up, with no evaluation."""
    root = Path(__file__).parent.parent
    command = [*prefix, "env", f"PYTHONPATH={root}", sys.executable, "-m", "benchmarks.measuring"]
    output = subprocess.check_output([*command, f"--seconds={seconds}", *flags])
    return Speed(*json.loads(output.splitlines()[-1]))


def _link_bytes() -> int:
    links = psutil.net_io_counters(pernic=True)
    return sum(link.bytes_sent + link.bytes_recv for name, link in links.items() if name != "lo")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--seconds", type=float, required=True)
    options, flags = parser.parse_known_args()
    points: list[tuple[float, ...]] = []
    memory = 0.0

    def note(stats: Mapping[str, float]) -> bool:
        nonlocal memory
        if "loss" in stats:
            costs = time.process_time(), _link_bytes(), psutil.cpu_times().idle
            points.append((stats["step"], stats["seconds"], *costs))
        # From the third point on, when the trajectories played during start-up are used up.
        if done := len(points) > 3 and points[-1][1] - points[2][1] >= options.seconds:
            memory = tree_gigabytes(psutil.Process())
        return done

    import_tensorflow()
    from keras_a3c.model.compiling import tracing

    tracing.GRADIENTS_BEFORE_XLA = 0  # or XLA would compile within the timed stretch
    with tempfile.TemporaryDirectory() as folder:
        own = ["--eval_episodes=0", "--stop_at_score=none", "--num_timesteps=1e9"]
        flags = ["--stats_interval=2000", *flags, *own, f"--run_dir={folder}"]
        keras_a3c.train(
            keras_a3c.Config(**parse_command_line(built_in_options(), flags)[1]), [note]
        )
    steps, seconds, cpu, traffic, idle = np.subtract(points[-1], points[2])
    costs, busy = (memory, cpu / steps, traffic / steps), 1 - idle / seconds / psutil.cpu_count()
    print(json.dumps(Speed(steps / seconds, *costs, busy)))


if __name__ == "__main__":
    main()
