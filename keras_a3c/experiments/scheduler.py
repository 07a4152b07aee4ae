"""Runs a study's jobs a few at a time, and stops the study when its runs keep crashing."""

import multiprocessing.connection
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from keras_a3c.console import path_argument
from keras_a3c.errors import TrainingError
from keras_a3c.experiments.progress import ProgressReport
from keras_a3c.experiments.trial import LOG_FILE, Outcome, TrialProcess

MAX_CRASHES_IN_A_ROW = 3


class Job(NamedTuple):
    """A training run that the study wants, with the callbacks that hear how it goes."""

    overrides: Mapping[str, Any]  # the settings in which it differs from the baseline
    run_dir: Path
    on_end: Callable[[Outcome], None]
    should_stop: Callable[[ProgressReport], bool] = lambda _: False


def run_all(jobs: Iterator[Job], launch: Callable[[Job], TrialProcess], max_parallel: int) -> None:
    """Runs every job, and leaves no process behind, however it ends.

    A job is taken from `jobs` only when it can start, so its settings can depend on all the
    results so far.

    Raises:
        TrainingError: if `MAX_CRASHES_IN_A_ROW` runs crash in a row.
    """
    running: dict[Any, tuple[Job, TrialProcess]] = {}
    crashes_in_a_row = 0
    try:
        while True:
            while len(running) < max_parallel and (job := next(jobs, None)):
                process = launch(job)
                running[process.connection] = (job, process)
            if not running:
                return
            for connection in multiprocessing.connection.wait(running):
                job, process = running[connection]
                if isinstance(message := process.receive(), ProgressReport):
                    process.answer(stop=job.should_stop(message))
                    continue
                job.on_end(message)
                running.pop(connection)[1].join()
                crashes_in_a_row = crashes_in_a_row + 1 if message.state == "failed" else 0
                if crashes_in_a_row == MAX_CRASHES_IN_A_ROW:
                    raise TrainingError(
                        f"{crashes_in_a_row} runs in a row crashed: {message.cause.rstrip('.')}. "
                        f"See {path_argument(job.run_dir / LOG_FILE)}. Once the fault is fixed, "
                        "the same command resumes the study and repeats those runs."
                    )
    finally:
        for _, process in running.values():
            process.terminate()
        for _, process in running.values():
            process.join()
