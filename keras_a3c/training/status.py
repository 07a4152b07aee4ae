"""How far a run has come, and its `status.json`."""

import time

from keras_a3c.evaluation.best import BestPolicy
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.plan import Plan


class RunStatus:
    """Steps and seconds count the whole run, however often it was resumed.

    Attributes:
        step: agent steps that have been learned from.
    """

    def __init__(self, plan: Plan, folder: RunFolder, started: float) -> None:
        """`started` is when `train` was called, by `time.monotonic`."""
        self.folder = folder
        self.step = plan.first_step
        self.best = BestPolicy(folder, plan.config)
        self._origin = started - (plan.resumed.seconds if plan.resumed else 0.0)

    def seconds(self) -> float:
        return time.monotonic() - self._origin

    def write(self, state: str = "running", reason: str | None = None) -> None:
        self.folder.write_status(state, reason, self.step, self.seconds(), self.best.score)
