"""Tells the user's own runs and exports from a stranger's, by a private key on this machine.

The key and the private settings of exports are in `$XDG_STATE_HOME/keras-a3c`. If that folder
cannot be written, nothing is marked as the user's own, and commands ask for what they then lack.
"""

import contextlib
import hmac
import json
import os
import re
import secrets
import tempfile
from pathlib import Path


def signature(text: str) -> str | None:
    """Returns a hash of `text` that nobody can compute without this user's key."""
    try:
        if not (key := _state_folder() / "key").exists():
            _create(key, secrets.token_bytes(32))
        return hmac.new(key.read_bytes(), text.encode(errors="replace"), "sha256").hexdigest()
    except OSError:
        return None


def keep_private(settings: dict[str, str]) -> str | None:
    """Stores settings that an export leaves out, and returns the id for the export to carry."""
    if identity := signature(content := json.dumps(settings, sort_keys=True)):
        with contextlib.suppress(OSError):
            _create(_state_folder() / f"{identity}.json", content.encode())
    return identity


def recall_private(identity: object) -> dict[str, str]:
    """Returns what `keep_private` stored under this id for this user, or else {}."""
    if re.fullmatch(r"[0-9a-f]{64}", str(identity)):
        with contextlib.suppress(OSError, ValueError):
            return dict(json.loads((_state_folder() / f"{identity}.json").read_bytes()))
    return {}


def _state_folder() -> Path:
    return Path(
        os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"), "keras-a3c"
    )


def _create(path: Path, content: bytes) -> None:
    """Writes a file that only its owner can read. Of two processes that race, the first wins."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent) as file:
        file.write(content)
        file.flush()
        with contextlib.suppress(FileExistsError):
            os.link(file.name, path)
