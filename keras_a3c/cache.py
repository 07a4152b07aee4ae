"""Keeps what was traced and compiled for later runs, in `$XDG_CACHE_HOME/keras-a3c`.

An entry is a zip archive of named files, whose checksums show any damage. The cache only saves
time. So an entry that cannot be read counts as absent, and one that cannot be written is dropped.
"""

import contextlib
import fcntl
import hashlib
import os
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

Files = Mapping[str, bytes]  # by name

MAX_BYTES = 500_000_000  # beyond this, the entries that were used longest ago are deleted


def _source_digest() -> str:
    digest = hashlib.sha256()
    for file in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()


_SOURCE_AT_IMPORT = _source_digest()


def key_of(*facts: object) -> str:
    """Returns an entry's key, from our own source and the `repr` of all else that it depends on."""
    return hashlib.sha256(repr((_SOURCE_AT_IMPORT, facts)).encode()).hexdigest()


def fetch(key: str | None, make: Callable[[], Files]) -> Files:
    """Returns an entry, or else makes and stores it. With no key, it is only made.

    A run's workers need the same entry at the same time, so one makes it while the others wait.
    """
    if key is None:
        return make()
    with _locked(key):
        if not (files := read(key)):
            write(key, files := make())
    return files


def read(key: str | None) -> Files:
    """Returns an entry's files, or {} if there is no such entry."""
    if key is None:
        return {}
    try:
        with zipfile.ZipFile(path := _private_folder() / key) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
        os.utime(path)
    except Exception:  # `zipfile` has many errors for a damaged archive
        return {}
    return files


def write(key: str | None, files: Files) -> None:
    """Stores an entry. Other processes see all of it or none, so they need no lock."""
    with contextlib.suppress(OSError):
        # After an upgrade, this process may be running a mixture of two versions.
        if key is None or _source_digest() != _SOURCE_AT_IMPORT:
            return
        folder = _private_folder()
        with tempfile.NamedTemporaryFile(dir=folder) as partial:
            with zipfile.ZipFile(partial, "w") as archive:
                for name, content in files.items():
                    archive.writestr(name, content)
            partial.flush()
            (folder / key).unlink(missing_ok=True)
            os.link(partial.name, folder / key)
        _prune(folder)


@contextlib.contextmanager
def _locked(key: str) -> Iterator[None]:
    """Holds a lock on `key`, if the folder allows one. A process that dies releases it."""
    with contextlib.ExitStack() as cleanup:
        with contextlib.suppress(OSError):
            path = _private_folder() / f"{key}.lock"
            fcntl.flock(cleanup.enter_context(path.open("w")), fcntl.LOCK_EX)
            cleanup.callback(path.unlink, missing_ok=True)
        yield


def _private_folder() -> Path:
    """Entries hold machine code, so this raises `OSError` if another user could change them."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    (folder := Path(home, "keras-a3c")).mkdir(0o700, parents=True, exist_ok=True)
    if (status := folder.stat()).st_uid != os.getuid() or status.st_mode & 0o077:
        raise PermissionError(f"{folder} is not private")
    return folder


def _prune(folder: Path) -> None:
    entries = [(file, file.stat()) for file in folder.iterdir()]
    total = 0
    for file, status in sorted(entries, key=lambda entry: -entry[1].st_mtime_ns):
        if (total := total + status.st_size) > MAX_BYTES:
            file.unlink(missing_ok=True)
