"""The time until a score is first reached with no flags, beside Stable-Baselines3's tuned PPO.

Each side's time runs from the start of its process to the first weights whose evaluation reaches
the score. A run that never does counts with the time at which it ended.
"""

import argparse
import csv
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.measuring import COMMAND
from benchmarks.whole_runs import peers_python

TARGETS = {
    "CartPole-v1": 475,
    "Acrobot-v1": -100,
    "Pendulum-v1": -200,
    "LunarLander-v3": 200,
    "Hopper-v5": 2000,
}


class Timed(NamedTuple):
    seconds: float
    reached: bool

    def __str__(self) -> str:
        return f"{'' if self.reached else 'over '}{self.seconds:.0f}"


def ours(env_id: str, seed: int) -> Timed:
    """Counts the time until the evaluation has been logged, which is later than its weights'."""
    with tempfile.TemporaryDirectory() as folder:
        command = [*COMMAND, "train", env_id, f"--seed={seed}", f"--run_dir={folder}"]
        table, started = Path(folder, "evaluations.csv"), time.monotonic()
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            reached = has_ended = False
            while not (reached or has_ended):
                time.sleep(0.1)
                has_ended = process.poll() is not None
                rows = csv.DictReader(table.read_text().splitlines() if table.exists() else [])
                reached = any(float(row["mean"]) >= TARGETS[env_id] for row in rows)
            seconds = time.monotonic() - started
            process.terminate()
        if has_ended and process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
    return Timed(seconds, reached)


def peers(python: str, env_id: str, seed: int, limit: float) -> Timed:
    arguments = map(str, (env_id, TARGETS[env_id], seed, limit))
    output = subprocess.check_output([python, "-m", "benchmarks.zoo_peer", *arguments])
    seconds, reached = output.splitlines()[-1].split()
    return Timed(float(seconds), reached == b"True")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--envs", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[51, 52, 53])
    parser.add_argument("--peer_python", type=peers_python, default=".venv-peers/bin/python")
    parser.add_argument("--peer_seconds", type=float, default=1500, help="for one run, at most")
    options = parser.parse_args()
    print("| Environment | Score | Our seconds | The peer's | Ratio |\n|---|---|---|---|---|")
    ratios = []
    for env_id in options.envs:
        pairs = [
            (ours(env_id, seed), peers(options.peer_python, env_id, seed, options.peer_seconds))
            for seed in options.seeds
        ]
        ratios.append(statistics.geometric_mean(b.seconds / a.seconds for a, b in pairs))
        cells = " | ".join(", ".join(map(str, side)) for side in zip(*pairs, strict=True))
        print(f"| {env_id} | {TARGETS[env_id]} | {cells} | {ratios[-1]:.1f} |", flush=True)
    print(f"The peer's time over ours, geometric mean: {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
