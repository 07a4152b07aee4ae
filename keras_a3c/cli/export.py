"""Writes a run's policy as the next numbered SavedModel, or as one ONNX or LiteRT file.

With --output, RUN_DIR may also be a SavedModel or a folder of versions."""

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
        ),
        "output": Option(
            parsers.optional(parsers.path),
            None,
            "A .onnx or .tflite file to write instead, with FILE.json beside it.",
        ),
    }
    | CHECKPOINT
    | {"greedy": PLAYING["greedy"]}
)


def run(positional: list[str], flags: dict[str, Any]) -> None:
    path, flags = single_path(positional, USAGE), with_defaults(OPTIONS, flags)
    if flags["output"] and flags["export_dir"]:
        raise ConfigError("Give --output for one file, or --export_dir for a SavedModel. Not both.")
    from keras_a3c.serving.files.formats import format_of
    from keras_a3c.serving.loading import open_policy
    from keras_a3c.storage.exports import check_export_dir, check_export_name

    stored = open_policy(path, flags["checkpoint"])
    is_export, config = isinstance(stored.origin, Path), stored.info.config
    config = dataclasses.replace(config, greedy=flags.get("greedy", config.greedy))
    info = dataclasses.replace(stored.info, config=config)
    if flags["output"]:
        format_of(output := Path(flags["output"]))
        network = stored.load_network()
        from keras_a3c.serving.files.export import export_file

        export_file(network, info, output, stored.load_step() if is_export else None)
        print(output)
        return
    if is_export:
        raise ConfigError(f"{path} is already an export. `export` takes a run folder, or --output.")
    folder = Path(flags["export_dir"] or Path("saved_models", Path(path).resolve().name))
    check_export_dir(folder)
    check_export_name("export_dir", str(folder))
    network = stored.load_network()
    from keras_a3c.serving.export import export_policy

    print(export_policy(network, info, folder))
