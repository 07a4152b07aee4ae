"""How far along a run is. Schedules, phases and multipliers all read this, and no other clock."""

import math
import time

from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.training.stopping import EarlyStopping

# With no given length, a schedule has fallen by a factor of sqrt(2) after this share of the budget.
_SCHEDULE_SCALE = 0.2
_MAX_HORIZON = 500_000
# The comparisons and the test that end a run take about `_ENDING_SHARE` of its time, and play at
# least `_ENDING_EPISODES`, whatever those cost. At most `_MAX_RESERVED_SHARE` is kept for them.
_ENDING_SHARE, _ENDING_EPISODES, _MAX_RESERVED_SHARE = 0.1, 10, 0.5


class Progress:
    """Counts steps. It also follows the clock if `max_seconds` is the run's only limit.

    Attributes:
        step: how many agent steps the trainer has taken in, counting those before a resume.
        horizon: the steps in which a phase, such as a warm-up, has its place.
    """

    def __init__(
        self, config: ResolvedConfig, default_budget: int, stopping: EarlyStopping, step: int = 0
    ) -> None:
        self.step, self._length = step, config.num_timesteps
        self._default_budget, self._stopping = default_budget, stopping
        self.horizon = min(default_budget, _MAX_HORIZON, self._length or default_budget)
        self._started, self._seconds, self._reserved = 0.0, math.inf, _ENDING_SHARE
        self._time_used = 0.0

    def start_clock(self, deadline: float) -> None:
        """Takes the end of `max_seconds`, by `time.monotonic`."""
        self._started = time.monotonic()
        if self._length is None:
            self._seconds = max(deadline - self._started, 1e-9)

    def take_elapsed(self, steps: int) -> float:
        """Takes the steps since the last call, and returns what share of the horizon they took."""
        before, self._time_used = self._time_used, self._share_of_time()
        return max(steps / self.horizon, self._time_used - before)

    def reserve_time(self, episode_seconds: float) -> None:
        """Keeps enough of a time limit for the test, given how long an episode takes."""
        for_episodes = _ENDING_EPISODES * episode_seconds / self._seconds
        self._reserved = min(_ENDING_SHARE + for_episodes, _MAX_RESERVED_SHARE)

    def remaining(self) -> float:
        """Returns the number that schedules follow, which falls from 1 to 0.

        With no given length it falls as one over the square root of the steps, which needs no end,
        until early stopping anneals it.
        """
        if self._length:
            return max(0.0, 1 - self.step / self._length)
        decay = 1 / math.sqrt(1 + self.step / (_SCHEDULE_SCALE * self._default_budget))
        return min(decay * self._stopping.annealing(self.step), self._time_remaining())

    def reason_to_end(self) -> str | None:
        """Returns why training is over, or None if it is not."""
        if self._length:
            return "num_timesteps" if self.step >= self._length else None
        if not self._stopping.annealing(self.step):
            return self._stopping.reason
        return None if self._time_remaining() else "max_seconds"

    def _share_of_time(self) -> float:
        return (time.monotonic() - self._started) / self._seconds

    def _time_remaining(self) -> float:
        return max(0.0, 1 - self._share_of_time() / (1 - self._reserved))
