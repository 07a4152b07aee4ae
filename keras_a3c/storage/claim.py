"""Keeps a folder to one process. The kernel ends a claim when its process ends."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from keras_a3c.errors import ConfigError

LOCK = ".lock"


@contextlib.contextmanager
def claim(folder: Path, flag: str, holder: str) -> Iterator[BinaryIO]:
    """Makes the folder if need be, and yields its open lock file."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / LOCK).open("ab")
    except OSError as error:
        raise ConfigError(f"Cannot use --{flag}={folder}: {error.strerror}.") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConfigError(f"{folder} is in use by another {holder}.") from None
        yield lock


def holds_lock(folder: Path, lock: BinaryIO) -> bool:
    """Whether `folder` is still the one that was claimed, and not another of the same name."""
    try:
        return os.path.samestat(os.stat(folder / LOCK), os.fstat(lock.fileno()))
    except (FileNotFoundError, NotADirectoryError):
        return False
