"""The unit of time for a warm start and for the multipliers of limits: a usual run."""

import time

from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.training.course import PATIENT_STEPS, USUAL_SECONDS


class Pace:
    """Measures time in usual runs, so that a phase of 0.1 lasts a tenth of such a run.

    If the user gives fewer steps or seconds than a usual run has, those count as the whole.
    """

    def __init__(self, config: ResolvedConfig, usual_steps: int) -> None:
        self._steps = min(usual_steps, PATIENT_STEPS, config.num_timesteps or usual_steps)
        # Only a run with no given steps follows the clock, and a synchronous run never does.
        self._follows_clock = not (config.num_timesteps or config.synchronous)
        self._seconds = min(USUAL_SECONDS, config.max_seconds or USUAL_SECONDS)
        self._last_call: float | None = None

    def time_of(self, steps: int) -> float:
        """Takes the steps since the last call. Returns how much of a usual run that was."""
        now = time.monotonic()
        seconds, self._last_call = now - (self._last_call or now), now
        return max(steps / self._steps, self._follows_clock * seconds / self._seconds)
