"""`train ENV_ID` with no flags: the whole command's time, and the export's score.

With `--baseline=DIR`, the keras-a3c in that folder takes turns with this one.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.measuring import COMMAND, score_of

TIMED = [
    *("CartPole-v1", "Acrobot-v1", "Pendulum-v1", "FrozenLake-v1", "Taxi-v4", "LunarLander-v3"),
    *("Hopper-v5", "benchmarks.tasks:door_key"),
    *("benchmarks.tasks:Warehouse", "benchmarks.tasks:Servers"),
]
HARD = ["benchmarks.tasks:Inventory", "MountainCar-v0", "BipedalWalker-v3"]
HELD_OUT = ["Blackjack-v1", "InvertedDoublePendulum-v5"]
_ROOT = Path(__file__).parent.parent


class Result(NamedTuple):
    score: float
    seconds: float
    steps: int
    episode_ends: np.ndarray  # a row for each training episode: the run's steps and seconds


def train(env_id: str, flags: list[str], seed: int, episodes: int, code: Path = _ROOT) -> Result:
    """Trains with the package in `code`. The tasks and the evaluation are always this folder's."""
    with tempfile.TemporaryDirectory() as folder:
        for name, source in {"keras_a3c": code, "flags": code, "benchmarks": _ROOT}.items():
            Path(folder, name).symlink_to((source / name).resolve())
        run_dir, started = Path(folder, "run"), time.monotonic()
        subprocess.check_output(
            [*COMMAND, "train", env_id, *flags, f"--seed={seed}", f"--run_dir={run_dir}"],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": folder},
        )
        seconds = time.monotonic() - started
        steps = json.loads((run_dir / "status.json").read_text())["steps"]
        ends = np.loadtxt(run_dir / "episodes.csv", delimiter=",", skiprows=1, usecols=(0, 1))
        return Result(score_of(run_dir / "export", episodes, seed), seconds, steps, ends)


def peers_python(path: str) -> str:
    """Refuses a missing one at once, and not after the first of our own runs."""
    if not Path(path).exists():
        raise argparse.ArgumentTypeError(f"{path} does not exist. `make peers` installs it.")
    return path


def peer(python: str, env_id: str, seed: int, seconds: float, episodes: int) -> list[float]:
    """Returns RecurrentPPO's score and steps. It gets all of `seconds` to learn in."""
    arguments = [env_id, *map(str, (seed, seconds, episodes))]
    output = subprocess.check_output([python, "-m", "benchmarks.timed_peer", *arguments])
    return [float(word) for word in output.splitlines()[-1].split()]


def cell(scores: list[float]) -> str:
    return f"{statistics.fmean(scores):,.5g} ({', '.join(f'{s:,.4g}' for s in scores)})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `train`.")
    parser.add_argument("--envs", nargs="+", default=[*TIMED, *HARD, *HELD_OUT])
    parser.add_argument("--seeds", type=int, nargs="+", default=[51, 52, 53])
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--baseline", type=Path, help="a checkout of another version")
    options, flags = parser.parse_known_args()
    sides = {"this version": _ROOT} | ({"baseline": options.baseline} if options.baseline else {})
    print("| Environment | | Score | Seconds | Thousand steps |\n|---|---|---|---|---|")
    ratios = []
    for env_id in options.envs:
        by_seed = [
            [train(env_id, flags, seed, options.episodes, code) for code in sides.values()]
            for seed in options.seeds
        ]
        for side, results in zip(sides, zip(*by_seed, strict=True), strict=True):
            scores, seconds, steps, _ = map(list, zip(*results, strict=True))
            cells = [cell(scores), cell(seconds), cell([each / 1000 for each in steps])]
            print(f"| {env_id} | {side} | {' | '.join(cells)} |", flush=True)
        if options.baseline and env_id in TIMED:
            ratios += [own.seconds / other.seconds for own, other in by_seed]
    if ratios:
        print(f"Time over the baseline's, geometric mean: {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
