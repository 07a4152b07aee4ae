"""Trains a preset on several seeds, and evaluates each export on episodes it has never met."""

import argparse
import json
import statistics
import sys
import time
from pathlib import Path

from benchmarks.measuring import COMMAND, emulate, run_watching_memory, score_of


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `train`.")
    parser.add_argument("preset")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--episodes", type=int, default=20)
    parser.add_argument(
        "--folder", type=Path, default=Path(time.strftime("runs/scores-%Y%m%d-%H%M%S"))
    )
    options, flags = parser.parse_known_args()
    print("| Preset | Seed | Steps | Seconds | Bare steps | Score | GB |")
    print("|---|---|---|---|---|---|---|")
    scores, times, bare_steps = [], [], []
    for seed in options.seeds:
        run_dir = options.folder / f"{options.preset}-{seed}"
        command = [*COMMAND, "train", f"--preset={options.preset}", f"--seed={seed}"]
        before = emulate(3)
        started = time.monotonic()
        output, memory = run_watching_memory([*command, f"--run_dir={run_dir}", *flags])
        times.append(time.monotonic() - started)
        # The machine's own unit of time: one step of Pong in the bare emulator.
        bare_steps.append(times[-1] * statistics.harmonic_mean([before, emulate(3)]) / 1e6)
        steps = json.loads((run_dir / "status.json").read_bytes())["steps"]
        scores.append(score_of(run_dir / "export", options.episodes, seed))
        print(
            f"| {options.preset} | {seed} | {steps:,} | {times[-1]:.0f} "
            f"| {bare_steps[-1]:.2f}M | {scores[-1]:.1f} | {memory:.2f} |",
            flush=True,
        )
        print(output.partition("SavedModel:")[0], file=sys.stderr)  # the verdict
    print(
        f"\nMean score {statistics.fmean(scores):.1f}, median time "
        f"{statistics.median(times):.0f} s, or {statistics.median(bare_steps):.2f}M bare steps."
    )


if __name__ == "__main__":
    main()
