"""Learns from a middling Hopper log beside d3rlpy, which gets as long as our whole command took."""

import argparse
import json
import statistics
import subprocess
from pathlib import Path

from benchmarks.offline.__main__ import learn
from benchmarks.offline.logs import NOISE, controller, write_log

_EPISODES = 30


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer_python", help="one that has d3rlpy")
    parser.add_argument("--seeds", type=int, nargs="+", default=[71, 72, 73])
    parser.add_argument("--folder", type=Path, default=Path("runs/logs"), help="keeps the log")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    if not (log := options.folder / f"Hopper-middling-{NOISE:g}.csv").exists():
        write_log(
            log, "Hopper", controller("Hopper", "middling", options.folder, 1), NOISE, 30_000, 1
        )
    for seed in options.seeds:
        ours, quick = (
            learn(log, "Hopper", seed, _EPISODES, x) for x in ([], ["--num_timesteps=5000"])
        )
        cells = [f"{x.score:,.0f} in {x.seconds:.0f} s" for x in (ours, quick)]
        for name in ("TD3+BC", "IQL"):
            arguments = map(str, (name, log, seed, ours.seconds, _EPISODES))
            output = subprocess.check_output(
                [options.peer_python, Path(__file__).with_name("peer.py"), *arguments]
            )
            cells.append(f"{name} {statistics.fmean(json.loads(output.splitlines()[-1])):,.0f}")
        print(f"Seed {seed}, log {ours.logged:,.0f}: ours {'; '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
