"""One run of a study, in a process of its own, so that its crash or its memory stays there."""

import contextlib
import multiprocessing
import os
import shutil
import signal
import sys
import threading
import traceback
from collections.abc import Iterator, Mapping
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from keras_a3c.console import outlive_readers, say
from keras_a3c.errors import ConfigError, DivergedError
from keras_a3c.experiments.checkups import Checkup, Checkups
from keras_a3c.model.backend import claim_process
from keras_a3c.runtime.forking import best_launcher
from keras_a3c.runtime.interface import SECONDS_TO_CLOSE
from keras_a3c.settings.config import Config
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.run import run_training
from keras_a3c.user_code import one_line, search_path

LOG = "output.log"


class Outcome(NamedTuple):
    state: str  # complete, pruned, diverged, refused or failed
    score: float | None = None  # its best policy's, over test episodes
    steps: int = 0
    seconds: float = 0.0
    cause: str = ""


class RunningTrial:
    """The study's end of a run. `connection` is readable when there is news."""

    def __init__(self, settings: Mapping[str, Any], run_dir: Path, trust: bool) -> None:
        """`settings` name `num_timesteps`. What an earlier try left in `run_dir` is deleted."""
        self.run_dir = run_dir
        shutil.rmtree(run_dir, ignore_errors=True)
        run_dir.mkdir(parents=True, exist_ok=True)
        context: Any = multiprocessing.get_context(
            "forkserver" if sys.platform == "linux" else "spawn"
        )
        context.set_forkserver_preload([f"{__package__}.preload", __name__])
        self.connection, theirs = context.Pipe()
        arguments = (dict(settings), run_dir, trust, dict(os.environ), theirs)
        self._process = context.Process(target=_main, args=arguments)
        with theirs, _with_our_search_path():
            self._process.start()

    def receive(self) -> Checkup | Outcome:
        try:
            news: Checkup | Outcome = self.connection.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            cause = f"its process ended with status {self._process.exitcode}"
            return stored_outcome(self.run_dir, "failed", cause)
        return news

    def answer(self, *, stop: bool) -> None:
        with contextlib.suppress(ConnectionError):  # `receive` tells of its death
            self.connection.send(stop)

    def ask_to_end(self) -> None:
        self.connection.close()
        self._process.terminate()

    def end(self) -> None:
        self._process.join(2 * SECONDS_TO_CLOSE)
        self._process.kill()
        self.connection.close()


def stored_outcome(run_dir: Path, state: str, cause: str = "") -> Outcome:
    status = RunFolder(run_dir).read_status()
    score = status.get("best_score") if state in ("complete", "pruned") else None
    return Outcome(state, score, status.get("steps", 0), status.get("seconds", 0.0), cause)


@contextlib.contextmanager
def _with_our_search_path() -> Iterator[None]:
    """Has the helper processes of `multiprocessing` find the same modules as this process.

    They would look in the working directory first, where a `queue.py` would hide Python's own.
    """
    before = dict(os.environ)
    os.environ.update(PYTHONSAFEPATH="1", PYTHONPATH=search_path())
    try:
        yield
    finally:
        _set_environment(before)


def _set_environment(variables: Mapping[str, str]) -> None:
    """Puts back the two variables that `_with_our_search_path` changes."""
    for name in ("PYTHONSAFEPATH", "PYTHONPATH"):
        os.environ.pop(name, None)
        if name in variables:
            os.environ[name] = variables[name]


def _main(
    settings: dict[str, Any],
    run_dir: Path,
    trust: bool,
    variables: dict[str, str],
    study: Connection,
) -> None:
    os.setpgid(0, 0)  # Ctrl-C is the study's to handle
    _set_environment(variables)
    with (run_dir / LOG).open("ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    outlive_readers()  # which also keeps tqdm from making a semaphore that nothing would release
    claim_process()

    def ask(checkup: Checkup) -> bool:
        study.send(checkup)
        return bool(study.recv())

    # First, while this process has one thread and has run nothing, so that workers can be forks.
    with contextlib.closing(best_launcher(from_here="keras" in sys.modules)) as launcher:
        threading.Thread(target=_follow_study, daemon=True).start()
        try:
            config = Config(**settings, run_dir=str(run_dir))
            checkups = Checkups(config, RunFolder(run_dir).episodes_file, ask)
            run = run_training(config, [checkups], None, launcher, trust=trust)
            outcome = stored_outcome(run_dir, "pruned" if run.reason == "callback" else "complete")
        except Exception as error:
            say(traceback.format_exc())
            kinds = {DivergedError: "diverged", ConfigError: "refused"}
            state = next((kinds[kind] for kind in kinds if isinstance(error, kind)), "failed")
            outcome = stored_outcome(run_dir, state, one_line(error).partition(": ")[2])
    study.send(outcome)
    os._exit(0)  # without TensorFlow's slow teardown


def _follow_study() -> None:
    """Dies with the study. Workers then close their environments, as when any trainer dies."""
    study = multiprocessing.parent_process()
    assert study is not None
    study.join()
    os.kill(os.getpid(), signal.SIGKILL)
