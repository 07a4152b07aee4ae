"""Takes reports from the runners' queues, in the way that the algorithm asks for."""

from keras_a3c.algorithms.interface import Algorithm
from keras_a3c.runtime.pool import POLL_SECONDS, Pool
from keras_a3c.runtime.report import Report


class Collector:
    def __init__(
        self, runners: Pool, algorithm: type[Algorithm], num_runners: int, queue_length: int
    ) -> None:
        self._runners, self._algorithm, self._queue_length = runners, algorithm, queue_length
        self._wanted = algorithm.payloads_per_update(num_runners)
        self._taken: list[Report] = []

    def take(self, *, lockstep: bool) -> list[Report]:
        """Returns enough reports for an update, or none if they do not all arrive in a moment.

        Args:
            lockstep: take one from every runner, in order, and let none play until the next call.
        """
        runners = self._runners
        runners.fill(1 if lockstep else self._queue_length)
        if lockstep or self._algorithm.waits_for_every_runner:
            self._taken = runners.take_from_each(POLL_SECONDS)
        else:
            self._taken += runners.take_any(POLL_SECONDS)
        if self._algorithm.plays_during_update and not lockstep:
            runners.fill(self._queue_length)
        if len(self._taken) < self._wanted:
            return []
        reports, self._taken = self._taken, []
        return reports
