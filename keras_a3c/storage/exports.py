"""Exports on disk: numbered versions, and the `policy.json` inside each."""

import contextlib
import hashlib
import json
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from keras_a3c.envs.spaces.leaves import Arrays
from keras_a3c.errors import ConfigError
from keras_a3c.ownership import recall_private
from keras_a3c.storage import atomic
from keras_a3c.storage.checkpoint import Checkpoint, Score
from keras_a3c.storage.formats import PolicyInfo, parse_description
from keras_a3c.storage.reading import reading

POLICY_FILE = Path("assets.extra", "policy.json")
_GLOB_CHARACTER = re.compile(r"[\[\\]")


def versions(folder: Path) -> list[Path]:
    """Returns the numbered folders in `folder`, lowest first."""
    numbered = [entry for entry in folder.glob("*") if entry.name.isdecimal() and entry.is_dir()]
    return sorted(numbered, key=lambda entry: int(entry.name))


def find_export(path: Path) -> Path | None:
    """Returns `path` if it is a SavedModel, or else its highest version, if it has any."""
    if (path / "saved_model.pb").exists() or (path / POLICY_FILE).exists():
        return path
    return next(reversed(versions(path)), None)


def read_policy_info(export: Path) -> tuple[PolicyInfo, frozenset[str]]:
    """Reads an export's description. The user who made it also gets the settings it leaves out.

    The names of those settings are returned too.
    """
    file = export / POLICY_FILE
    if not file.is_file():
        raise ConfigError(f"{export} is not an export of keras-a3c: it has no {POLICY_FILE}.")
    with reading(file):
        stored = parse_description(file.read_bytes(), file)
        stored["settings"] |= (own := recall_private(stored["private_settings"]))
        return PolicyInfo.from_json(stored), frozenset(own)


def read_policy_score(export: Path) -> Score | None:
    with reading(file := export / POLICY_FILE):
        score = parse_description(file.read_bytes(), file)["score"]
        return Score.from_json(score) if score else None


def write_policy_file(export: Path, description: dict[str, Any]) -> None:
    (export / POLICY_FILE).parent.mkdir()
    (export / POLICY_FILE).write_bytes(strict_json(description))


def strict_json(description: dict[str, Any]) -> bytes:
    """Encodes JSON that any parser accepts: NaN becomes null, and infinity becomes 1e999."""
    strict = {"Infinity": "1e999", "NaN": "null"}
    text = re.sub(
        r'"(?:[^"\\]|\\.)*+"|Infinity|NaN',
        lambda match: strict.get(match[0], match[0]),
        json.dumps(description, indent=2),
    )
    # A list of numbers goes on one line, or an example's picture would take a line for each pixel.
    text = re.sub(r"\[\n[-+\d.e,\s]*\]", lambda match: "".join(match[0].split()), text)
    return f"{text}\n".encode()


def weights_digest(weights: Arrays) -> str:
    return hashlib.sha256(
        b"".join(weights[name].astype("float32").tobytes() for name in sorted(weights))
    ).hexdigest()


def find_export_of(policy: Checkpoint, folder: Path) -> Path | None:
    """Returns the highest version that serves `policy`, in a folder that other runs may share."""
    digest = weights_digest(policy.weights)
    for version in reversed(versions(folder)):
        with contextlib.suppress(ConfigError, PermissionError), reading(version):
            stored = parse_description((version / POLICY_FILE).read_bytes(), version)
            # Some exports have no digest. Then the step and the settings have to suffice.
            same_weights = stored["weights_sha256"] in (digest, None)
            if same_weights and _identity(PolicyInfo.from_json(stored)) == _identity(policy.info):
                return version
    return None


def _identity(info: PolicyInfo) -> list[object]:
    """Returns the step and the settings that tell a policy apart from those of other runs."""
    settings = info.config.shareable().as_text()
    return [
        info.step,
        info.role,
        *(settings[name] for name in ("seed", "env_id", "env_kwargs", "greedy")),
    ]


@contextlib.contextmanager
def loadable_path(export: Path) -> Iterator[Path]:
    """Yields a path to `export` that TensorFlow does not mistake for a glob pattern."""
    if not _GLOB_CHARACTER.search(str(export)):
        yield export
        return
    with tempfile.TemporaryDirectory(prefix="keras-a3c-") as scratch:
        Path(scratch, "export").symlink_to(export.resolve())
        yield Path(scratch, "export")


def check_export_name(flag: str, folder: str) -> None:
    """Refuses a folder whose name TensorFlow would read as a glob pattern."""
    if found := _GLOB_CHARACTER.search(folder):
        raise ConfigError(
            f"--{flag}={folder}: TensorFlow reads the {found[0]} in a path as a pattern, and could "
            "not load an export from there. Choose another name, or another --export_dir."
        )


@contextlib.contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """Yields a path to write a version to, which a server that watches `folder` ignores."""
    with atomic.naming(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", suffix=atomic.PARTIAL, dir=folder) as scratch:
            yield Path(scratch, "model")


def publish_version(staged: Path, folder: Path) -> Path:
    """Renames a finished export to the next free version number, and returns its new path."""
    for entry in staged.rglob("*"):
        atomic.sync(entry)
    while True:
        used = [int(entry.name) for entry in folder.iterdir() if entry.name.isdecimal()]
        version = folder / str(max(used, default=0) + 1)
        try:
            staged.rename(version)
        except OSError:
            if version.exists():  # another exporter took the number
                continue
            raise
        atomic.sync(folder)
        return version


def check_export_dir(folder: Path) -> None:
    """Refuses a folder that could not be made or written to, without making it."""
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise ConfigError(
            f"Cannot write to --export_dir={folder}: {existing} is not a writable folder."
        )
