"""Trains on each task of the suite with no flag but a time, and gives the shares of a good score.

The time is counted in steps of the bare Pong emulator, so that machines can be compared.
"""

import argparse
import csv
import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

from benchmarks.measuring import COMMAND, emulate
from benchmarks.suite.summary import OURS, Row, describe, draw, shares_of
from benchmarks.suite.tasks import EARLIER, PUBLIC, QUICK, TASKS

_GROUPS = {"public": list(PUBLIC), "quick": QUICK, "earlier": list(EARLIER)}
_PEERS = {"Stable-Baselines3": "stable_baselines3", "SBX": "sbx"}
_SOLVED = 0.9


def train(name: str, seed: int, flags: list[str]) -> Row:
    """The score is that of the run's own test. The run starts with an empty cache."""
    with tempfile.TemporaryDirectory() as folder:
        command = [*COMMAND, "train", *TASKS[name].arguments, f"--seed={seed}", *flags]
        run, variables = Path(folder, "run"), os.environ | {"XDG_CACHE_HOME": folder}
        subprocess.check_output([*command, f"--run_dir={run}"], env=variables)
        status = json.loads((run / "status.json").read_text())
        evaluations = csv.DictReader((run / "evaluations.csv").read_text().splitlines())
    solved = (int(x["step"]) for x in evaluations if TASKS[name].share(float(x["mean"])) >= _SOLVED)
    return Row(OURS, name, seed, status["best_score"], status["steps"], next(solved, None))


def train_peer(peer: str, name: str, seed: int, seconds: float, python: str) -> Row:
    arguments = [_PEERS[peer], name, str(seed), str(seconds)]
    output = subprocess.check_output([python, "-m", "benchmarks.suite.peer", *arguments])
    score, steps = output.splitlines()[-1].split()
    return Row(peer, name, seed, float(score), int(steps))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `train`.")
    parser.add_argument("--tasks", nargs="+", default=["public"], choices=[*_GROUPS, *TASKS])
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    parser.add_argument("--bare_steps", type=float, default=350_000, help="0: until a run ends")
    parser.add_argument("--seconds", type=float, help="in place of --bare_steps")
    parser.add_argument("--trainers", nargs="+", default=[OURS], choices=[OURS, *_PEERS])
    parser.add_argument("--peer_python", default=".venv-peers/bin/python")
    parser.add_argument(
        "--results",
        type=Path,
        help="JSON lines to add to. Its runs are not repeated, so keep one file for each setting",
    )
    parser.add_argument("--picture", type=Path)
    options, flags = parser.parse_known_args()
    stored = (
        options.results.read_text().splitlines()
        if options.results and options.results.exists()
        else []
    )
    rows = [Row(*json.loads(line)) for line in stored]
    names = [name for each in options.tasks for name in _GROUPS.get(each, [each])]
    # The quickest trial counts, so that a passing load cannot lengthen every run.
    seconds = options.seconds or round(options.bare_steps / max(emulate(2) for _ in range(3)), 1)
    if not seconds and options.trainers != [OURS]:
        parser.error("The peers do not end by themselves, so they need --bare_steps or --seconds.")
    flags += [f"--max_seconds={seconds}"] if seconds else []
    print(f"Each run has {seconds or 'unlimited'} s.\n")
    print("| Trainer | Task | Seed | Score | Share | Steps |\n|---|---|---|---|---|---|")
    for trainer, name, seed in (
        (t, n, s) for s in options.seeds for n in names for t in options.trainers
    ):
        if (trainer, name, seed) in {row[:3] for row in rows}:
            continue
        if trainer == OURS:
            rows.append(row := train(name, seed, flags))
        else:
            rows.append(row := train_peer(trainer, name, seed, seconds, options.peer_python))
        print(
            f"| {trainer} | {name} | {seed} | {row.score:.4g} | {row.share:.2f} | {row.steps:,} |",
            flush=True,
        )
        if options.results:
            with options.results.open("a") as file:
                print(json.dumps(row), file=file)
    for trainer in dict.fromkeys(row.trainer for row in rows):
        if shares := shares_of(rows, trainer):
            print(f"\n{trainer}: {describe(shares)}.")
    delays = [x.steps / x.needed for x in rows if x.needed and x.share >= _SOLVED]
    if delays and not seconds:
        print(f"The median solved run took {statistics.median(delays):.1f} times the steps needed.")
    if options.picture:
        draw(rows, options.picture)


if __name__ == "__main__":
    main()
