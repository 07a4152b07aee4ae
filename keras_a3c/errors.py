"""The errors that users see."""

import difflib
from collections.abc import Iterable

from keras_a3c.redaction import scrubbed


class _Message(Exception):
    """An error whose text is meant for people, and so has no secret in it."""

    def __init__(self, message: str) -> None:
        super().__init__(scrubbed(message))


class ConfigError(_Message, ValueError):
    """Wrong usage or input: a setting, an environment or a path. Exit status 2."""


class UserCodeError(ConfigError):
    """The user's own code raised its `__cause__`, so the command line shows that traceback.

    If that happened in another process, the traceback is a note on this error.
    """


class TrainingError(_Message, RuntimeError):
    """A run that started and could not go on. Exit status 1."""


class ExportError(_Message, RuntimeError):
    """A policy that did not survive its conversion to another format. Exit status 1."""


def nearest(name: str, known: Iterable[str], prefix: str = "") -> str:
    """Returns " Did you mean X?" for the known name most like `name`, or ""."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    matches = difflib.get_close_matches(name[:200].lower(), by_lower, n=1, cutoff=0.5)
    return f" Did you mean {prefix}{by_lower[matches[0]]}?" if matches else ""


class DivergedError(TrainingError):
    """Learning gave numbers that are not finite, which other settings may not."""
