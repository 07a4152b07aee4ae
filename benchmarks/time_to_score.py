"""The seconds that each trainer needs to reach a score. The trainers take turns.

Ours are those of the whole command, with no flag but `--stop_at_score`: they include its start, the
confirmation of the score, the test and the export. A peer's run from the start of its process to
the first weights that reach the score, and leave out its evaluations. A run that never reaches the
score counts with the time at which it ended.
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

from benchmarks.measuring import COMMAND
from benchmarks.suite.tasks import TASKS

_ROOT = Path(__file__).parent.parent
# The usual marks for these tasks. Any other task's is 0.9 of the way to a good score.
_TARGETS = {"CartPole": 475, "Acrobot": -100, "Pendulum": -200, "LunarLander": 200, "Hopper": 2000}
_SOLVED = [
    *("MountainCarContinuous", "Reacher", "LunarLanderContinuous", "cartpole-swingup"),
    *("freeway", "space_invaders", "DoorKey-8x8", "LavaCrossingS9N1"),
    *("PositionOnlyPendulumEasy", "catch", "deep_sea", "memory_chain"),
]
_PEERS = {
    "Stable-Baselines3": ["benchmarks.zoo_peer"],
    "rl-tools-SAC": ["benchmarks.rl_tools_peer", "SAC"],
    "rl-tools-PPO": ["benchmarks.rl_tools_peer", "PPO"],
}


class Timed(NamedTuple):
    seconds: float
    reached: bool

    def __str__(self) -> str:
        return f"{'' if self.reached else 'over '}{self.seconds:.1f}"


def target_of(name: str) -> float:
    task = TASKS[name]
    return _TARGETS.get(name, task.low + 0.9 * (task.good - task.low))


def ours(checkout: Path, name: str, seed: int, cache: Path, limit: float) -> Timed:
    flags = [*TASKS[name].arguments, f"--seed={seed}", f"--stop_at_score={target_of(name)}"]
    variables = os.environ | {"XDG_CACHE_HOME": str(cache), "PYTHONPATH": str(checkout.resolve())}
    with tempfile.TemporaryDirectory() as folder:
        command, started = [*COMMAND, "train", *flags, f"--run_dir={folder}"], time.monotonic()
        try:
            subprocess.check_output(command, cwd=checkout, env=variables, timeout=limit)
        except subprocess.TimeoutExpired:
            return Timed(limit, False)
        seconds, status = time.monotonic() - started, Path(folder, "status.json").read_text()
    return Timed(seconds, json.loads(status)["reason"] == "stop_at_score")


def peers(command: list[str], name: str, seed: int, cache: Path, limit: float) -> Timed:
    arguments = map(str, (TASKS[name].env_id, target_of(name), seed, limit))
    output = subprocess.check_output(
        [*command, *arguments], env=os.environ | {"TMPDIR": str(cache)}
    )
    seconds, reached = output.splitlines()[-1].split()
    return Timed(float(seconds), reached == b"True")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=_SOLVED)
    parser.add_argument("--seeds", type=int, nargs="+", default=[51, 52, 53])
    parser.add_argument(
        "--beside", nargs="*", default=[], help=f"other checkouts, or {', '.join(_PEERS)}"
    )
    parser.add_argument(
        "--warm",
        nargs="*",
        default=["."],
        help="those trainers that run again with what their first run compiled. Ours is `.`",
    )
    parser.add_argument("--peer_python", default=".venv-peers/bin/python")
    parser.add_argument("--seconds", type=float, default=300, help="for one run, at most")
    options = parser.parse_args()
    if _PEERS.keys() & options.beside and not Path(options.peer_python).exists():
        parser.error(f"{options.peer_python} does not exist. `make peers` installs it.")

    def runs(trainer: str, name: str, seed: int) -> list[Timed]:
        with tempfile.TemporaryDirectory() as cache:
            rest = name, seed, Path(cache), options.seconds
            return [
                peers([options.peer_python, "-m", *_PEERS[trainer]], *rest)
                if trainer in _PEERS
                else ours(_ROOT / trainer, *rest)
                for _ in range(1 + (trainer in options.warm))
            ]

    trainers, rows = [".", *options.beside], []
    columns = [x + kind for x in trainers for kind in ("", ", warm")[: 1 + (x in options.warm)]]
    print(f"| Task | Score | {' | '.join(columns)} |\n|---|---|{'---|' * len(columns)}")
    for name in options.tasks:
        own = [[x for each in trainers for x in runs(each, name, seed)] for seed in options.seeds]
        cells = " | ".join(", ".join(map(str, column)) for column in zip(*own, strict=True))
        print(f"| {name} | {target_of(name):.4g} | {cells} |", flush=True)
        rows += own
    means = [statistics.geometric_mean(x.seconds for x in each) for each in zip(*rows, strict=True)]
    print(f"| Geometric mean | | {' | '.join(f'{mean:.1f}' for mean in means)} |")


if __name__ == "__main__":
    main()
