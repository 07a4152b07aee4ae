"""The folder that holds a run's settings, status, history, checkpoints and exports."""

import contextlib
import itertools
import json
import os
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from keras_a3c.console import warn as warn_user
from keras_a3c.errors import ConfigError, TrainingError
from keras_a3c.redaction import scrubbed
from keras_a3c.settings.algorithm_settings import built_in_options
from keras_a3c.settings.command_line import named_algorithm, parse_arguments
from keras_a3c.settings.flagfile import format_flags
from keras_a3c.settings.option import Option
from keras_a3c.settings.resolved import GENERAL_OPTIONS, ResolvedConfig, holds_secrets
from keras_a3c.storage import atomic
from keras_a3c.storage.checkpoint import Checkpoint, Score, read_checkpoint, write_checkpoint
from keras_a3c.storage.claim import LOCK, claim, holds_lock, is_claimed
from keras_a3c.storage.containment import check_contained, sign_paths, unsigned_paths
from keras_a3c.storage.formats import FORMAT_VERSION, check_version
from keras_a3c.storage.migrations import read_upgraded_flag_file
from keras_a3c.storage.reading import DamagedError, reading
from keras_a3c.storage.replay_files import drop_replay
from keras_a3c.storage.tables import EPISODE_COLUMNS, EVALUATION_COLUMNS, read_rows

CHECKPOINTS_KEPT = 3
KILLED = "its trainer was killed"
# The fields of a `Score`, as `status.json` names them.
_SCORE_KEYS = {
    "mean": "best_score",
    "interval": "score_interval",
    "episodes": "score_episodes",
    "cut_episodes": "score_cut_episodes",
    "cut_at": "score_cut_at",
    "breaks_limit": "score_breaks_limit",
}
_ENTRIES: list[str] = []  # the names at the top of a run folder, as `_entry` declares them
Warn = Callable[[str], None]


