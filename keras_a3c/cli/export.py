"""Writes a run's policy as the next numbered SavedModel, or as one ONNX or LiteRT file.

With --output, RUN_DIR may also be a SavedModel or a folder of numbered versions."""

from pathlib import Path
from typing import Any

from keras_a3c.cli.options import CHECKPOINT, PLAYING, ROLE, single_path, with_defaults
from keras_a3c.errors import ConfigError
from keras_a3c.settings import parsers
from keras_a3c.settings.option import Option

USAGE = "export RUN_DIR [flags]"
OPTIONS = (
    {
        "export_dir": Option(
            parsers.optional(parsers.path),
            None,
            "The folder of versions. None: saved_models/<the run folder's name>, then any -ROLE.",
        ),
        "output": Option(
            parsers.optional(parsers.path),
            None,
            "A .onnx or .tflite file to write instead of a SavedModel, with FILE.json beside it.",
        ),
    }
    | ROLE
    | CHECKPOINT
    | {"greedy": PLAYING["greedy"]}
)


def run(positional: list[str], flags: dict[str, Any]) -> None:
    path, flags = single_path(positional, USAGE), with_defaults(OPTIONS, flags)
    if flags["output"] and flags["export_dir"]:
        raise ConfigError("Give --output for one file, or --export_dir for a SavedModel. Not both.")
    from keras_a3c.serving.exporting import export_stored

    name = "-".join(filter(None, [Path(path).resolve().name, flags["role"]]))
    default = Path("saved_models", name.replace("/", "_"))
    output = Path(flags["output"] or flags["export_dir"] or default)
    options: dict[str, Any] = {
        name: flags.get(name) for name in ("checkpoint", "greedy", "role", "trust")
    }
    print(export_stored(path, output, bool(flags["output"]), **options))
