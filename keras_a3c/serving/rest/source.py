"""Works out which versions `serve PATH` should serve, and under which model name."""

import re
from pathlib import Path
from typing import NamedTuple

from keras_a3c.console import path_argument, warn
from keras_a3c.errors import ConfigError
from keras_a3c.storage.exports import find_export, versions
from keras_a3c.storage.run_folder import RunFolder

MODEL_NAME_PATTERN = r"[^/:]+"


class Source(NamedTuple):
    """A model to serve. `folder` is either one SavedModel or a folder of numbered versions."""

    folder: Path
    is_one_export: bool
    name: str
    trust: bool = False
    role: str | None = None

    def versions(self) -> dict[int, Path]:
        """Returns the folder of each version that exists now, by version number."""
        if self.is_one_export:
            return {int(self.folder.name) if self.folder.name.isdecimal() else 1: self.folder}
        return {int(version.name): version for version in versions(self.folder)}


def find_source(
    path: str, model_name: str | None, role: str | None = None, *, trust: bool = False
) -> Source:
    """Returns the model at `path`: a SavedModel, a folder of versions, or a run's exports."""
    if model_name is not None and not re.fullmatch(MODEL_NAME_PATTERN, model_name):
        raise ConfigError(f"--model_name={model_name} cannot be empty or contain '/' or ':'.")
    folder = Path(path).absolute()
    if not folder.exists():
        raise ConfigError(f"{path} does not exist.")
    if (run := RunFolder(folder, trust=trust)).holds_run():
        export_dir = run.read_settings().get("export_dir")
        if run.unsigned_paths({"export_dir": export_dir}):
            raise ConfigError(
                f"{path} exports to {export_dir!r:.200}, and was not made here by you. If that "
                "path is right, serve it, or pass --trust."
            )
        folder = Path(export_dir or run.export).absolute()
        if not versions(folder):
            command = f"export {path_argument(Path(path))} --export_dir={path_argument(folder)}"
            raise ConfigError(f"{path} has no export yet. Write one with: keras-a3c {command}")
        if export_dir:
            warn(f"{path} exports to {folder}, so any other run's versions there are served too.")
    elif not find_export(folder):
        raise ConfigError(f"{path} is not a run folder, a SavedModel or a folder of versions.")
    is_one_export = find_export(folder) == folder
    name = model_name or _default_model_name(Path(path).resolve())
    return Source(folder, is_one_export, name, trust, role)


def _default_model_name(folder: Path) -> str:
    """Names a model after its folder: `pong` for `saved_models/pong/1` or `runs/pong/export/1`."""
    if folder.name.isdecimal() and find_export(folder) == folder:
        folder = folder.parent
    if RunFolder(folder.parent, trust=True).holds_run():
        folder = folder.parent
    return re.sub(r"[^\w.-]", "_", folder.name, flags=re.ASCII) or "default"
