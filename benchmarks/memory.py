"""`--preset=memory` on POPGym, beside an LSTM and beside RecurrentPPO given the same time."""

import argparse
import statistics

from benchmarks.whole_runs import peer, peers_python, train

TASKS = {
    "RepeatPreviousMedium": [],
    "CountRecallEasy": [],
    "MultiarmedBanditEasy": ["--previous_reward"],
    "NoisyPositionOnlyCartPoleMedium": [],
    "RepeatFirstMedium": [],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `train`.")
    parser.add_argument("--tasks", nargs="+", default=list(TASKS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[11, 12, 13])
    parser.add_argument("--episodes", type=int, default=200)
    parser.add_argument("--peer_python", default=".venv-peers/bin/python")
    parser.add_argument("--alone", action="store_true", help="without the LSTM and the peer")
    options, given = parser.parse_known_args()
    try:
        python = "" if options.alone else peers_python(options.peer_python)
    except argparse.ArgumentTypeError as error:
        parser.error(str(error))
    print("| Task | Mean (by seed) | Seconds | LSTM | Seconds | RecurrentPPO |")
    print("|---|---|---|---|---|---|")
    for task in options.tasks:
        env_id, flags = (
            f"popgym:popgym-{task}-v0",
            ["--preset=memory", *TASKS.get(task, []), *given],
        )
        runs = [train(env_id, flags, seed, options.episodes) for seed in options.seeds]
        scores, seconds = [run.score for run in runs], statistics.median(r.seconds for r in runs)
        each = ", ".join(f"{score:.2f}" for score in scores)
        cells = [task, f"{statistics.fmean(scores):.3f} ({each})", f"{seconds:.0f}"]
        if not options.alone:
            lstm = train(env_id, [*flags, "--core=lstm"], options.seeds[0], options.episodes)
            cells += [f"{lstm.score:.2f}", f"{lstm.seconds:.0f}"]
            score, steps = peer(python, env_id, 1, seconds, options.episodes)
            cells.append(f"{score:.2f} in {steps:,.0f} steps")
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
