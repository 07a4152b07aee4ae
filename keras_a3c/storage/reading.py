"""The errors for stored files that cannot be read."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from keras_a3c.errors import ConfigError
from keras_a3c.user_code import one_line


class DamagedError(ConfigError):
    """A stored file that cannot be read."""


class NewerFormatError(ConfigError):
    """A file from a later release. Unlike damage, this never makes us use an older checkpoint."""


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns any failure to read or parse `path` into a `DamagedError` that names the file."""
    try:
        yield
    except (NewerFormatError, DamagedError, PermissionError):
        raise
    except Exception as error:  # each parser raises several types of exception for bad input
        cause = str(error) if isinstance(error, ConfigError) else one_line(error)
        raise DamagedError(f"{path} is damaged ({cause[:300].rstrip('.')}).") from error
