"""The exception that tells the trainer of a failed worker, in either runtime."""

import traceback

from keras_a3c.envs.spaces.validation import InvalidValueError
from keras_a3c.errors import ConfigError, UserCodeError
from keras_a3c.user_code import user_traceback


class WorkerFailure(Exception):
    """A worker has raised an exception, died or hung.

    Attributes:
        cause: one line that follows the worker's name in a message, such as "was lost".
        details: the worker's traceback, if there is one.
        fatal: whether a replacement would fail the same way.
        node: the worker's machine in a cluster, if that machine may be what failed.
        rows_needed: as in `InvalidValueError`.
    """

    def __init__(
        self,
        cause: str,
        details: str = "",
        fatal: bool = False,
        node: str | None = None,
        rows_needed: int | None = None,
    ) -> None:
        super().__init__(cause, details, fatal, node, rows_needed)
        self.rows_needed = rows_needed
        self.cause, self.details, self.fatal, self.node = cause, details, fatal, node


def describe_failure(error: BaseException, place: str = "") -> WorkerFailure:
    """Converts a job's exception. `place`, such as "on 10.0.0.2 ", is a prefix for the cause."""
    if isinstance(error, InvalidValueError | ConfigError):
        details = (
            user_traceback(error.__cause__ or error) if isinstance(error, UserCodeError) else ""
        )
        return WorkerFailure(
            f"{place}stopped: {error}",
            details,
            fatal=True,
            rows_needed=getattr(error, "rows_needed", None),
        )
    cause = " ".join(f"{place}raised {type(error).__name__}: {error}".split())
    return WorkerFailure(cause[:1000], "".join(traceback.format_exception(error)))
