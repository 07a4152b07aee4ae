"""Takes reports from the runners' queues, as the algorithm's `Workload` prescribes."""

import time

from keras_a3c.algorithms.interface import Workload
from keras_a3c.machine import available_cores
from keras_a3c.runtime.pool import POLL_SECONDS, Pool
from keras_a3c.runtime.report import Report

# The trainer has time to spare if it waits for reports this long, as a share of its other work.
_SPARE_SHARE = 0.25


class Collector:
    """Gathers the reports for one update, and decides when runners may play on.

    Attributes:
        had_time_to_spare: whether a quicker update would not have brought the last reports sooner.
    """

    def __init__(self, runners: Pool, workload: Workload, queue_length: int) -> None:
        self._runners, self._workload, self._queue_length = runners, workload, queue_length
        self._reports: list[Report] = []
        self._trainer_has_a_core = len(runners) < available_cores()
        self._waited, self._delivered_at = 0.0, time.monotonic()
        self.had_time_to_spare = False

    def take(self, *, lockstep: bool) -> list[Report]:
        """Returns enough reports for an update, or none if some are missing after a short wait.

        Args:
            lockstep: take one report from each runner, in order, and keep them all idle until the
                next call.
        """
        runners, started = self._runners, time.monotonic()
        runners.fill(1 if lockstep else self._queue_length)
        if lockstep or self._workload.waits_for_every_runner:
            self._reports = runners.take_from_each(POLL_SECONDS)
        else:
            self._reports += runners.take_any(POLL_SECONDS)
        if overlaps := self._workload.plays_during_update and not lockstep:
            runners.fill(self._queue_length)
        now = time.monotonic()
        self._waited += now - started
        if len(self._reports) < self._workload.trajectories:
            return []
        worked = now - self._delivered_at - self._waited
        has_waited = self._waited > _SPARE_SHARE * worked
        self.had_time_to_spare = overlaps and self._trainer_has_a_core and has_waited
        self._waited, self._delivered_at = 0.0, now
        reports, self._reports = self._reports, []
        return reports
