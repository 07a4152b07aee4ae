"""Spends a `--max_seconds` that is the run's only limit, with time left over for its ending."""

import time

# The comparisons and the test that end a run take up to `_ENDING_SHARE` of its time, and play at
# least `_ENDING_EPISODES`, whatever those cost. At most `_MAX_RESERVED_SHARE` is kept for them.
_ENDING_SHARE, _ENDING_EPISODES, _MAX_RESERVED_SHARE = 0.05, 10, 0.5


class TimeBudget:
    """Counts down the time for training.

    Args:
        deadline: when the whole run should be over, by `time.monotonic`.
        step_seconds: what one step of the environment costs.
    """

    def __init__(self, deadline: float, step_seconds: float) -> None:
        self._started, self._step_seconds = time.monotonic(), step_seconds
        self._seconds = max(deadline - self._started, 1e-9)

    def remaining(self, episode_length: float | None) -> float:
        """Returns the share of the time for training that is left."""
        episodes = _ENDING_EPISODES * (episode_length or 0) * self._step_seconds
        reserved = min(_ENDING_SHARE + episodes / self._seconds, _MAX_RESERVED_SHARE)
        used = (time.monotonic() - self._started) / self._seconds
        return max(0.0, 1 - used / (1 - reserved))
