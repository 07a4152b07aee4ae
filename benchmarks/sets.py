"""Learning from sets: scheduling beside its best-known rule, the highway, and the cost of rows."""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.measuring import COMMAND, measure_training
from benchmarks.rules import evaluate, train

SCHEDULING, RULE = "benchmarks.tasks:Scheduling", "benchmarks.tasks:apparent_tardiness_cost"


def scheduling(folder: Path, seed: int) -> str:
    """Trains on 20 jobs, and then plays 500 new instances of 20 jobs and of 40."""
    started = time.monotonic()
    train(folder, seed, SCHEDULING, "--pick_from=observation", "--num_timesteps=1000000")
    cells = [f"{time.monotonic() - started:.0f} s"]
    for jobs in (20, 40):
        flags = [f"--baseline={RULE}", f"--env_kwargs={json.dumps({'jobs': jobs})}"]
        result = evaluate(folder / "export", seed, 500, *flags)
        rule = result["baseline"]
        cells.append(
            f"{jobs} jobs cost {-result['mean']:.0f} against the rule's {-rule['mean']:.0f}, "
            f"{'clear' if rule['clear'] else 'within noise'}"
        )
    return " | ".join(cells)


def highway(folder: Path, seed: int, steps: int = 10_000) -> str:
    """The same run twice, with the vehicles as a set and as one flat vector."""
    common = ["--algorithm=sac", "--gamma=0.8", f"--num_timesteps={steps}", "--eval_episodes=0"]
    cells = []
    for name, flags in {"set": ["--sets=observation"], "flat": []}.items():
        arguments = [*common, *flags, f"--seed={seed}", f"--run_dir={folder / name}"]
        subprocess.check_output([*COMMAND, "train", "highway_env:highway-fast-v0", *arguments])
        scores = evaluate(folder / name / "export", seed, 30)["scores"]
        error = statistics.stdev(scores) / len(scores) ** 0.5
        cells.append(f"{name} {statistics.fmean(scores):.1f} (standard error {error:.1f})")
    return " | ".join(cells)


def rows(folder: Path, seed: int) -> str:
    """Whole training steps, with the same batch at each size."""
    cells = []
    for jobs in (20, 200, 2000):
        sizes = json.dumps({"jobs": jobs, "most_jobs": jobs})
        flags = [f"--env_id={SCHEDULING}", "--pick_from=observation", f"--env_kwargs={sizes}"]
        flags += [f"--seed={seed}"]
        flags += ["--num_runners=1", "--envs_per_runner=16", "--num_local_steps=16"]
        speed = measure_training([*flags, "--stats_interval=256"], seconds=5)
        cells.append(
            f"{jobs} rows: {1e6 / speed.steps_per_second:.0f} us, {speed.gigabytes:.2f} GB"
        )
    return " | ".join(cells)


PARTS = {"scheduling": scheduling, "highway": highway, "rows": rows}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[71, 72, 73])
    options = parser.parse_args()
    for part in options.parts:
        for seed in options.seeds:
            with tempfile.TemporaryDirectory() as folder:
                print(f"| {part} | {seed} | {PARTS[part](Path(folder), seed)} |", flush=True)


if __name__ == "__main__":
    main()
