"""Takes reports from the runners' queues, in the way that the algorithm asks for."""

from keras_a3c.algorithms.interface import Workload
from keras_a3c.runtime.pool import POLL_SECONDS, Pool
from keras_a3c.runtime.report import Report


class Collector:
    def __init__(self, runners: Pool, workload: Workload, queue_length: int) -> None:
        self._runners, self._workload, self._queue_length = runners, workload, queue_length
        self._taken: list[Report] = []

    def take(self, *, lockstep: bool) -> list[Report]:
        """Returns enough reports for an update, or none if they do not all arrive in a moment.

        Args:
            lockstep: take one from every runner, in order, and let none play until the next call.
        """
        runners = self._runners
        runners.fill(1 if lockstep else self._queue_length)
        if lockstep or self._workload.waits_for_every_runner:
            self._taken = runners.take_from_each(POLL_SECONDS)
        else:
            self._taken += runners.take_any(POLL_SECONDS)
        if self._workload.plays_during_update and not lockstep:
            runners.fill(self._queue_length)
        if len(self._taken) < self._workload.trajectories:
            return []
        reports, self._taken = self._taken, []
        return reports
