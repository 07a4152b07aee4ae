"""A study's folder: what it searches, its runs, and its results."""

import contextlib
import csv
import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from keras_a3c.errors import ConfigError, TrainingError
from keras_a3c.redaction import has_secrets
from keras_a3c.settings.flagfile import format_flags
from keras_a3c.settings.policy_names import PATH_SETTINGS
from keras_a3c.settings.resolved import holds_secrets
from keras_a3c.storage import atomic
from keras_a3c.storage.claim import LOCK, claim, holds_lock
from keras_a3c.storage.containment import sign_paths
from keras_a3c.storage.formats import FORMAT_VERSION, check_version
from keras_a3c.storage.migrations import upgraded_study
from keras_a3c.storage.reading import reading
from keras_a3c.storage.run_folder import new_folder

_DEFINITION_FILE, _TRIALS_DIR = "study.json", "trials"


class Definition(NamedTuple):
    """What a study was asked to do, as `study.json` stores it."""

    flags: dict[str, Any]  # the flags of `train` that the user gave, as text
    search: dict[str, Any] | None  # None means the algorithm's default space, which is then stored
    trials: int
    start: dict[str, Any]  # every setting of the baseline, as text. Empty until it is stored

    def possible_values(self, name: str) -> list[Any]:
        """Returns a setting's baseline values, and its choices or its range's ends."""
        values = [flags[name] for flags in (self.flags, self.start) if name in flags]
        for spelling, searched in (self.search or {}).items():
            if flag_name(spelling) == name and isinstance(searched, dict | list | tuple):
                values += searched.get("choices", ()) if isinstance(searched, dict) else searched
        return values


def flag_name(spelling: str) -> str:
    """Returns the setting that a key of `--search` names: `--lstm-units` gives `lstm_units`."""
    return spelling.lstrip("-").replace("-", "_")


def is_trial(run_dir: Path) -> bool:
    """Whether a run folder belongs to a study's search, as opposed to its runs on fresh seeds."""
    parents = run_dir.resolve().parents
    return parents[0].name == _TRIALS_DIR and (parents[1] / _DEFINITION_FILE).is_file()


class StudyFolder:
    """Names the files of a study, and reads and writes those that Optuna does not."""

    def __init__(self, path: Path) -> None:
        self.path, self.database = path, path / "study.sqlite"
        self._lock: BinaryIO | None = None  # set once the folder is claimed

    def trial_dir(self, index: int) -> Path:
        return self.path / _TRIALS_DIR / f"{index:03d}"

    def repeat_dir(self, index: int, seed: int) -> Path:
        """Returns the run folder for a trial's settings on a fresh seed."""
        return self.path / "repeats" / f"{index:03d}-seed-{seed}"

    def supersede_repeats(self, seed: int) -> None:
        """Moves a seed's runs to a new folder under `superseded/`, where nothing reads them."""
        if runs := list(self.repeat_dir(0, seed).parent.glob(f"*-seed-{seed}")):
            destination = new_folder(str(self.path / "superseded" / f"seed-{seed}")).path
            for run in runs:
                run.rename(destination / run.name)

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Keeps other processes out of the study.

        Moving the folder can lead to all kinds of errors, so they are replaced by one that says so.
        """
        with claim(self.path, "study_dir", "study") as self._lock:
            try:
                yield
            except Exception:
                self.check_not_moved()
                raise

    def check_not_moved(self) -> None:
        if self._lock is not None and not holds_lock(self.path, self._lock):
            raise TrainingError(
                f"The study's folder {self.path} was moved or deleted in mid-run. If it was moved, "
                "the study goes on with its new name as --study_dir."
            ) from None

    def read_definition(self) -> Definition | None:
        """Returns the stored definition, or None if the folder is absent or empty."""
        if not (file := self.path / _DEFINITION_FILE).exists():
            leftovers = (LOCK, f".{_DEFINITION_FILE}{atomic.PARTIAL}")
            if any(entry.name not in leftovers for entry in self.path.glob("*")):
                raise ConfigError(f"{self.path} is not a study's folder, and is not empty.")
            return None
        with reading(file):
            check_version(stored := json.loads(file.read_bytes()), file)
            stored = upgraded_study(stored)
            return Definition(*(stored[name] for name in Definition._fields))

    def write_definition(self, definition: Definition) -> None:
        stored = {"format_version": FORMAT_VERSION, **definition._asdict()}
        content = json.dumps(stored, indent=2).encode() + b"\n"
        private = holds_secrets(definition.start) or has_secrets(definition.search)
        atomic.write_bytes(self.path / _DEFINITION_FILE, content, private=private)
        paths = [(name, x) for name in PATH_SETTINGS for x in definition.possible_values(name)]
        sign_paths(self.path, paths)
        if private:
            atomic.make_private(self.database)

    def write_trials(self, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        writer = csv.writer(text := io.StringIO(), lineterminator="\n")
        writer.writerows([header, *([_escape_formula(value) for value in row] for row in rows)])
        atomic.write_bytes(self.path / "trials.csv", text.getvalue().encode(errors="replace"))

    def write_best(self, flags: Mapping[str, str]) -> None:
        content = format_flags(flags).encode()
        atomic.write_bytes(self.path / "best.flags", content, private=holds_secrets(flags))


def _escape_formula(value: Any) -> Any:
    """Puts a quote before text that a spreadsheet would otherwise evaluate as a formula."""
    is_formula = isinstance(value, str) and re.match(r"[=+@\t\r]|-(?![\d.e+-]+$)", value)
    return f"'{value}" if is_formula else value
