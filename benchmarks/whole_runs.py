"""Trains through the command, as a user would, for the benchmarks that time or score that."""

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


def late_rate(run: Result) -> float:
    """Returns the steps a second over the second half of the run's steps."""
    ends = run.episode_ends
    steps, seconds = ends[-1] - ends[np.searchsorted(ends[:, 0], run.steps / 2)]
    return float(steps / seconds)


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
