"""Gives each request to the evaluator. A long one that the trainer waits for gets every core."""

from keras_a3c.console import warn
from keras_a3c.runtime.failures import WorkerFailure
from keras_a3c.runtime.interface import Weights
from keras_a3c.runtime.pool import Pool
from keras_a3c.training.selection.requests import EvaluationResult

# A further evaluator takes seconds to start. That pays once a request has taken this long.
_LONG_REQUEST_SECONDS = 3.0


class Evaluators:
    """Plays one request at a time.

    Args:
        pool: begins with one evaluator.
        most: how many evaluators there may be.
    """

    def __init__(self, pool: Pool, most: int) -> None:
        self._pool, self._most, self._wanted = pool, most, 1

    def start(self, request: Weights, *, on_every_core: bool) -> None:
        """Starts the `EvaluationRequest` that is the task of `request`."""
        task = request.task
        sharing = min(self._wanted, task.end - task.first) if on_every_core else 1
        while len(self._pool) < sharing:
            self._pool.add(f"evaluator {len(self._pool) + 1}")
        # The baseline plays a run's last request. If it fails, the policy is still exported.
        self._pool.replaces_workers = not task.of_baseline
        self._pool.runtime.publish(request._replace(task=task._replace(evaluators=sharing)))
        self._pool.fill(1)

    def result(self, timeout: float) -> EvaluationResult | None:
        """Returns the request's result, if it is there within `timeout`."""
        try:
            parts = self._pool.take_from_each(timeout)
        except WorkerFailure as failure:
            cause = f"The baseline could not be played: the evaluator {failure.cause.rstrip('.')}."
            warn(f"{cause}\n{failure.details}".rstrip())
            return EvaluationResult([])
        if not parts:
            return None
        result = EvaluationResult(
            sorted(episode for part in parts for episode in part.episodes),
            max(part.seconds for part in parts),
        )
        if result.seconds > _LONG_REQUEST_SECONDS and parts[0].can_be_shared:
            self._wanted = self._most
        return result
