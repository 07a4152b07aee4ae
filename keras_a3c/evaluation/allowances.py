"""How much of a run's time evaluation may take. A synchronous run counts steps, not seconds."""

import time

from keras_a3c.evaluation.schedule import fixed_interval
from keras_a3c.settings.resolved import ResolvedConfig

# Shares of the training so far. A run waits for at most one evaluation that was under way, two
# final comparisons and the test, which get under a tenth together. The fewest episodes that each
# has to play come on top, where they cost more than that.
_SHARE_DURING_TRAINING, _SHARE_OF_A_FINAL_COMPARISON, _SHARE_OF_THE_TEST = 0.01, 0.015, 0.035
_SHARE_OF_AN_INTERVAL = 0.1  # where evaluations come at fixed steps, which may be close together
# A short run's test gets this much all the same, and its comparisons get their shares of it.
_SECONDS_OF_A_SHORT_TEST, _STEPS_OF_A_SHORT_TEST = 1.0, 2000


class Allowances:
    """Only the training since the run last resumed counts, so that a short resume stays short.

    But a run that resumes only to finish its test gets what its whole training has earned.
    """

    def __init__(self, config: ResolvedConfig, first_step: int, first_second: float) -> None:
        self._in_steps, self._has_interval = config.synchronous, fixed_interval(config) is not None
        self._start = self._last_evaluation = self._now(first_step)
        if first_step >= config.num_timesteps:
            self._start -= first_step if self._in_steps else first_second

    def during_training(self, step: int) -> float:
        """Call it once for each evaluation, as that begins."""
        allowance, now = self._share(_SHARE_DURING_TRAINING, step), self._now(step)
        since_the_last, self._last_evaluation = now - self._last_evaluation, now
        if self._has_interval:
            return min(allowance, _SHARE_OF_AN_INTERVAL * since_the_last)
        return allowance

    def final_comparison(self, step: int) -> float:
        return self._share(_SHARE_OF_A_FINAL_COMPARISON, step)

    def test(self, step: int) -> float:
        return self._share(_SHARE_OF_THE_TEST, step)

    def _share(self, share: float, step: int) -> float:
        trained = self._now(step) - self._start
        short = min(trained, _STEPS_OF_A_SHORT_TEST) if self._in_steps else _SECONDS_OF_A_SHORT_TEST
        return share * max(trained, short / _SHARE_OF_THE_TEST)

    def _now(self, step: int) -> float:
        return step if self._in_steps else time.monotonic()
