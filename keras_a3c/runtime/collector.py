"""Takes reports from the runners' queues, as the algorithm's `Workload` prescribes."""

from keras_a3c.algorithms.interface import Workload
from keras_a3c.runtime.pool import POLL_SECONDS, Pool
from keras_a3c.runtime.report import Report


class Collector:
    """Gathers the reports for one update, and decides when runners may play on."""

    def __init__(self, runners: Pool, workload: Workload, queue_length: int) -> None:
        self._runners, self._workload, self._queue_length = runners, workload, queue_length
        self._reports: list[Report] = []

    def take(self, *, lockstep: bool) -> list[Report]:
        """Returns enough reports for an update, or none if some are missing after a short wait.

        Args:
            lockstep: take one report from each runner, in order, and keep them all idle until the
                next call.
        """
        runners = self._runners
        runners.fill(1 if lockstep else self._queue_length)
        if lockstep or self._workload.waits_for_every_runner:
            self._reports = runners.take_from_each(POLL_SECONDS)
        else:
            self._reports += runners.take_any(POLL_SECONDS)
        if self._workload.plays_during_update and not lockstep:
            runners.fill(self._queue_length)
        if len(self._reports) < self._workload.trajectories:
            return []
        reports, self._reports = self._reports, []
        return reports
