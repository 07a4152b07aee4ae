"""Exports on disk: numbered versions, and the `policy.json` inside each."""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from keras_a3c.errors import ConfigError
from keras_a3c.storage import atomic
from keras_a3c.storage.checkpoint import DamagedError
from keras_a3c.storage.formats import NewerFormatError, PolicyInfo

POLICY_FILE = Path("assets.extra", "policy.json")


def versions(folder: Path) -> list[Path]:
    """Returns the numbered folders in `folder`, lowest first."""
    numbered = [entry for entry in folder.glob("*") if entry.name.isdecimal() and entry.is_dir()]
    return sorted(numbered, key=lambda entry: int(entry.name))


def find_export(path: Path) -> Path | None:
    """Returns `path` if it is a SavedModel, or else its highest version, if it has any."""
    if (path / "saved_model.pb").exists() or (path / POLICY_FILE).exists():
        return path
    return next(reversed(versions(path)), None)


def read_policy_info(export: Path) -> PolicyInfo:
    file = export / POLICY_FILE
    if not file.is_file():
        raise ConfigError(f"{export} is not an export of keras-a3c: it has no {POLICY_FILE}.")
    try:
        return PolicyInfo.from_json(json.loads(file.read_bytes()), file)
    except NewerFormatError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise DamagedError(f"{file} is damaged ({type(error).__name__}: {error}).") from error


@contextlib.contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """Yields a path to write a version to, which a server that watches `folder` ignores."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", suffix=atomic.PARTIAL, dir=folder) as scratch:
        yield Path(scratch, "model")


def publish_version(staged: Path, folder: Path) -> Path:
    """Moves a finished export to the next free number in one step, and returns it."""
    for entry in staged.rglob("*"):
        atomic.sync(entry)
    while True:
        taken = [int(entry.name) for entry in folder.iterdir() if entry.name.isdecimal()]
        version = folder / str(max(taken, default=0) + 1)
        try:
            staged.rename(version)
        except OSError:
            if version.exists():  # another exporter took the number
                continue
            raise
        atomic.sync(folder)
        return version


def check_export_dir(folder: Path) -> None:
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise ConfigError(
            f"Cannot write to --export_dir={folder}: {existing} is not a writable folder."
        )
