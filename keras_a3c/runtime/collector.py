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
        runners, workload = self._runners, self._workload
        # No weights are published until every runner's report has been taken. So the request that
        # would follow can be made now, and a runner that has finished need not wait for the rest.
        is_early = workload.waits_for_every_runner and workload.plays_during_update
        runners.fill(1 if lockstep else self._queue_length + is_early)
        if lockstep or workload.waits_for_every_runner:
            self._reports = runners.take_from_each(POLL_SECONDS)
        else:
            self._reports += runners.take_any(POLL_SECONDS)
        if workload.plays_during_update and not lockstep:
            runners.fill(self._queue_length)
        if len(self._reports) < workload.trajectories:
            return []
        reports, self._reports = self._reports, []
        return reports
