"""Checks the score that real runs report against many more episodes, and times their ending."""

import argparse
import concurrent.futures
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.measuring import COMMAND, scores_of
from keras_a3c.console import figure
from keras_a3c.estimates import Estimate, paired_difference
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.storage.tables import read_rows


def with_margin(value: float, interval: tuple[float, float] | None) -> str:
    return figure(value) + (f" ± {figure(interval[1] - value)}" if interval else "")


def row(env_id: str, seed: int, folder: RunFolder, episodes: int, flags: list[str]) -> list[str]:
    command = [*COMMAND, "train", env_id, f"--seed={seed}", f"--run_dir={folder.path}", *flags]
    subprocess.run(command, check=True, stdout=sys.stderr)
    score, seconds = folder.read_score(), folder.read_status()["seconds"]
    assert score is not None
    # The last evaluation is filed under the moment at which training ended.
    [trained] = max(read_rows(folder.evaluations_file, ["seconds"]))
    with concurrent.futures.ThreadPoolExecutor() as pool:
        best, latest = pool.map(
            lambda which: scores_of(folder.path, episodes, seed, f"--checkpoint={which}"),
            ("best", "latest"),
        )
    mean, gain = Estimate.of_mean(best), paired_difference(best, latest)
    return [
        env_id,
        str(seed),
        with_margin(score.mean, score.interval),
        str(score.episodes),
        with_margin(mean.value, mean.interval),
        with_margin(gain.value, gain.interval),
        f"{seconds - trained:.1f} of {seconds:.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `train`.")
    envs = ["Blackjack-v1", "FrozenLake-v1", "LunarLander-v3"]
    parser.add_argument("--envs", nargs="+", default=envs)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--episodes", type=int, default=1000)
    parser.add_argument("--folder", type=Path, default=time.strftime("runs/reported-%Y%m%d-%H%M%S"))
    options, flags = parser.parse_known_args()
    print(
        "| Environment | Seed | The run's score | Test episodes | `evaluate` "
        "| Gain over the last weights | Seconds after training |\n|---|---|---|---|---|---|---|"
    )
    for env_id in options.envs:
        for seed in options.seeds:
            folder = RunFolder(options.folder / f"{env_id}-{seed}")
            print(
                f"| {' | '.join(row(env_id, seed, folder, options.episodes, flags))} |", flush=True
            )


if __name__ == "__main__":
    main()
