"""Files that appear whole or not at all."""

import contextlib
import errno
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from keras_a3c.errors import ConfigError

PARTIAL = ".partial"


class NoSpaceError(OSError):
    """A file could not be written for lack of room. `filename` is the one that the user knows."""

    def __str__(self) -> str:
        return f"Cannot write {self.filename}: {self.strerror}."


@contextlib.contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """Yields a temporary file, which replaces `path` once it is complete and synced to the disk.

    Args:
        private: whether only the file's owner may read it.
    """
    partial = path.with_name(f".{path.name}{PARTIAL}")
    try:
        with naming(path):
            partial.unlink(missing_ok=True)  # it might be a link
            if private:
                make_private(partial)
            with partial.open("wb") as file:
                yield file
            sync(partial)
            partial.replace(path)
            sync(path.parent)
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """Names `path` in the error of a full disk, which a failed write reports with no file."""
    try:
        yield
    except Exception as error:
        is_named = isinstance(error, NoSpaceError)
        if is_named or not (
            code := lack_of_space(error) or lack_of_space(error.__cause__ or error)
        ):
            raise
        raise NoSpaceError(code, os.strerror(code), str(path)) from error


def lack_of_space(error: BaseException) -> int | None:
    """Returns the error's code if a write found no room. Libraries give only the code's text."""
    codes = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    text = str(error).replace("database or disk is full", os.strerror(errno.ENOSPC))  # SQLite's
    return next((code for code in codes if os.strerror(code) in text), None)


def make_private(path: Path) -> None:
    """Makes a file readable only by its owner, and creates it if it does not exist."""
    path.touch(0o600)
    path.chmod(0o600)


def write_bytes(path: Path, content: bytes, *, private: bool = False) -> None:
    with replacing(path, private=private) as file:
        file.write(content)


def sync(path: Path) -> None:
    """Waits until a file's content, or a folder's list of names, would survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def output_file(flag: str, path: Path) -> Iterator[Path]:
    """Yields a temporary path for another library to write to, which on success becomes `path`."""
    partial = path.with_name(f".{path.stem}{PARTIAL}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.touch()
    except OSError as error:
        raise ConfigError(f"Cannot write --{flag}={path}: {error.strerror}.") from None
    try:
        with naming(path):
            yield partial
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
