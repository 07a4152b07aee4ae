"""A2C's steps a second on Pong at 42x42: the bare emulator, keras-a3c and Stable-Baselines3."""

import argparse
import json
import multiprocessing
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import ale_py
import psutil
from ale_py import roms

from benchmarks.measuring import Speed, measure_training, tree_gigabytes
from keras_a3c import Config
from keras_a3c.settings.machine import available_cores

PEERS = {"SB3, its Atari set-up": [], "SB3, given our frames": ["--lean"]}
ROLLOUT = 20


def emulate(seconds: float) -> float:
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


def measure_peer(python: str, seconds: float, flags: list[str]) -> Speed:
    command = [python, str(Path(__file__).with_name("peer.py")), f"--rollout={ROLLOUT}"]
    memory = 0.0
    with tempfile.TemporaryFile() as output:
        peer = subprocess.Popen([*command, f"--seconds={seconds}", *flags], stdout=output)
        while peer.poll() is None:
            memory = max(memory, tree_gigabytes(psutil.Process(peer.pid)))
            time.sleep(2)
        output.seek(0)
        return Speed(json.load(output)["steps_per_second"], memory)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer_python", default=".venv-peers/bin/python")
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument(
        "--rounds", type=int, default=3, help="the sides take turns, and medians count"
    )
    parser.add_argument("--envs", type=int, default=64, help="on each side")
    options = parser.parse_args()
    cores = available_cores()
    with multiprocessing.get_context("spawn").Pool(cores) as pool:
        emulator = sum(pool.map(emulate, [5.0] * cores))
    print("| Trainer | Steps a second | Each round | Ours over it | GB |\n|---|---|---|---|---|")
    print(f"| The emulator alone, on {cores} cores | {emulator:,.0f} | | | |", flush=True)
    config = Config(
        preset="original",
        num_runners=cores,
        envs_per_runner=options.envs // cores,
        num_local_steps=ROLLOUT,
        queue_length=3,
    )
    results: dict[str, list[Speed]] = {name: [] for name in ("keras-a3c", *PEERS)}
    for _ in range(options.rounds):
        results["keras-a3c"].append(measure_training(config, options.seconds))
        for name, own_flags in PEERS.items():
            flags = [f"--envs={options.envs}", f"--threads={cores}", *own_flags]
            results[name].append(measure_peer(options.peer_python, options.seconds, flags))
    medians = [
        statistics.median(speed.steps_per_second for speed in row) for row in results.values()
    ]
    for (name, row), median in zip(results.items(), medians, strict=True):
        each = ", ".join(f"{speed.steps_per_second:,.0f}" for speed in row)
        cells = f"{median:,.0f} | {each} | {medians[0] / median:.2f} | {row[0].gigabytes:.2f}"
        print(f"| {name} | {cells} |")


if __name__ == "__main__":
    main()
