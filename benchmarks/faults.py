"""Kills, signals and cuts off runs at random moments, and checks that none is lost."""

import argparse
import collections
import contextlib
import os
import random
import signal
import tempfile
import time
from pathlib import Path

import psutil

from keras_a3c.settings.variants import ONLINE_ALGORITHMS
from keras_a3c.storage.run_folder import RunFolder
from tests.processes import Training, alive, episode_steps, run, status, wait_until

CHECKPOINT_INTERVAL = 2048
_SAC = ["--algorithm=sac", "--updates_per_step=0.05", "--replay_size=5000"]
CASES = {name: ["CartPole-v1", f"--algorithm={name}"] for name in ONLINE_ALGORITHMS} | {
    "sac": ["Pendulum-v1", *_SAC],
    "sac_hindsight": ["benchmarks.tasks:BitFlip", *_SAC],  # with discrete actions
}
_FLAGS = [
    "--num_runners=2",
    "--envs_per_runner=4",
    "--num_local_steps=16",
    "--lstm_units=0",
    "--max_episode_length=15",  # so that episodes.csv has a row for every update
    "--num_timesteps=1e9",
    "--eval_episodes=0",
    "--max_restarts=1000",
    "--stats_interval=512",
    f"--checkpoint_interval={CHECKPOINT_INTERVAL}",
]


def flags_for(algorithm: str) -> list[str]:
    return [*CASES[algorithm], *_FLAGS]


def torment(run_dir: Path, algorithm: str, kills: int, chance: random.Random) -> list[dict]:
    """Returns a record of each kill. Raises if the run hangs, leaves an orphan or loses work."""
    records: list[dict] = []
    while len(records) < kills:
        with Training(run_dir, *flags_for(algorithm)) as training:
            while len(records) < kills:
                # One moment in five is early, while processes are still starting.
                if early := chance.random() < 0.2:
                    training.wait_for(training.servers)
                else:
                    training.wait_for_progress()
                time.sleep(chance.uniform(0, 3 if early else 0.5))
                if chance.random() < 0.5:
                    records.append(_kill_trainer(training))
                    break
                records.append(_kill_runner(training, chance))
            else:
                training.wait_for_progress()
                _kill_trainer(training)
    _finish(run_dir, algorithm)
    return records


def interrupt(run_dir: Path, algorithm: str, events: int, chance: random.Random) -> list[dict]:
    """Sends signals and closes the output pipe. Also raises if `status.json` is ever untrue."""
    records: list[dict] = []
    # Whatever started this benchmark may ignore some signals, and a terminal does not.
    prefix = ["env", "--default-signal", f"FAULTS_RUN={run_dir}"]
    while len(records) < events:
        before = _stored_status(run_dir)
        with Training(run_dir, *flags_for(algorithm), prefix=prefix, piped=True) as training:
            early = chance.random() < 0.5
            if chance.random() < 0.3 and len(records) + 1 < events:
                time.sleep(chance.uniform(0, 4))
                training.close_pipe()
                records.append({"event": "closed pipe", "early": True, "exit_seconds": 0})
                early = False  # so that it has to go on without its output
            if not early:
                training.wait_for_progress()
            # Squared, because start-up has more stages at its beginning.
            time.sleep(10 * chance.random() ** 2 if early else chance.uniform(0, 0.5))
            number = chance.choice([signal.SIGHUP, signal.SIGTERM, signal.SIGINT])
            os.killpg(training.process.pid, number)
            sent = time.monotonic()
            code = training.process.wait(30)
            records.append(
                {"event": number.name, "early": early, "exit_seconds": time.monotonic() - sent}
            )
            wait_until(lambda: not _processes_of(run_dir), seconds=2)
            after = _stored_status(run_dir)
            # Before Python has loaded our handlers, the signal itself ends the process.
            if code != 128 + number and (code, after) != (-number, before):
                _fail(f"{number.name} gave the exit status {code}:\n{training.output()}")
            if after != before or not early:
                _check_stopped(run_dir, number.name)
    _finish(run_dir, algorithm)
    return records


def _stored_status(run_dir: Path) -> dict | None:
    return status(run_dir) if (run_dir / "status.json").exists() else None


