"""The errors that users see."""

import difflib
from collections.abc import Iterable

from keras_a3c.redaction import scrubbed


class _RedactedError(Exception):
    """An error whose message is shown to people, and therefore has its secrets redacted."""

    def __init__(self, message: str) -> None:
        super().__init__(scrubbed(message))


class ConfigError(_RedactedError, ValueError):
    """A setting, an environment or a path is wrong. A command exits with status 2."""


class UserCodeError(ConfigError):
    """The user's own code raised an exception, whose traceback the command line shows.

    The exception is this error's `__cause__`. If it was raised in another process, its traceback is
    attached to this error as a note instead.
    """


class TrainingError(_RedactedError, RuntimeError):
    """A run started but could not continue. A command exits with status 1."""


class DivergedError(TrainingError):
    """Training produced NaN or infinity. A run with other settings may still succeed."""


class SetTooLargeError(TrainingError):
    """A set had `rows`, which is more than `max_set_size`. The run can go on with more room."""

    def __init__(self, message: str, rows: int) -> None:
        super().__init__(message)
        self.rows = rows


class ExportError(_RedactedError, RuntimeError):
    """A policy could not be converted to another format. A command exits with status 1."""


def nearest(name: str, known: Iterable[str], prefix: str = "") -> str:
    """Returns " Did you mean X?" for the known name most like `name`, or ""."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    matches = difflib.get_close_matches(name[:200].lower(), by_lower_case, n=1, cutoff=0.5)
    return f" Did you mean {prefix}{by_lower_case[matches[0]]}?" if matches else ""
