"""Locks a folder for one process. The kernel releases the lock when that process ends."""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from keras_a3c.errors import ConfigError

LOCK = ".lock"
_SECONDS_OF_A_LOOK = 0.1  # `is_claimed` holds the lock for a moment, and far less than this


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
        if not _takes_lock(lock, fcntl.LOCK_EX):
            time.sleep(_SECONDS_OF_A_LOOK)
            if not _takes_lock(lock, fcntl.LOCK_EX):
                raise ConfigError(f"{folder} is in use by another {holder}.")
        yield lock


def holds_lock(folder: Path, lock: BinaryIO) -> bool:
    """Whether `folder` is still the one that was claimed, and not another of the same name."""
    try:
        return os.path.samestat(os.stat(folder / LOCK), os.fstat(lock.fileno()))
    except (FileNotFoundError, NotADirectoryError):
        return False


def is_claimed(folder: Path) -> bool:
    """Whether some process has locked `folder`."""
    try:
        with (folder / LOCK).open("rb") as lock:
            return not _takes_lock(lock, fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def _takes_lock(lock: BinaryIO, kind: int) -> bool:
    try:
        fcntl.flock(lock, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
