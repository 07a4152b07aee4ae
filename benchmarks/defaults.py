"""`train ENV_ID` with no flags, beside Stable-Baselines3's default PPO given the same time."""

import argparse
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.measuring import COMMAND, score_of

# By environment: the score that counts as solved, where there is one.
TUNED_ON = {
    "CartPole-v1": 475,
    "Acrobot-v1": -100,
    "Pendulum-v1": -200,
    "FrozenLake-v1": 0.7,
    "Taxi-v4": 7,
    "LunarLander-v3": 200,
    "Hopper-v5": None,
    "benchmarks.tasks:door_key": 0.9,
    "benchmarks.tasks:Warehouse": None,
    "benchmarks.tasks:Servers": None,
}
HELD_OUT = {"Blackjack-v1": None, "BipedalWalker-v3": 300, "InvertedDoublePendulum-v5": 9100}


def ours(env_id: str, flags: list[str], seed: int, episodes: int) -> tuple[float, float]:
    """Returns the export's mean score, and the whole command's seconds."""
    with tempfile.TemporaryDirectory() as folder:
        command = [*COMMAND, "train", env_id, *flags]
        started = time.monotonic()
        subprocess.check_output([*command, f"--seed={seed}", f"--run_dir={folder}"])
        seconds = time.monotonic() - started
        return score_of(Path(folder, "export"), episodes, seed), seconds


def peers_python(path: str) -> str:
    """Refuses a missing one at once, and not after the first of our own runs."""
    if not Path(path).exists():
        raise argparse.ArgumentTypeError(f"{path} does not exist. `make peers` installs it.")
    return path


def peer(
    python: str, trainer: str, env_id: str, seed: int, seconds: float, episodes: int
) -> list[float]:
    """Returns the score and the steps. The peer gets all of `seconds` to learn in."""
    arguments = [trainer, env_id, *map(str, (seed, seconds, episodes))]
    output = subprocess.check_output([python, "-m", "benchmarks.timed_peer", *arguments])
    return [float(word) for word in output.splitlines()[-1].split()]


def cell(scores: list[float]) -> str:
    return f"{statistics.fmean(scores):,.5g} ({', '.join(f'{s:,.4g}' for s in scores)})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `train`.")
    parser.add_argument("--envs", nargs="+", default=[*TUNED_ON, *HELD_OUT])
    parser.add_argument("--seeds", type=int, nargs="+", default=[31, 32, 33])
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--peer_python", type=peers_python, default=".venv-peers/bin/python")
    options, flags = parser.parse_known_args()
    print("| Environment | Seconds | Ours | Stable-Baselines3 | |\n|---|---|---|---|---|")
    for env_id in options.envs:
        own, others, times = [], [], []
        for seed in options.seeds:
            score, seconds = ours(env_id, flags, seed, options.episodes)
            own.append(score)
            times.append(seconds)
            others.append(
                peer(options.peer_python, "ppo", env_id, seed, seconds, options.episodes)[0]
            )
        means, solved = map(statistics.fmean, (own, others)), (TUNED_ON | HELD_OUT).get(env_id)
        mine, theirs = means
        verdict = "ahead" if mine > theirs else "behind"
        if solved is not None and min(mine, theirs) >= solved:
            verdict = "both solved"
        cells = [env_id, f"{statistics.median(times):.0f}", cell(own), cell(others), verdict]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
