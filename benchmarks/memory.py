"""`--preset=memory` on POPGym, beside an LSTM and beside RecurrentPPO given the same time."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import keras_a3c

TASKS = {
    "RepeatPreviousMedium": [],
    "CountRecallEasy": [],
    "MultiarmedBanditEasy": ["--previous_reward"],
    "NoisyPositionOnlyCartPoleMedium": [],
    "RepeatFirstMedium": [],
}


def ours(env_id: str, flags: list[str], seed: int, episodes: int) -> tuple[float, float]:
    """Returns the export's mean score, and the whole command's seconds."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "keras_a3c", "train", env_id, "--preset=memory", *flags]
        started = time.monotonic()
        subprocess.check_output([*command, f"--seed={seed}", f"--run_dir={folder}"])
        seconds = time.monotonic() - started
        return keras_a3c.evaluate(f"{folder}/export", episodes=episodes, seed=seed).mean, seconds


def peer(python: str, env_id: str, seconds: float, episodes: int) -> str:
    script = Path(__file__).with_name("memory_peer.py")
    result = json.loads(
        subprocess.check_output([python, script, env_id, f"{seconds}", f"{episodes}"])
    )
    return f"{result['score']:.2f} in {result['steps']:,} steps"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `train`.")
    parser.add_argument("--tasks", nargs="+", default=list(TASKS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[11, 12, 13])
    parser.add_argument("--episodes", type=int, default=200)
    parser.add_argument("--peer_python", default=".venv-peers/bin/python")
    parser.add_argument("--alone", action="store_true", help="without the LSTM and the peer")
    options, given = parser.parse_known_args()
    print("| Task | Mean (by seed) | Seconds | LSTM | Seconds | RecurrentPPO |")
    print("|---|---|---|---|---|---|")
    for task in options.tasks:
        env_id, flags = f"popgym:popgym-{task}-v0", [*TASKS.get(task, []), *given]
        runs = [ours(env_id, flags, seed, options.episodes) for seed in options.seeds]
        scores, seconds = [score for score, _ in runs], statistics.median(s for _, s in runs)
        each = ", ".join(f"{score:.2f}" for score in scores)
        cells = [task, f"{statistics.fmean(scores):.2f} ({each})", f"{seconds:.0f}"]
        if not options.alone:
            lstm = ours(env_id, [*flags, "--core=lstm"], options.seeds[0], options.episodes)
            cells += [f"{lstm[0]:.2f}", f"{lstm[1]:.0f}"]
            cells.append(peer(options.peer_python, env_id, seconds, options.episodes))
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
