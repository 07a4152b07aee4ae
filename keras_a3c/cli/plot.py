"""Draws runs' learning curves, or an episode of a log.

Runs that differ only by seed form one curve with a band."""

from typing import Any

from keras_a3c.errors import ConfigError
from keras_a3c.settings import parsers
from keras_a3c.settings.option import Option

USAGE = "plot RUN_DIR...|LOG.csv --output FILE [flags]"
OPTIONS = {
    "output": Option(parsers.path, None, "The .png, .svg or .pdf to write."),
    "x": Option(parsers.choice("steps", "time"), "steps", "The horizontal axis: steps or time."),
    "y": Option(
        parsers.choice("training", "evaluation"), "training", "The scores: training or evaluation."
    ),
    "episode": Option(parsers.integer(0), 0, "Which episode of a log to draw."),
    "imitate_columns": Option(
        parsers.json_object, {}, 'As for `train`, a log\'s own names: {"episode": "batch"}.'
    ),
}


def run(positional: list[str], flags: dict[str, Any]) -> None:
    if not positional or flags.get("output") is None:
        raise ConfigError(f"Expected run folders or a log, and --output. Usage: keras-a3c {USAGE}")
    from keras_a3c.experiments.plotting import plot

    plot(*positional, **flags)
    print(flags["output"])
