"""The errors that users see."""

import difflib
from collections.abc import Iterable


class ConfigError(ValueError):
    """Wrong usage or input: a setting, an environment or a path. Exit status 2."""


class UserCodeError(ConfigError):
    """The user's own code raised its `__cause__`, so the command line shows that traceback."""


class TrainingError(RuntimeError):
    """A run that started and could not go on. Exit status 1."""


class ExportError(RuntimeError):
    """A policy that did not survive its conversion to another format. Exit status 1."""


def nearest(name: str, known: Iterable[str], prefix: str = "") -> str:
    """Returns " Did you mean X?" for the known name most like `name`, or ""."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    matches = difflib.get_close_matches(name[:200].lower(), by_lower, n=1, cutoff=0.5)
    return f" Did you mean {prefix}{by_lower[matches[0]]}?" if matches else ""


class DivergedError(TrainingError):
    """Learning gave numbers that are not finite, which other settings may not."""
