"""One run of a study, in its own process, so that a crash or a memory leak stays there."""

import contextlib
import multiprocessing
import os
import shutil
import signal
import sys
import threading
import traceback
from collections.abc import Mapping
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from keras_a3c.console import outlive_readers, say
from keras_a3c.errors import ConfigError, DivergedError
from keras_a3c.experiments.progress import ProgressReport, ProgressReporter
from keras_a3c.model.backend import claim_process
from keras_a3c.runtime.interface import SECONDS_TO_CLOSE
from keras_a3c.runtime.local.forking import best_launcher
from keras_a3c.settings.config import Config
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.planning.plan import make_plan
from keras_a3c.training.run import run_training
from keras_a3c.user_code import one_line, search_path

LOG_FILE = "output.log"


class Outcome(NamedTuple):
    """How a run ended."""

    state: str  # complete, pruned, diverged, refused, or failed for a crash
    score: float | None = None  # the test score. Only a complete or a pruned run has one
    steps: int = 0
    seconds: float = 0.0
    cause: str = ""  # the error's message, if there was an error


class TrialRequest(NamedTuple):
    """What a trial's process is asked to run."""

    baseline: dict[str, Any]  # the flags that the study's runs share, with `num_timesteps`
    overrides: Mapping[str, Any]
    run_dir: Path
    trust: bool  # applies to the run that `--load` names


class TrialProcess:
    """Starts a run, and is the study's handle on it.

    Whatever an earlier attempt left in the run folder is deleted.

    Attributes:
        connection: becomes readable when `receive` has something to return.
    """

    def __init__(self, request: TrialRequest) -> None:
        self._run_dir = request.run_dir
        shutil.rmtree(request.run_dir, ignore_errors=True)
        request.run_dir.mkdir(parents=True, exist_ok=True)
        start_method = "forkserver" if sys.platform == "linux" else "spawn"
        context: Any = multiprocessing.get_context(start_method)
        context.set_forkserver_preload([f"{__package__}.preload", __name__])
        self.connection, child_end = context.Pipe()
        environment = dict(os.environ)
        self._process = context.Process(target=_main, args=(request, environment, child_end))
        # The helper processes of `multiprocessing` have to find the same modules as this process.
        # By default they look in the working directory first, where a `queue.py` hides Python's.
        os.environ.update(PYTHONSAFEPATH="1", PYTHONPATH=search_path())
        try:
            self._process.start()
        finally:
            _restore_search_path(environment)
            child_end.close()

    def receive(self) -> ProgressReport | Outcome:
        """Returns the run's next message. After a report, the run waits for `answer`."""
        try:
            message: ProgressReport | Outcome = self.connection.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            cause = f"its process ended with status {self._process.exitcode}"
            return _read_outcome(self._run_dir, "failed", cause)
        return message

    def answer(self, *, stop: bool) -> None:
        """Tells the run whether it is pruned."""
        with contextlib.suppress(ConnectionError):  # the next `receive` reports a dead process
            self.connection.send(stop)

    def terminate(self) -> None:
        """Asks the run to stop, without waiting for it."""
        self.connection.close()
        self._process.terminate()

    def join(self) -> None:
        """Waits for the process to exit, and kills it if that takes too long."""
        self._process.join(2 * SECONDS_TO_CLOSE)
        self._process.kill()
        self.connection.close()


def failure_state(error: Exception, request: TrialRequest) -> str:
    """Returns the `Outcome.state` of a run that raised `error`."""
    if isinstance(error, DivergedError):
        return "diverged"
    # A simulator or a cluster that is down raises `ConfigError` too. The run's own settings are at
    # fault only if the baseline passes the checks that they fail.
    if isinstance(error, ConfigError) and _passes_checks(request, {}):
        return "failed" if _passes_checks(request, request.overrides) else "refused"
    return "failed"


def _passes_checks(request: TrialRequest, overrides: Mapping[str, Any]) -> bool:
    try:
        make_plan(
            Config(**{**request.baseline, **overrides}), None, None, None, trust=request.trust
        )
    except Exception:
        return False
    return True


def _read_outcome(run_dir: Path, state: str, cause: str = "") -> Outcome:
    status = RunFolder(run_dir).read_status()
    score = status.get("best_score") if state in ("complete", "pruned") else None
    if score is not None and status.get("score_breaks_limit"):  # it would beat those that keep it
        state, score = ("diverged" if state == "complete" else state), None
        cause = "its policy breaks a limit."
    return Outcome(state, score, status.get("steps", 0), status.get("seconds", 0.0), cause)


def _restore_search_path(environment: Mapping[str, str]) -> None:
    """Gives the two variables that `TrialProcess` changes their values from `environment`."""
    for name in ("PYTHONSAFEPATH", "PYTHONPATH"):
        os.environ.pop(name, None)
        if name in environment:
            os.environ[name] = environment[name]


def _main(request: TrialRequest, environment: dict[str, str], study: Connection) -> None:
    """The main function of a trial's process. It sends progress reports, and then the outcome."""
    os.setpgid(0, 0)  # so that Ctrl-C reaches only the study, which then stops its runs
    _restore_search_path(environment)
    baseline, overrides, run_dir, trust = request
    with (run_dir / LOG_FILE).open("ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    outlive_readers()  # this also keeps tqdm from making a semaphore that nothing would release
    claim_process()

    def should_stop(report: ProgressReport) -> bool:
        study.send(report)
        return bool(study.recv())

    # Workers can be forked only from a process that has one thread and has not yet run TensorFlow,
    # so the launcher is made first.
    with contextlib.closing(best_launcher(fork_this_process="keras" in sys.modules)) as launcher:
        threading.Thread(target=_die_with_study, daemon=True).start()
        try:
            config = Config(**{**baseline, **overrides}, run_dir=str(run_dir))
            reporter = ProgressReporter(config, RunFolder(run_dir).episodes_file, should_stop)
            run = run_training(config, [reporter], None, launcher, trust=trust)
            outcome = _read_outcome(run_dir, "pruned" if run.reason == "callback" else "complete")
        except Exception as error:
            say(traceback.format_exc())
            cause = one_line(error).partition(": ")[2]
            outcome = _read_outcome(run_dir, failure_state(error, request), cause)
    study.send(outcome)
    os._exit(0)  # skips TensorFlow's slow teardown


def _die_with_study() -> None:
    """Kills this process once the study's is gone. The workers then close their environments."""
    study = multiprocessing.parent_process()
    assert study is not None
    study.join()
    os.kill(os.getpid(), signal.SIGKILL)
