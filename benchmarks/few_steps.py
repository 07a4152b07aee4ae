"""`train ENV_ID --algorithm=sac` with few steps: discrete actions, goals, and a slow simulator."""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.measuring import COMMAND
from benchmarks.whole_runs import cell


class Task(NamedTuple):
    env_id: str
    steps: int
    flags: tuple[str, ...] = ()
    episodes: int = 100


_BITS = "benchmarks.tasks:BitFlip"
TASKS = {
    "lunar_lander": Task("LunarLander-v3", 60_000),
    "acrobot": Task("Acrobot-v1", 30_000),
    "mountain_car": Task("MountainCar-v0", 100_000),
    "highway": Task("highway_env:highway-fast-v0", 20_000, ("--gamma=0.8",), episodes=50),
    "parking": Task("highway_env:parking-v0", 50_000),
    "bits": Task(_BITS, 150_000),
    "bits_no_hindsight": Task(_BITS, 150_000, ("--nohindsight",)),
}


def measure(task: Task, seed: int, flags: list[str]) -> tuple[float, float | None, float]:
    """Returns the export's mean score and success rate on new episodes, and the run's seconds."""
    with tempfile.TemporaryDirectory() as folder:
        own = ["--algorithm=sac", f"--num_timesteps={task.steps}", f"--seed={seed}"]
        started = time.monotonic()
        subprocess.check_output(
            [*COMMAND, "train", task.env_id, *own, *task.flags, *flags, f"--run_dir={folder}"]
        )
        seconds = time.monotonic() - started
        evaluate = ["evaluate", Path(folder, "export"), f"--episodes={task.episodes}", "--json"]
        result = json.loads(subprocess.check_output([*COMMAND, *evaluate, f"--seed={seed}"]))
    return result["mean"], result["info"].get("is_success"), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `train`.")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[41, 42, 43])
    options, flags = parser.parse_known_args()
    print("| Task | Steps | Score | Success | Seconds |\n|---|---|---|---|---|")
    for name in options.tasks:
        results = [measure(TASKS[name], seed, flags) for seed in options.seeds]
        scores, successes, seconds = map(list, zip(*results, strict=True))
        success = "" if None in successes else cell(successes)
        cells = [name, f"{TASKS[name].steps:,}", cell(scores), success, f"{max(seconds):.0f}"]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
