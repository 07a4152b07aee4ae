"""Runs `keras-a3c` as a real process, and watches it from outside."""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

from keras_a3c.storage.tables import read_rows

ROOT = Path(__file__).parent.parent
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT)}
ENVIRONMENT.pop("TF_CPP_MIN_LOG_LEVEL", None)
COMMAND = [sys.executable, "-m", "keras_a3c"]
# The cheapest run that still has a runner and a trainer.
TINY = [
    "--num_runners=1",
    "--envs_per_runner=2",
    "--lstm_units=0",
    "--eval_episodes=0",
    "--algorithm=a2c",
]


def run(*arguments, prefix=(), cwd=None):
    command = [*prefix, *COMMAND, *map(str, arguments)]
    return subprocess.run(
        command, env=ENVIRONMENT, cwd=cwd, capture_output=True, text=True, timeout=300
    )


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds} s for {condition}")
        time.sleep(0.05)
    return result


def alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def status(run_dir):
    return json.loads(Path(run_dir, "status.json").read_text())


def episode_steps(run_dir):
    file = Path(run_dir, "episodes.csv")
    return [int(step) for [step] in read_rows(file, ["step"])] if file.exists() else []


class Training:
    """A `train` in the background. Leaving the block kills it if it still runs."""

    def __init__(self, run_dir, *arguments, prefix=(), piped=False):
        """With `piped`, its output goes through a pipe, until `close_pipe`."""
        self.run_dir = Path(run_dir)
        self._log = Path(f"{run_dir}.log")
        self._started = time.time()
        with self._log.open("w") as log:
            self._reader = piped and subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=log)
            output = self._reader.stdin if piped else log
            command = [*prefix, *COMMAND, "train", f"--run_dir={run_dir}", *arguments]
            # The command has to limit NumPy's threads for itself, as it does for a user.
            variables = {k: v for k, v in ENVIRONMENT.items() if k != "OPENBLAS_NUM_THREADS"}
            self.process = subprocess.Popen(
                command, env=variables, stdout=output, stderr=output, process_group=0
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.close_pipe()

    def close_pipe(self):
        if self._reader:
            self._reader.kill()
            self._reader.communicate()
            self._reader = None

    def output(self):
        return self._log.read_text()

    def workers(self):
        """The live workers, oldest first: the runners in order, then the evaluator."""
        workers = []
        with contextlib.suppress(psutil.NoSuchProcess):
            workers = [worker for server in self.servers() for worker in server.children()]
        return sorted(filter(alive, workers), key=lambda child: (child.create_time(), child.pid))

    def servers(self):
        return list(filter(alive, psutil.Process(self.process.pid).children()))

    def wait_for(self, condition):
        def met():
            assert self.process.poll() is None, self.output()
            return condition()

        return wait_until(met)

    def wait_for_progress(self, steps=1000):
        """Waits until this invocation has learned from `steps` more steps."""
        self.wait_for(
            lambda: any(
                f.stat().st_mtime > self._started for f in self.run_dir.glob("tensorboard/*")
            )
        )
        goal = self.step() + steps
        self.wait_for(lambda: self.step() >= goal)

    def step(self):
        with (self.run_dir / "episodes.csv").open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 300))
            last = file.read().split(b"\n")[-2].split(b",")[0]
        return int(last) if last.isdigit() else 0
