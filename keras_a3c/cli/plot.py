"""Draws runs' learning curves, or an episode of a log.

Runs that differ only by seed form one curve with a band."""

from pathlib import Path
from typing import Any

from keras_a3c.cli.options import with_defaults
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
    given, flags = set(flags), with_defaults(OPTIONS, flags)
    if not positional or flags["output"] is None:
        raise ConfigError(f"Expected run folders or a log, and --output. Usage: keras-a3c {USAGE}")
    from matplotlib.backend_bases import FigureCanvasBase

    from keras_a3c.datasets.plotting import episode_figure
    from keras_a3c.experiments.curves import curves_figure
    from keras_a3c.storage.atomic import output_file

    paths, output = list(map(Path, positional)), Path(flags["output"])
    if output.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise ConfigError(f"--output={output}: expected a name that ends in .png, .svg or .pdf.")
    is_log = len(paths) == 1 and paths[0].is_file()
    for name in given & ({"x", "y"} if is_log else {"episode", "imitate_columns"}):
        raise ConfigError(f"--{name} does not apply to {'a log' if is_log else 'learning curves'}.")
    if is_log:
        figure = episode_figure(paths[0], flags["episode"], flags["imitate_columns"])
    else:
        figure = curves_figure(paths, "step" if flags["x"] == "steps" else "seconds", flags["y"])
    with output_file("output", output) as file:
        figure.savefig(file, dpi=120)
    print(flags["output"])
