"""Learns from many logs, and compares each policy's true score with its log's and its claim."""

import argparse
import itertools
import json
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import keras_a3c
from benchmarks.measuring import COMMAND
from benchmarks.offline.logs import LEVELS, NOISE, controller, write_log
from benchmarks.suite.tasks import TASKS
from keras_a3c.estimates import Estimate, p_value_of_difference

# The defaults were chosen on logs of the tuning tasks, and on no log of the others.
_GROUPS = {
    "tuning": ["Pendulum", "Acrobot", "LunarLander", "Hopper"],
    "test": [
        *("LunarLanderContinuous", "Reacher", "HalfCheetah", "InvertedDoublePendulum"),
        *("reacher-easy", "catch", "Inventory"),
    ],
}
_SMALL_GAIN = 0.01  # of the range. A true gain is larger than this, and clear beyond the noise


class Result(NamedTuple):
    name: str
    logged: float
    score: float
    gain: float  # as a share of the task's range
    is_true_gain: bool
    estimate: dict
    seconds: float


def learn(log: Path, task: str, seed: int, episodes: int, flags: list[str]) -> Result:
    with tempfile.TemporaryDirectory() as run:
        started, command = time.monotonic(), [*COMMAND, "train", f"--imitate={log}", *flags]
        subprocess.run([*command, f"--seed={seed}", f"--run_dir={run}"], check=True, stdout=2)
        seconds = time.monotonic() - started
        estimate = json.loads(Path(run, "status.json").read_text())["estimate"]
        env = {"env_id": TASKS[task].env_id, "env_kwargs": TASKS[task].kwargs}
        result = keras_a3c.evaluate(run, episodes=episodes, **env)
    scores = json.loads(log.with_suffix(".json").read_text())
    logged = sum(scores) / len(scores)
    gain = (result.mean - logged) / (TASKS[task].good - TASKS[task].low)
    is_true_gain = gain > _SMALL_GAIN and p_value_of_difference(result.scores, scores) < 0.05
    return Result(log.stem, logged, result.mean, gain, is_true_gain, estimate, seconds)


def summary(results: list[Result]) -> str:
    gain, worst = Estimate.of_mean([x.gain for x in results]), min(x.gain for x in results)
    claims = [each for each in results if each.estimate["beats_log"]]
    return (
        f"{len(results)} logs. The mean gain is {gain.value:.3f} of the range (interval "
        f"{gain.interval}), and the worst {worst:.3f}. Of {len(claims)} claims to beat the log, "
        f"{sum(x.gain <= 0 for x in claims)} were false. It was claimed for "
        f"{sum(x.is_true_gain for x in claims)} of {sum(x.is_true_gain for x in results)} "
        "true gains."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `train`.")
    parser.add_argument("--tasks", nargs="+", default=["test"], choices=[*_GROUPS, *TASKS])
    parser.add_argument("--levels", nargs="+", choices=list(LEVELS), help="by default two, in turn")
    parser.add_argument("--noises", type=float, nargs="+", default=[0, NOISE])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--steps", type=int, default=30_000, help="in a log")
    parser.add_argument("--episodes", type=int, default=30, help="for a policy's true score")
    parser.add_argument("--folder", type=Path, default=Path("runs/logs"), help="keeps the logs")
    options, flags = parser.parse_known_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    print("| Log | Its score | Policy's | Gain | Estimates | Beats the log | Seconds |")
    print("|---" * 7 + "|")
    results = []
    tasks = (name for each in options.tasks for name in _GROUPS.get(each, [each]))
    for task, pair in zip(tasks, itertools.cycle(itertools.combinations(LEVELS, 2))):
        for level, noise in itertools.product(options.levels or pair, options.noises):
            if not (log := options.folder / f"{task}-{level}-{noise:g}.csv").exists():
                act = controller(task, level, options.folder, options.seed)
                write_log(log, task, act, noise, options.steps, options.seed)
            results.append(x := learn(log, task, options.seed, options.episodes, flags))
            estimates = f"{x.estimate['log']:.4g}, {x.estimate['policy']:.4g}"
            print(
                f"| {x.name} | {x.logged:.4g} | {x.score:.4g} | {x.gain:+.2f} | {estimates} "
                f"| {x.estimate['beats_log']} | {x.seconds:.0f} |",
                flush=True,
            )
    print(f"\n{summary(results)}")


if __name__ == "__main__":
    main()
