"""Draws learning curves. Runs that differ only by seed form one curve with a band."""

from pathlib import Path
from typing import Any

from keras_a3c.cli.options import with_defaults
from keras_a3c.errors import ConfigError
from keras_a3c.settings import parsers
from keras_a3c.settings.option import Option

USAGE = "plot RUN_DIR... --output FILE [flags]"
OPTIONS = {
    "output": Option(parsers.path, None, "The .png, .svg or .pdf to write."),
    "x": Option(parsers.choice("steps", "time"), "steps", "The horizontal axis: steps or time."),
    "y": Option(
        parsers.choice("training", "evaluation"), "training", "The scores: training or evaluation."
    ),
}


def run(positional: list[str], flags: dict[str, Any]) -> None:
    flags = with_defaults(OPTIONS, flags)
    if not positional or flags["output"] is None:
        raise ConfigError(f"Expected run folders and --output. Usage: keras-a3c {USAGE}")
    from keras_a3c.experiments.curves import plot

    axis = "step" if flags["x"] == "steps" else "seconds"
    plot(list(map(Path, positional)), Path(flags["output"]), axis, flags["y"])
    print(flags["output"])