def _processes_of(run_dir: Path) -> list[psutil.Process]:
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get("FAULTS_RUN") == str(run_dir):
                found.append(process)
    return found


def _check_stopped(run_dir: Path, reason: str) -> None:
    checkpoint, stored = RunFolder(run_dir).latest(_fail), status(run_dir)
    saved, played = (
        checkpoint.info.step if checkpoint else 0,
        max(episode_steps(run_dir), default=0),
    )
    if (stored["state"], stored["reason"], stored["steps"], played) != (
        "stopped",
        reason,
        saved,
        saved,
    ):
        _fail(f"After {reason} at step {played}, with a checkpoint at {saved}: {stored}")


def _kill_runner(training: Training, chance: random.Random) -> dict:
    before = training.output().count("Replacing it")
    workers = training.wait_for(training.workers)
    workers[int(chance.random() * len(workers))].kill()
    training.wait_for(lambda: training.output().count("Replacing it") > before)
    return {"victim": "runner"}


def _kill_trainer(training: Training) -> dict:
    workers = training.servers() + training.workers()
    training.process.kill()
    killed = time.monotonic()
    wait_until(lambda: not any(map(alive, workers)), seconds=10)
    exit_seconds = time.monotonic() - killed
    status(training.run_dir)
    if "replay memory" in training.output():
        _fail(training.output())
    checkpoint = RunFolder(training.run_dir).latest(_fail)
    lost = max(episode_steps(training.run_dir), default=0) - (
        checkpoint.info.step if checkpoint else 0
    )
    if lost > CHECKPOINT_INTERVAL:
        _fail(f"{lost} steps were lost")
    return {"victim": "trainer", "lost": lost, "exit_seconds": exit_seconds}


def _finish(run_dir: Path, algorithm: str) -> None:
    """The run can be finished, and its history has every update once."""
    end = max(episode_steps(run_dir), default=0) + 1024
    first_start = [] if (run_dir / "config.flags").exists() else flags_for(algorithm)
    done = run("train", *first_start, f"--run_dir={run_dir}", f"--num_timesteps={end}")
    if done.returncode or status(run_dir)["state"] != "finished" or "replay memory" in done.stderr:
        _fail(done.stderr)
    steps = episode_steps(run_dir)
    if steps != sorted(steps) or sorted(set(steps)) != list(range(64, steps[-1] + 1, 64)):
        _fail("episodes.csv repeats or skips steps")


def _fail(message: str) -> None:
    raise AssertionError(message)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=25, help="for each algorithm")
    parser.add_argument("--interruptions", type=int, default=25, help="for each algorithm")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--algorithms", nargs="+", choices=CASES, default=list(CASES))
    options = parser.parse_args()
    if options.kills:
        _report_kills(options)
    if options.interruptions:
        _report_interruptions(options)


def _report_interruptions(options: argparse.Namespace) -> None:
    records = []
    for algorithm in options.algorithms:
        with tempfile.TemporaryDirectory() as folder:
            chance = random.Random(f"{options.seed} {algorithm} signals")
            records += interrupt(Path(folder, "run"), algorithm, options.interruptions, chance)
    print("| Event | Times | During start-up | Slowest exit, s |\n|---|---|---|---|")
    for event in sorted({record["event"] for record in records}):
        own = [record for record in records if record["event"] == event]
        early, slowest = sum(r["early"] for r in own), max(r["exit_seconds"] for r in own)
        print(f"| {event} | {len(own)} | {early} | {f'{slowest:.1f}' if slowest else ''} |")


def _report_kills(options: argparse.Namespace) -> None:
    print(
        "| Algorithm | Trainer kills | Runner kills | Most steps lost | Slowest exit of runners |"
    )
    print("|---|---|---|---|---|")
    for algorithm in options.algorithms:
        with tempfile.TemporaryDirectory() as folder:
            chance = random.Random(f"{options.seed} {algorithm}")
            records = torment(Path(folder, "run"), algorithm, options.kills, chance)
        count = collections.Counter(record["victim"] for record in records)
        lost, slowest = (
            max(record.get(key, 0) for record in records) for key in ("lost", "exit_seconds")
        )
        print(
            f"| {algorithm} | {count['trainer']} | {count['runner']} | {lost} | {slowest:.1f} s |",
            flush=True,
        )


if __name__ == "__main__":
    main()
