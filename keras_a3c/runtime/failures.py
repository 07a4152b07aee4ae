"""How a worker's end is told to the trainer, whichever runtime it ran in."""

import traceback

from keras_a3c.envs.validation import InvalidValueError
from keras_a3c.errors import ConfigError


class WorkerFailure(Exception):
    """A worker is gone.

    Attributes:
        cause: one line.
        details: its traceback, if it left one.
        fatal: a replacement would fail the same way.
        node: its machine in a cluster, if that machine may be what failed.
    """

    def __init__(
        self, cause: str, details: str = "", fatal: bool = False, node: str | None = None
    ) -> None:
        super().__init__(cause, details, fatal, node)
        self.cause, self.details, self.fatal, self.node = cause, details, fatal, node


def describe_failure(error: BaseException, place: str = "") -> WorkerFailure:
    """`place`, such as "on 10.0.0.2 ", begins the cause."""
    if isinstance(error, InvalidValueError | ConfigError):
        return WorkerFailure(f"{place}stopped: {error}", fatal=True)
    cause = " ".join(f"{place}raised {type(error).__name__}: {error}".split())
    return WorkerFailure(cause[:1000], "".join(traceback.format_exception(error)))
