"""Steps a second with no flags, beside the rate at which every core steps the bare environment.

With `--baseline=DIR`, the keras-a3c in that folder takes turns with this one.
"""

import argparse
import multiprocessing
import statistics
import time
from pathlib import Path

import gymnasium

from benchmarks.whole_runs import cell, late_rate, train
from keras_a3c.machine import available_cores

_BARE_SECONDS = 3.0


def bare_rate(env_id: str) -> float:
    """Returns the steps a second of one environment, with random actions that are drawn first."""
    with gymnasium.make(env_id) as env:
        actions, steps = [env.action_space.sample() for _ in range(1000)], 0
        env.reset(seed=0)
        started = time.monotonic()
        while (seconds := time.monotonic() - started) < _BARE_SECONDS:
            for action in actions:
                if any(env.step(action)[2:4]):
                    env.reset()
            steps += len(actions)
    return steps / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", default="CartPole-v1")
    parser.add_argument("--seeds", type=int, nargs="+", default=[51, 52, 53])
    parser.add_argument("--baseline", type=Path, help="a checkout of another version")
    options, cores = parser.parse_args(), available_cores()
    own, baseline, bare = [], [], []
    with multiprocessing.get_context("spawn").Pool(cores) as pool:
        for seed in options.seeds:
            own.append(late_rate(train(options.env, [], seed, 1)))
            bare.append(sum(pool.map(bare_rate, [options.env] * cores)))
            if options.baseline:
                baseline.append(late_rate(train(options.env, [], seed, 1, options.baseline)))
    print("| | Thousand steps a second | Ours over this |\n|---|---|---|")
    for name, rates in {"this version": own, "baseline": baseline, "bare": bare}.items():
        if rates:
            ratio = statistics.fmean(own) / statistics.fmean(rates)
            print(f"| {name} | {cell([rate / 1000 for rate in rates])} | {ratio:.2f} |")


if __name__ == "__main__":
    main()