class FolderLostError(TrainingError):
    """The run folder was deleted during the run, or moved where we cannot follow it."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"The run folder {path} was deleted, or moved out of reach, in mid-run.")
        self.path = path


def _entry(name: str) -> Any:
    """Returns a property that gives the current path of an entry in the run folder."""
    _ENTRIES.append(top := name.partition("/")[0])
    return property(lambda folder: folder._checked(top) / name)


class RunFolder:
    """Reads and writes the files of one run.

    The user may move the folder while a trainer has claimed it, and the path properties follow
    such a move. So read a property each time that you need the path, and do not store its value.

    Unless the folder is trusted, an entry that links to somewhere outside it is refused.
    """

    config_file: Path = _entry("config.flags")
    status_file: Path = _entry("status.json")
    episodes_file: Path = _entry("episodes.csv")
    evaluations_file: Path = _entry("evaluations.csv")
    best_file: Path = _entry("best/policy.npz")
    checkpoints: Path = _entry("checkpoints")
    tensorboard: Path = _entry("tensorboard")
    export: Path = _entry("export")
    videos: Path = _entry("videos")
    _lock_file: Path = _entry(LOCK)

    def __init__(self, path: str | os.PathLike[str], *, trust: bool = False) -> None:
        self._path, self._trust = Path(path), trust
        self._unchecked = set() if trust else set(_ENTRIES)
        self.lock: BinaryIO | None = None  # the open lock file, while the folder is claimed
        self._descriptor: int | None = None  # of the folder itself, while it is claimed

    @property
    def path(self) -> Path:
        """The folder's current path. Raises `FolderLostError` if a claimed one cannot be found."""
        if self.lock is None or holds_lock(self._path, self.lock):
            return self._path
        # Linux says where an open file is now.
        moved = Path(os.path.realpath(f"/proc/self/fd/{self.lock.fileno()}")).parent
        if not holds_lock(moved, self.lock):
            raise FolderLostError(self._path)
        warn_user(f"The run folder {self._path} is now {moved}. The run goes on there.")
        self._path = moved
        return moved

    def _checked(self, entry: str) -> Path:
        """Returns `path`, after checking one of its entries if that is the entry's first use."""
        path = self.path
        if entry in self._unchecked:
            check_contained(path / entry, path)
            self._unchecked.remove(entry)
        return path

    def unsigned_paths(self, settings: Mapping[str, Any]) -> dict[str, str]:
        """Returns a refusal for each of these stored settings that names a path not to be used."""
        return {} if self._trust else unsigned_paths(self.path, settings)

    def pinned(self, entry: Path) -> Path:
        """Returns a path to `entry` that, on Linux, stays valid if the folder moves mid-write."""
        anchor = Path(f"/proc/self/fd/{self._descriptor}")
        return anchor / entry.relative_to(self._path) if anchor.is_dir() else entry

    def holds_run(self) -> bool:
        return (
            self.config_file.is_file() or self.best_file.is_file() or bool(self._checkpoint_files())
        )

    def has_episodes(self) -> bool:
        return self.episodes_file.exists() and any(read_rows(self.episodes_file, ["step"]))

    def check_tables(self) -> None:
        """Raises `DamagedError` if a CSV file has a row that a resumed run could not keep."""
        tables = {self.episodes_file: EPISODE_COLUMNS, self.evaluations_file: EVALUATION_COLUMNS}
        for file, columns in tables.items():
            for _ in read_rows(file, columns) if file.exists() else ():
                pass

    def check_unused(self) -> None:
        """Refuses a folder in which a new run would overwrite something."""
        for file in (self.status_file, self.episodes_file, self.evaluations_file):
            if os.path.exists(file):
                raise ConfigError(
                    f"{self.path} is not a run folder, yet has a {file.name}. Use another "
                    "--run_dir."
                )

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Locks the folder against other trainers, until the block or this process ends."""
        for entry in _ENTRIES:
            self._checked(entry)
        with claim(self.path, "run_dir", "trainer") as lock:
            self.lock, self._descriptor = lock, os.open(self._path, os.O_RDONLY)
            try:
                yield
            finally:
                os.close(self._descriptor)
                self.lock = self._descriptor = None

    def begin(
        self,
        config: ResolvedConfig,
        step: int,
        unsigned: Collection[str] = (),
        sources: Mapping[str, str] = {},
    ) -> None:
        """Saves the settings, and clears away what a killed trainer left unfinished.

        Args:
            unsigned: the settings whose stored paths the user has not accepted.
            sources: where each setting's value came from.
        """
        unfinished = f".*{atomic.PARTIAL}"
        for place in (
            self.path,
            self.best_file.parent,
            self.checkpoints,
            self.tensorboard,
            self.export,
            self.videos,
        ):
            for leftover in list(place.glob(unfinished)):
                is_folder = leftover.is_dir() and not leftover.is_symlink()
                shutil.rmtree(leftover) if is_folder else leftover.unlink()
        # A checkpoint later than the resumed one is damaged, and must not count among those kept.
        for damaged in self._checkpoint_files():
            if int(damaged.stem) > step:
                damaged.replace(damaged.with_suffix(".damaged"))
        drop_replay(self.checkpoints, lambda written_at: written_at > step)
        flags = config.as_text()
        content = format_flags(flags, sources).encode()
        atomic.write_bytes(self.config_file, content, private=holds_secrets(flags))
        sign_paths(self.path, [pair for pair in flags.items() if pair[0] not in unsigned])
        # Reserve space that the last `write_status` frees, so that it can report a full disk.
        self._lock_file.write_bytes(bytes(16_384))

    def read_settings(self) -> dict[str, Any]:
        """Returns the parsed flags of `config.flags`, and imports none of the user's code."""
        with reading(self.config_file):
            # A run's own file is exempt from the limit on the size of a flag file.
            size = self.config_file.stat().st_size
            arguments = read_upgraded_flag_file(self.config_file, size, may_include=self._trust)
            options = built_in_options()
            if ":" in (
                named_algorithm(arguments, _refuse_to_include) or ""
            ):  # the user's algorithm: its flags stay text
                names = (each[2:].partition("=")[0] for each in arguments if "=" in each)
                options = dict.fromkeys(names, Option(str, None, "")) | GENERAL_OPTIONS
            return parse_arguments(options, arguments, _refuse_to_include)[1]

    def read_status(self) -> dict[str, Any]:
        """Returns `status.json`, or {} if it is absent or damaged. Checkpoints hold the state.

        A run that is `running`, but whose folder no trainer has locked, is reported as `failed`.
        """
        try:
            status: dict[str, Any] = json.loads(self.status_file.read_bytes())
            check_version(status, self.status_file)
        except (OSError, json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
            return {}
        if status.get("state") == "running" and not is_claimed(self._lock_file.parent):
            return status | {"state": "failed", "reason": KILLED}
        return status

    def ran_to_its_end(self) -> bool:
        """Whether the run used up its steps or its time, or reached its score."""
        status = self.read_status()
        return status.get("state") == "finished" or status.get("reason") == "max_seconds"

    def read_score(self) -> Score | None:
        """Returns the score that `status.json` gives, if any."""
        status = self.read_status()
        if status.get("best_score") is None:
            return None
        return Score.from_json({name: status[k] for name, k in _SCORE_KEYS.items() if k in status})

    def write_status(
        self,
        state: str,
        reason: str | None,
        steps: int,
        seconds: float,
        score: Score | None,
        further: Mapping[str, Any] = {},
    ) -> None:
        if state != "running":
            os.truncate(self._lock_file, 0)
        status = {
            "format_version": FORMAT_VERSION,
            "state": state,
            "reason": reason and scrubbed(reason),
            "steps": steps,
            "seconds": round(seconds, 2),
            **{key: getattr(score, field, None) for field, key in _SCORE_KEYS.items()},
            **further,
        }
        content = json.dumps(status, indent=2).encode() + b"\n"
        atomic.write_bytes(self.pinned(self.status_file), content)

    def save_checkpoint(self, checkpoint: Checkpoint) -> None:
        name = f"{checkpoint.info.step:012d}.npz"
        write_checkpoint(self.pinned(self.checkpoints) / name, checkpoint)
        for old in self._checkpoint_files()[:-CHECKPOINTS_KEPT]:
            old.unlink()

    def oldest_checkpoint_step(self) -> int:
        return int(self._checkpoint_files()[0].stem)

    def latest(self, warn: Warn) -> Checkpoint | None:
        """Returns the newest undamaged checkpoint, or None if none was ever written."""
        files = self._checkpoint_files()
        for file in reversed(files):
            try:
                return read_checkpoint(file)
            except DamagedError as error:
                warn(f"{error} Trying the checkpoint before it.")
        if files:
            raise ConfigError(f"Every checkpoint in {self.checkpoints} is damaged.")
        return None

    def best(self) -> Checkpoint | None:
        return read_checkpoint(self.best_file) if self.best_file.exists() else None

    def policy(self, which: str, warn: Warn) -> Checkpoint:
        """Returns the `best` policy or the `latest`. Before any evaluation, they are the same."""
        # `best/` is made along with the first best policy, and a score comes only after that.
        had_best = self.best_file.parent.exists() or self.read_score() is not None
        if which == "best" and had_best and not self.best_file.exists():
            warn(f"{self.best_file} is missing, so this is the latest policy and not the best.")
        try:
            checkpoint = (self.best() if which == "best" else None) or self.latest(warn)
        except DamagedError as error:
            raise ConfigError(f"{error} Try --checkpoint=latest.") from error
        if checkpoint is None:
            raise ConfigError(f"{self.path} is not a run folder with a checkpoint.")
        return checkpoint

    def _checkpoint_files(self) -> list[Path]:
        return sorted(file for file in self.checkpoints.glob("*.npz") if file.stem.isdecimal())


def _refuse_to_include(path: Path) -> list[str]:
    raise ConfigError("it includes another flag file, which no run writes")


def new_folder(stem: str) -> RunFolder:
    """Makes the folder `stem`, or if that exists `stem-2`, and so on."""
    for number in itertools.count(1):
        path = Path(stem if number == 1 else f"{stem}-{number}")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with contextlib.suppress(FileExistsError):
                path.mkdir()
                break
        except OSError as error:
            raise ConfigError(f"Cannot make {path}: {error.strerror}. Pass --run_dir.") from None
    return RunFolder(path)
