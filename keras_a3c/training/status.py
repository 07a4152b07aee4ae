"""Tracks a run's progress, and writes it to `status.json`."""

import time

from keras_a3c.algorithms.multipliers import Multipliers
from keras_a3c.settings.limits import limits_of
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.course import Course
from keras_a3c.training.phases import Phases
from keras_a3c.training.planning.plan import Plan
from keras_a3c.training.selection.best import BestPolicy
from keras_a3c.training.selection.league import League


class RunStatus:
    """A run's folder, progress and best policy. Steps and seconds include those before a resume.

    Attributes:
        step: how many agent steps the trainer has taken in from the runners.
        league: in a game that is evaluated, the earlier policies and the latest ratings.
    """

    def __init__(self, plan: Plan, folder: RunFolder, started: float) -> None:
        """Starts at the plan's first step. `started` is `time.monotonic()` as `train` began."""
        self.folder = folder
        self.step = plan.first_step
        self.best = BestPolicy(
            folder, plan.config.with_absolute_paths(), env_has_changed=plan.env_has_changed
        )
        self.course, self.phases = Course.of(plan), Phases.of(plan.config, plan.resumed)
        stored = plan.resumed.multipliers if plan.resumed else None
        self.multipliers = Multipliers(limits_of(plan.config), stored)
        self.course.limits_bind = self.multipliers.have_bound
        # A resume that does not evaluate keeps the league for a later one that does.
        stored_league = plan.resumed.league if plan.resumed else None
        has_league = plan.guides.opponent or stored_league
        self.league = League(plan.kind.agents, stored_league) if has_league else None
        self.course.league = self.league if plan.guides.opponent else None
        self._start_time = started - (plan.resumed.seconds if plan.resumed else 0.0)

    def seconds(self) -> float:
        return time.monotonic() - self._start_time

    def write(self, state: str = "running", reason: str | None = None) -> None:
        self.folder.write_status(state, reason, self.step, self.seconds(), self.best.score)
