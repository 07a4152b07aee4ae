"""Reading a stored file: whatever is wrong with it becomes one error that names it."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from keras_a3c.errors import ConfigError
from keras_a3c.user_code import one_line


class DamagedError(ConfigError):
    """A stored file that cannot be read."""


class NewerFormatError(ConfigError):
    """Stored by a later release. Unlike damage, it is no reason to fall back to an older file."""


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (NewerFormatError, DamagedError, PermissionError):
        raise
    except Exception as error:  # each library that reads has several ways to say so
        cause = str(error) if isinstance(error, ConfigError) else one_line(error)
        raise DamagedError(f"{path} is damaged ({cause[:300].rstrip('.')}).") from error
