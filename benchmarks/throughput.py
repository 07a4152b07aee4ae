"""Steps a second on Pong at 42x42: the bare emulator, keras-a3c and Stable-Baselines3."""

import argparse
import json
import multiprocessing
import statistics
from pathlib import Path
from typing import NamedTuple

from benchmarks.measuring import Speed, emulate, measure_training, run_watching_memory
from keras_a3c.machine import available_cores


class Contest(NamedTuple):
    flags: list[str]  # ours
    envs: int
    rollout: int


_PPO = [
    "--preset=pong",
    "--frame_stack=2",
    "--optimizer=adam",
    "--num_epochs=3",
    "--num_minibatches=4",
]
CONTESTS = {
    "a2c": Contest(["--preset=original", "--queue_length=3"], envs=64, rollout=20),
    "ppo": Contest([*_PPO, "--lstm_units=0", "--hidden_units=256"], envs=32, rollout=32),
    "recurrent_ppo": Contest([*_PPO, "--lstm_units=64"], envs=32, rollout=32),
}


def measure_ours(name: str, envs: int, seconds: float) -> Speed:
    contest, cores = CONTESTS[name], available_cores()
    sizes = [f"--num_runners={cores}", f"--envs_per_runner={envs // cores}"]
    return measure_training(
        [*contest.flags, *sizes, f"--num_local_steps={contest.rollout}"], seconds
    )


def measure_peer(python: str, name: str, envs: int, seconds: float, flags: list[str]) -> Speed:
    command = [python, str(Path(__file__).with_name("peer.py")), name, f"--envs={envs}"]
    output, memory = run_watching_memory(
        [*command, f"--rollout={CONTESTS[name].rollout}", f"--seconds={seconds}", *flags]
    )
    return Speed(json.loads(output)["steps_per_second"], memory)


def fastest_arrangement(python: str, name: str, envs: int, seconds: float) -> list[str]:
    """Tries the peer for a round with its environments in one process, and in one each."""
    threads = f"--threads={available_cores()}"
    return max(
        ([threads], ["--threads=1"], [threads, "--processes"]),
        key=lambda flags: measure_peer(python, name, envs, seconds, flags)[0],
    )


def _cell(rounds: tuple[Speed, ...]) -> tuple[float, str]:
    speeds = [speed.steps_per_second for speed in rounds]
    median, each = statistics.median(speeds), ", ".join(f"{speed:,.0f}" for speed in speeds)
    return median, f"{median:,.0f} ({each}) | {max(speed.gigabytes for speed in rounds):.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("contests", nargs="*", default=CONTESTS, help=", ".join(CONTESTS))
    parser.add_argument("--peer_python", default=".venv-peers/bin/python")
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--rounds", type=int, default=3, help="the sides take turns")
    parser.add_argument("--envs", type=int, nargs="+", help="a row for each of these counts")
    options = parser.parse_args()
    cores, python = available_cores(), options.peer_python
    with multiprocessing.get_context("spawn").Pool(cores) as pool:
        print(f"The emulator alone: {sum(pool.map(emulate, [3.0] * cores)):,.0f} steps a second.\n")
    print("| Trainer | Environments | Ours | GB | The peer | GB | Ratio | The peer's arrangement |")
    print("|---|---|---|---|---|---|---|---|")
    for name in options.contests:
        for envs in options.envs or [CONTESTS[name].envs]:
            flags = fastest_arrangement(python, name, envs, options.seconds)
            rounds = [
                (
                    measure_ours(name, envs, options.seconds),
                    measure_peer(python, name, envs, options.seconds, flags),
                )
                for _ in range(options.rounds)
            ]
            (ours, our_cell), (peer, peer_cell) = map(_cell, zip(*rounds, strict=True))
            cells = f"{our_cell} | {peer_cell} | {ours / peer:.2f} | `{' '.join(flags)}`"
            print(f"| {name} | {envs} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
