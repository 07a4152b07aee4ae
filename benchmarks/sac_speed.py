"""SAC's steps a second on Hopper-v5, with 256x256 layers, batches of 256 and an update a step."""

import argparse
import statistics
import subprocess
from pathlib import Path

from benchmarks.measuring import measure_training
from keras_a3c.algorithms.sac.update import ACTOR_DELAY

_OURS = ["--env_id=Hopper-v5", "--algorithm=sac", "--hidden_units=256,256", "--num_runners=1"]
_PEERS = {
    "Stable-Baselines3": ["stable_baselines3", "1"],
    "SBX, as it comes": ["sbx", "1"],
    "SBX, 32 updates in a call": ["sbx", "32"],
    "SBX, 32 updates in a call, with our delay of the actor": ["sbx", "32", str(ACTOR_DELAY)],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer_python", default=".venv-peers/bin/python")
    parser.add_argument("--seconds", type=float, default=15)
    parser.add_argument("--rounds", type=int, default=3, help="the sides take turns")
    options = parser.parse_args()
    peer = [options.peer_python, Path(__file__).with_name("sac_peer.py"), str(options.seconds)]
    speeds: dict[str, list[float]] = {name: [] for name in ("keras-a3c", *_PEERS)}
    for _ in range(options.rounds):
        ours = measure_training([*_OURS, "--stats_interval=400"], options.seconds)
        speeds["keras-a3c"].append(ours.steps_per_second)
        for name, arguments in _PEERS.items():
            speeds[name].append(float(subprocess.check_output([*peer, *arguments])))
    print("| Trainer | Steps a second | Ours over it |\n|---|---|---|")
    for name, rounds in speeds.items():
        median, each = statistics.median(rounds), ", ".join(f"{speed:.0f}" for speed in rounds)
        ratio = statistics.median(speeds["keras-a3c"]) / median
        print(f"| {name} | {median:.0f} ({each}) | {ratio:.2f} |")


if __name__ == "__main__":
    main()
