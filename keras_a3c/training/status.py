"""Tracks a run's progress, and writes it to `status.json`."""

import time
from typing import Any

from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.planning.plan import Plan
from keras_a3c.training.progress import Progress
from keras_a3c.training.selection.best import BestPolicy
from keras_a3c.training.stopping import EarlyStopping


class RunStatus:
    """A run's folder, progress and best policy. Steps and seconds include any before a resume."""

    def __init__(self, plan: Plan, folder: RunFolder, started: float) -> None:
        """Starts at the plan's first step. `started` is `time.monotonic()` as `train` began."""
        self.folder, self._extensions = folder, plan.extensions
        self.stopping = EarlyStopping(**(plan.resumed and plan.resumed.stopping) or {})
        if plan.config.num_timesteps:  # a run that goes on with a given length no longer anneals
            self.stopping.reason = None
        self.progress = Progress(plan.config, plan.default_budget, self.stopping, plan.first_step)
        self.best = BestPolicy(
            folder, plan.config.with_absolute_paths(), env_has_changed=plan.env_has_changed
        )
        self._start_time = started - (plan.resumed.seconds if plan.resumed else 0.0)

    @property
    def step(self) -> int:
        return self.progress.step

    def seconds(self) -> float:
        return time.monotonic() - self._start_time

    def further_entries(self) -> dict[str, Any]:
        return {key: x for each in self._extensions for key, x in each.status().items()}

    def write(self, state: str = "running", reason: str | None = None) -> None:
        progress = self.step, self.seconds(), self.best.score
        self.folder.write_status(state, reason, *progress, self.further_entries())
