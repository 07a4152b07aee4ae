"""Files that appear whole or not at all."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from keras_a3c.errors import ConfigError

PARTIAL = ".partial"


@contextlib.contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """Yields a temporary file, which replaces `path` once it is complete and synced to the disk.

    Args:
        private: whether only the file's owner may read it.
    """
    partial = path.with_name(f".{path.name}{PARTIAL}")
    try:
        if private:
            make_private(partial)
        with partial.open("wb") as file:
            yield file
        sync(partial)
        partial.replace(path)
        sync(path.parent)
    finally:
        partial.unlink(missing_ok=True)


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
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
