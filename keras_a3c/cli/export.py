"""Writes a run's policy as the next numbered SavedModel, in TensorFlow Serving's layout."""

import dataclasses
from pathlib import Path
from typing import Any

from keras_a3c.cli.options import CHECKPOINT, PLAYING, single_path, with_defaults
from keras_a3c.errors import ConfigError
from keras_a3c.settings import parsers
from keras_a3c.settings.command_line import Option

USAGE = "export RUN_DIR [flags]"
OPTIONS = (
    {
        "export_dir": Option(
            parsers.optional(parsers.path), None, "None: saved_models/<the run folder's name>."
        )
    }
    | CHECKPOINT
    | {"greedy": PLAYING["greedy"]}
)


def run(positional: list[str], flags: dict[str, Any]) -> None:
    path, flags = single_path(positional, USAGE), with_defaults(OPTIONS, flags)
    from keras_a3c.model.backend import start_tensorflow
    from keras_a3c.serving.loading import open_policy
    from keras_a3c.storage.exports import check_export_dir, check_export_name

    stored = open_policy(path, flags["checkpoint"])
    if isinstance(stored.origin, Path):
        raise ConfigError(f"{path} is already an export. `export` takes a run folder.")
    folder = Path(flags["export_dir"] or Path("saved_models", Path(path).resolve().name))
    check_export_dir(folder)
    check_export_name("export_dir", str(folder))
    start_tensorflow()
    from keras_a3c.serving.export import export_policy
    from keras_a3c.serving.graph import restore_network

    config = stored.info.config
    config = dataclasses.replace(config, greedy=flags.get("greedy", config.greedy))
    info = dataclasses.replace(stored.info, config=config)
    print(export_policy(restore_network(stored.origin), info, folder))
