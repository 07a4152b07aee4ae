"""Records why a run failed, and saves its weights elsewhere if its folder is gone."""

from __future__ import annotations

import contextlib
import errno
from pathlib import Path
from typing import TYPE_CHECKING

from keras_a3c.errors import ConfigError, TrainingError
from keras_a3c.storage.atomic import lack_of_space
from keras_a3c.storage.run_folder import FolderLostError, new_folder
from keras_a3c.training.planning.plan import Plan
from keras_a3c.training.status import RunStatus

if TYPE_CHECKING:
    from keras_a3c.algorithms.learner import Learner


def record_failure(
    error: BaseException, plan: Plan, status: RunStatus, learner: Learner | None
) -> BaseException:
    """Marks the run as failed in `status.json`, if possible, and returns the error to raise.

    An `OSError` or a lost run folder becomes a `TrainingError`. Other errors are returned as is.
    """
    try:
        failure = _as_training_error(error, status.folder.path)
    except FolderLostError as lost:  # raised by `folder.path`
        return _rescue(lost, plan, status, learner)
    with contextlib.suppress(OSError):
        status.write("failed", str(failure) or repr(failure))
    return failure


def _rescue(
    lost: FolderLostError, plan: Plan, status: RunStatus, learner: Learner | None
) -> TrainingError:
    """Saves the latest weights in a new folder, next to where the lost run folder was."""
    if learner is None or not learner.updates:
        return TrainingError(str(lost))
    from keras_a3c.training.checkpointing import Checkpointer

    try:
        status.folder = new_folder(f"{lost.path}-rescued")
        failure = TrainingError(
            f"{lost} Its latest weights are in {status.folder.path}, from which it can be resumed."
        )
        with status.folder.claimed():
            status.folder.begin(plan.stored_config, status.step, plan.unsigned_paths)
            Checkpointer(plan, learner, status).save()
            status.best.score = None  # the best policy was lost with the folder
            status.write("failed", str(failure))
    except (OSError, ConfigError) as error:
        return TrainingError(f"{lost} Its weights could not be saved elsewhere: {error}")
    return failure


def _as_training_error(error: BaseException, run_dir: Path) -> BaseException:
    if not isinstance(error, OSError):
        return error
    if lack_of_space(error) in (errno.ENOSPC, errno.EDQUOT):
        return TrainingError(
            f"The disk is full (no space left on device). The earlier checkpoints in {run_dir} "
            "are whole."
        )
    return TrainingError(f"{type(error).__name__}: {error}")
