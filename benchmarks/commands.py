"""Times each thing that users call, on a small input and on a large one, with a warm cache."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measuring import COMMAND

# The environment, the steps of its run, and the episodes that are evaluated and recorded.
_INPUTS = {"CartPole-v1": (20_000, 10), "Humanoid-v5": (20_000, 1000)}
_LOAD = "import keras_a3c; keras_a3c.load('run/export')"
_ACT = """
import gymnasium, keras_a3c, sys, timeit
policy, (observation, _) = keras_a3c.load("run/export"), gymnasium.make(sys.argv[1]).reset()
print(min(timeit.repeat(lambda: policy.act(observation), number=200, repeat=3)) / 200)
"""


def commands(env_id: str, steps: int, episodes: int) -> dict[str, list[str]]:
    """Each uses what those before it wrote. `{}` stands for the number of the round."""
    train = [*COMMAND, "train", env_id, f"--num_timesteps={steps}"]
    evaluate = [*COMMAND, "evaluate", "run/export", f"--episodes={episodes}"]
    return {
        '`python -c "import keras"`': [sys.executable, "-c", "import keras"],
        "`check`": [*COMMAND, "check", env_id],
        "`train`": [*train, "--run_dir=runs/{}", "--seed={}"],
        "`evaluate`": evaluate,
        "`evaluate --record`": [*evaluate, "--record=log{}.csv"],
        "`check --imitate` on that log": [
            *COMMAND,
            "check",
            env_id,
            "--imitate=log0.csv",
        ],
        "`export`": [*COMMAND, "export", "run", "--export_dir=exports"],
        "`export` to ONNX": [*COMMAND, "export", "run", "--output=policy{}.onnx"],
        "`compare`, of four runs": [*COMMAND, "compare", *(f"runs/{x}" for x in range(4))],
        "`load`, in a new process": [sys.executable, "-c", _LOAD],
    }


def seconds_of(command: list[str], folder: str, round_number: int) -> float:
    started, words = time.monotonic(), [x.replace("{}", str(round_number)) for x in command]
    subprocess.run(words, cwd=folder, check=True, capture_output=True)
    return time.monotonic() - started


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    cells: dict[str, list[str]] = {}
    for env_id, sizes in _INPUTS.items():
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "run").symlink_to("runs/0")
            for name, command in commands(env_id, *sizes).items():
                _, *warm = [seconds_of(command, folder, x) for x in range(4)]
                cells.setdefault(name, []).append(f"{statistics.median(warm):.1f} s")
            seconds = subprocess.check_output([sys.executable, "-c", _ACT, env_id], cwd=folder)
            cells.setdefault("`Policy.act`", []).append(f"{1000 * float(seconds):.2f} ms")
    print(f"| | {' | '.join(_INPUTS)} |\n|---|---|---|")
    for name, row in cells.items():
        print(f"| {name} | {' | '.join(row)} |")


if __name__ == "__main__":
    main()
