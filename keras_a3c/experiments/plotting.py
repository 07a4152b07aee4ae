"""The public `plot` function."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from keras_a3c.datasets.plotting import draw_episode
from keras_a3c.errors import ConfigError
from keras_a3c.experiments.curves import draw_curves
from keras_a3c.serving.loading import PathLike
from keras_a3c.settings import parsers
from keras_a3c.storage.atomic import output_file


class _Plot(Figure):
    """A figure that a notebook shows, though pyplot knows nothing of it."""

    def _repr_png_(self) -> bytes:
        self.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue()


def plot(
    *paths: PathLike | Sequence[PathLike],
    output: PathLike | None = None,
    x: str | None = None,
    y: str | None = None,
    episode: int | None = None,
    imitate_columns: Mapping[str, Any] | None = None,
) -> Figure:
    """Draws the learning curves of run folders, or an episode of a log. Returns the figure.

    Args:
        output: a .png, .svg or .pdf to write.
        x, y: for curves: `steps` or `time`, and `training` or `evaluation`. By default the first.
        episode, imitate_columns: for a log: which episode, and its own names for its columns.
    """
    flat = [path for each in paths for path in (each if isinstance(each, list | tuple) else [each])]
    found = [Path(parsers.parse_flag("path", parsers.path, path)) for path in flat]
    if not found:
        raise ConfigError("plot needs run folders, or a log.")
    if output and Path(output).suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise ConfigError(f"--output={output}: expected a name that ends in .png, .svg or .pdf.")
    is_log, figure = len(found) == 1 and found[0].is_file(), _Plot(layout="constrained")
    others = (
        {"x": x, "y": y} if is_log else {"episode": episode, "imitate_columns": imitate_columns}
    )
    for name in (name for name, value in others.items() if value is not None):
        raise ConfigError(f"--{name} does not apply to {'a log' if is_log else 'learning curves'}.")
    if is_log:
        draw_episode(figure, found[0], episode or 0, imitate_columns or {})
    else:
        x = parsers.parse_flag("x", parsers.choice("steps", "time"), x or "steps")
        scores = parsers.parse_flag("y", parsers.choice("training", "evaluation"), y or "training")
        draw_curves(figure, found, "step" if x == "steps" else "seconds", scores)
    if output:
        with output_file("output", Path(output).expanduser()) as file:
            figure.savefig(file, dpi=120)
    return figure
