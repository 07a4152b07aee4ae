"""Where the versions that `serve PATH` stands for are, and the model's name."""

import re
from pathlib import Path
from typing import NamedTuple

from keras_a3c.console import path_argument, warn
from keras_a3c.errors import ConfigError
from keras_a3c.storage.exports import find_export, versions
from keras_a3c.storage.run_folder import RunFolder

NAME = r"[^/:]+"  # of a model, in a URL


class Source(NamedTuple):
    folder: Path
    is_one_export: bool
    name: str

    def versions(self) -> dict[int, Path]:
        if self.is_one_export:
            return {int(self.folder.name) if self.folder.name.isdecimal() else 1: self.folder}
        return {int(version.name): version for version in versions(self.folder)}


def find_source(path: str, model_name: str | None) -> Source:
    if model_name is not None and not re.fullmatch(NAME, model_name):
        raise ConfigError(f"--model_name={model_name} cannot be empty, or hold / or :.")
    folder = Path(path).absolute()
    if not folder.exists():
        raise ConfigError(f"{path} does not exist.")
    if (run := RunFolder(folder)).holds_run():
        elsewhere = run.read_settings().get("export_dir")
        folder = Path(elsewhere or run.export).absolute()
        if not versions(folder):
            command = f"export {path_argument(Path(path))} --export_dir={path_argument(folder)}"
            raise ConfigError(f"{path} has no export yet. Write one with: keras-a3c {command}")
        if elsewhere:
            warn(f"{path} exports to {folder}, so any other run's versions there are served too.")
    elif not find_export(folder):
        raise ConfigError(f"{path} is not a run folder, a SavedModel or a folder of versions.")
    is_one_export = find_export(folder) == folder
    return Source(folder, is_one_export, model_name or _name_of(Path(path).resolve()))


def _name_of(folder: Path) -> str:
    """`pong`, for `saved_models/pong/1` as for `runs/pong/export/1`."""
    if folder.name.isdecimal() and find_export(folder) == folder:
        folder = folder.parent
    if RunFolder(folder.parent).holds_run():
        folder = folder.parent
    return re.sub(r"[^\w.-]", "_", folder.name, flags=re.ASCII) or "default"
