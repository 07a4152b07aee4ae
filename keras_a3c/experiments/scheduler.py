"""Keeps a few of a study's runs going at once."""

import multiprocessing.connection
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from keras_a3c.experiments.checkups import Checkup
from keras_a3c.experiments.trial import Outcome, RunningTrial


class Job(NamedTuple):
    settings: Mapping[str, Any]
    run_dir: Path
    on_end: Callable[[Outcome], None]
    should_stop: Callable[[Checkup], bool] = lambda _: False
    trust: bool = False  # for the run that its `load` names


def run_all(jobs: Iterator[Job], at_once: int) -> None:
    """Asks for each job only when there is room for it. However it ends, no run is left."""
    running: dict[Any, tuple[Job, RunningTrial]] = {}
    try:
        while True:
            while len(running) < at_once and (job := next(jobs, None)):
                trial = RunningTrial(job.settings, job.run_dir, job.trust)
                running[trial.connection] = (job, trial)
            if not running:
                return
            for connection in multiprocessing.connection.wait(running):
                job, trial = running[connection]
                if isinstance(news := trial.receive(), Checkup):
                    trial.answer(stop=job.should_stop(news))
                else:
                    job.on_end(news)
                    running.pop(connection)[1].end()
    finally:
        for _, trial in running.values():
            trial.ask_to_end()
        for _, trial in running.values():
            trial.end()
