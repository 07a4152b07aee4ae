"""Trains for a long time, and prints memory and speed as the run goes on."""

import argparse
import itertools
from collections.abc import Mapping

import psutil

import keras_a3c
from benchmarks.measuring import tree_gigabytes
from keras_a3c.cli.options import parse_command_line
from keras_a3c.settings.algorithm_settings import built_in_options


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `train`.")
    parser.add_argument("--every", type=int, required=True, help="steps between rows")
    options, flags = parser.parse_known_args()
    config = keras_a3c.Config(**parse_command_line(built_in_options(), flags)[1])
    points = []

    def note(stats: Mapping[str, float]) -> None:
        if stats["step"] >= options.every * (len(points) + 1):
            cpu = sum(
                sum(p.cpu_times()[:2]) for p in [psutil.Process(), *psutil.Process().children(True)]
            )
            points.append((stats["step"], stats["seconds"], cpu, tree_gigabytes(psutil.Process())))

    keras_a3c.train(config, [note])
    print("| Step | Steps a second | Steps a CPU second | GB | Growth |\n|---|---|---|---|---|")
    for before, (step, seconds, cpu, memory) in itertools.pairwise(points):
        steps = step - before[0]
        speeds = f"{steps / (seconds - before[1]):,.0f} | {steps / (cpu - before[2]):,.0f}"
        print(f"| {step:,} | {speeds} | {memory:.3f} | {memory / points[0][3] - 1:.1%} |")


if __name__ == "__main__":
    main()
