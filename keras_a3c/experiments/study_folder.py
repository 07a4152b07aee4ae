"""A study's folder: what it searches, its runs, and its results."""

import contextlib
import csv
import io
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from keras_a3c.errors import ConfigError
from keras_a3c.settings.flagfile import format_flags
from keras_a3c.storage import atomic
from keras_a3c.storage.claim import LOCK, claim
from keras_a3c.storage.formats import FORMAT_VERSION, check_version
from keras_a3c.storage.reading import reading
from keras_a3c.storage.run_folder import new_folder

_DEFINITION, _TRIALS = "study.json", "trials"


class Definition(NamedTuple):
    flags: dict[str, Any]  # of `train`: those that were given, as text
    search: dict[str, Any] | None  # once stored, the algorithm's own if none was given
    trials: int
    start: dict[str, Any]  # every setting of the first trial, as text. Empty until stored


def is_trial(run_dir: Path) -> bool:
    parents = run_dir.resolve().parents
    return parents[0].name == _TRIALS and (parents[1] / _DEFINITION).is_file()


class StudyFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.database, self.best_flags = path / "study.sqlite", path / "best.flags"

    def trial(self, index: int) -> Path:
        return self.path / _TRIALS / f"{index:03d}"

    def repeat(self, index: int, seed: int) -> Path:
        """The run of a trial's settings on a fresh seed."""
        return self.path / "repeats" / f"{index:03d}-seed-{seed}"

    def set_repeats_aside(self, seed: int) -> None:
        """Moves a seed's runs to a new folder under `superseded/`, where nothing reads them."""
        if runs := list(self.repeat(0, seed).parent.glob(f"*-seed-{seed}")):
            place = new_folder(str(self.path / "superseded" / f"seed-{seed}")).path
            for run in runs:
                run.rename(place / run.name)

    def claimed(self) -> contextlib.AbstractContextManager[object]:
        return claim(self.path, "study_dir", "study")

    def read_definition(self) -> Definition | None:
        """Returns None for a folder in which a study can begin."""
        if not (file := self.path / _DEFINITION).exists():
            ours = (LOCK, f".{_DEFINITION}{atomic.PARTIAL}")
            if any(entry.name not in ours for entry in self.path.glob("*")):
                raise ConfigError(f"{self.path} is not a study's folder, and is not empty.")
            return None
        with reading(file):
            check_version(stored := json.loads(file.read_bytes()), file)
            return Definition(*(stored[name] for name in Definition._fields))

    def write_definition(self, definition: Definition) -> None:
        stored = {"format_version": FORMAT_VERSION, **definition._asdict()}
        atomic.write_bytes(self.path / _DEFINITION, json.dumps(stored, indent=2).encode() + b"\n")

    def write_trials(self, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        writer = csv.writer(text := io.StringIO(), lineterminator="\n")
        writer.writerows([header, *([_as_cell(value) for value in row] for row in rows)])
        atomic.write_bytes(self.path / "trials.csv", text.getvalue().encode(errors="replace"))

    def write_best(self, flags: Mapping[str, str]) -> None:
        atomic.write_bytes(self.best_flags, format_flags(flags).encode())


def _as_cell(value: Any) -> Any:
    """A spreadsheet would take text that begins with one of these for a formula."""
    is_formula = isinstance(value, str) and re.match(r"[=+@\t\r]|-(?![\d.e+-]+$)", value)
    return f"'{value}" if is_formula else value
