"""Keeps a stored folder from leading to a read or a write outside it, as a stranger's might.

It could do so by a link among its files, or by a path among its settings. A run may well have such
a setting, so it signs those that its user gave. A signature holds for one user and one folder. It
survives a move, but not a copy.
"""

import contextlib
import itertools
import os
import stat
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from keras_a3c.errors import ConfigError
from keras_a3c.ownership import signature
from keras_a3c.settings.policy_names import names_path
from keras_a3c.storage import atomic

SIGNATURES = ".signatures"


def check_contained(entry: Path, folder: Path) -> None:
    """Refuses an entry of `folder` if it, or anything under it, is not a file inside `folder`."""
    inside = os.path.realpath(folder)
    below = (Path(top, name) for top, dirs, files in os.walk(entry) for name in dirs + files)
    for path in itertools.chain([entry], below):
        if not Path(os.path.realpath(path)).is_relative_to(inside):
            raise ConfigError(
                f"{path} is a link that leads out of {folder}. If you trust where it came from, "
                "pass --trust, or trust=True."
            )
        with contextlib.suppress(OSError):  # a trainer may have removed it meanwhile
            if stat.S_IFMT(path.stat().st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
                raise ConfigError(f"{path} is not a plain file.")


def sign_paths(folder: Path, settings: Iterable[tuple[str, Any]]) -> None:
    """Notes in `folder` that the user gave these values of settings, as far as they are paths."""
    signed = [_signature(folder, *pair) for pair in settings if names_path(*pair)]
    if lines := "\n".join(filter(None, signed)):
        atomic.write_bytes(folder / SIGNATURES, lines.encode())


def unsigned_paths(folder: Path, settings: Mapping[str, Any]) -> dict[str, str]:
    """Returns a refusal for each of a folder's stored paths that may not be the user's own."""
    if not (paths := {name: x for name, x in settings.items() if names_path(name, x)}):
        return {}
    check_contained(file := folder / SIGNATURES, folder)
    signed = file.read_text(errors="replace").split() if file.is_file() else []
    return {
        name: f"{folder} has --{name}={value!r:.200}, and was not made here by you. If that path "
        f"is right, pass --{name} again, or --trust."
        for name, value in paths.items()
        if _signature(folder, name, value) not in signed
    }


def _signature(folder: Path, name: str, value: Any) -> str | None:
    return signature(f"{folder.stat().st_ino} {name} {value}")
