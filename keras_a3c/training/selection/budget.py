"""How much time each evaluation may take, as a share of the time spent training.

An allowance is in seconds. In a synchronous run it is in environment steps, because anything that
depends on the clock would make the run unrepeatable.
"""

import time
from collections.abc import Callable

from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.training.selection.schedule import fixed_interval

# Shares of the training so far. After training, a run waits for at most one unfinished evaluation,
# two final comparisons and the test, which together get under a tenth. Each of them still plays its
# minimum number of episodes, even if those cost more than its share.
_EVALUATION_SHARE, _FINAL_COMPARISON_SHARE, _TEST_SHARE = 0.01, 0.015, 0.035
# Evaluations at fixed steps may be close together, so each is also limited to this share of the
# time since the previous one.
_INTERVAL_SHARE = 0.1
# A short run's allowances are scaled up until its test gets this much, though in steps never more
# than the run has trained.
_MIN_TEST_SECONDS, _MIN_TEST_STEPS = 0.5, 2000
# Once a limit binds, evaluations and final comparisons get this many times their share. The best
# policy is just inside its limits, and telling that apart from just outside takes many episodes.
_FACTOR_WITH_LIMITS = 5
_FACTOR_IN_GAMES = 4  # where an evaluation also has two matches


class Allowances:
    """Gives the allowance of each kind of evaluation, at a given step of the run.

    Only the training since the run last resumed counts, so that a short resume stays short. The
    exception is a run that resumes only to finish its test, for which all of its training counts.
    """

    def __init__(
        self,
        config: ResolvedConfig,
        first_step: int,
        first_second: float,
        limits_bind: Callable[[], bool],
        *,
        only_to_finish: bool,
    ) -> None:
        self._in_steps, self._has_interval = config.synchronous, fixed_interval(config) is not None
        self._start = self._last_evaluation = self._now(first_step)
        self._limits_bind, self._is_game = limits_bind, bool(config.opponent)
        if only_to_finish:
            self._start -= first_step if self._in_steps else first_second

    def during_training(self, step: int) -> float:
        """Returns the allowance of an evaluation that begins now. Call it once for each."""
        allowance, now = self._allowance(self._factor * _EVALUATION_SHARE, step), self._now(step)
        interval, self._last_evaluation = now - self._last_evaluation, now
        if self._has_interval:
            return min(allowance, _INTERVAL_SHARE * interval)
        return allowance

    def final_comparison(self, step: int) -> float:
        return self._allowance(self._factor * _FINAL_COMPARISON_SHARE, step)

    def test(self, step: int) -> float:
        return self._allowance(_TEST_SHARE, step)

    @property
    def _factor(self) -> int:
        if self._is_game:
            return _FACTOR_IN_GAMES
        return _FACTOR_WITH_LIMITS if self._limits_bind() else 1

    def _allowance(self, share: float, step: int) -> float:
        trained = self._now(step) - self._start
        min_test = min(trained, _MIN_TEST_STEPS) if self._in_steps else _MIN_TEST_SECONDS
        return share * max(trained, min_test / _TEST_SHARE)

    def _now(self, step: int) -> float:
        return step if self._in_steps else time.monotonic()
