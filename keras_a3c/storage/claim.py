"""Locks a folder for one process. The kernel releases the lock when that process ends."""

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
    """Locks a folder, which it makes if need be, and yields the open lock file.

    Args:
        flag: the flag that named the folder, for error messages.
        holder: what kind of process locks such a folder, such as "trainer", for error messages.
    """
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
