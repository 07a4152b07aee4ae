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
    """Yields a file that takes the place of `path` once it is safely on the disk.

    Only its owner can read a `private` one.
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
    """Leaves a file, which it creates if need be, readable by its owner alone."""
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
    """Yields a name for another library to write to, which becomes `path` if all goes well."""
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
