"""Times a short run's whole command beside another checkout's, and measures a run's memory."""

import argparse
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.measuring import COMMAND, run_watching_memory

_TRAIN = [*COMMAND, "train"]


def seconds_for_cartpole(checkout: Path, seed: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--preset=cartpole", f"--seed={seed}", f"--run_dir={folder}"]
        started = time.monotonic()
        subprocess.run([*_TRAIN, *flags], cwd=checkout, check=True, capture_output=True)
        return time.monotonic() - started


def gigabytes(env_id: str, runners: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        flags = [f"--num_runners={runners}", "--max_seconds=60", f"--run_dir={folder}"]
        return run_watching_memory([*_TRAIN, env_id, *flags])[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beside", type=Path, nargs="*", default=[], help="other checkouts")
    parser.add_argument("--seeds", type=int, nargs="*", default=range(1, 10))
    parser.add_argument("--runners", type=int, nargs="*", default=[2, 6])
    parser.add_argument("--env_id", default="CartPole-v1", help="for the memory")
    options = parser.parse_args()
    checkouts = [Path(__file__).parent.parent, *options.beside]
    turns = [[seconds_for_cartpole(each, seed) for each in checkouts] for seed in options.seeds]
    for checkout, times in zip(checkouts, zip(*turns, strict=True), strict=False):
        each = ", ".join(f"{seconds:.1f}" for seconds in times)
        print(f"{checkout}: median {statistics.median(times):.1f} s ({each})", flush=True)
    for runners in options.runners:
        print(f"{runners} runners: {gigabytes(options.env_id, runners):.2f} GB", flush=True)


if __name__ == "__main__":
    main()
