"""Draws learning curves. Runs that differ only by seed make one curve with a band."""

import collections
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from keras_a3c.errors import ConfigError
from keras_a3c.settings import parsers
from keras_a3c.settings.config import EARLIER_VALUES
from keras_a3c.storage.atomic import output_file
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.storage.tables import read_rows

_POINTS = 100
# These say where a run is kept or how it is watched, not how it learns.
_IGNORED = {
    "seed",
    "export_dir",
    "max_seconds",
    "stats_interval",
    "checkpoint_interval",
    "eval_interval",
    "eval_episodes",
    "display",
    "monitor",
}


class Curve(NamedTuple):
    label: str
    x: np.ndarray
    # [runs, points]. A run that has ended holds its last score: were it dropped, the mean
    # would fall whenever a good seed stops early.
    scores: np.ndarray
    ends: np.ndarray  # [runs]


def read_curves(run_dirs: Sequence[Path], axis: str) -> list[Curve]:
    """Returns the training scores of each setting, against `step` or `seconds`."""
    groups: dict[tuple[tuple[str, str], ...], list[np.ndarray]] = collections.defaultdict(list)
    for folder in map(RunFolder, run_dirs):
        if not folder.config_file.is_file() or not folder.episodes_file.is_file():
            raise ConfigError(
                f"{folder.path} is not a run folder with config.flags and episodes.csv."
            )
        episodes = np.array(list(read_rows(folder.episodes_file, (axis, "score"))))
        if not len(episodes):
            raise ConfigError(f"{folder.path} has not finished an episode yet.")
        settings = (EARLIER_VALUES | folder.read_settings()).items()
        groups[
            tuple(sorted((k, parsers.to_text(v)) for k, v in settings if k not in _IGNORED))
        ].append(episodes)
    shared = set.intersection(*map(set, groups))
    return [_curve(_label(dict(key), shared, len(runs)), runs) for key, runs in groups.items()]


def plot(run_dirs: Sequence[Path], output: Path, axis: str) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    if output.suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
        raise ConfigError(f"--output={output}: expected a name that ends in .png, .svg or .pdf.")
    axes = figure.subplots()
    curves, lines = read_curves(run_dirs, axis), []
    for curve in curves:
        scores = np.ma.masked_invalid(curve.scores)
        lines += axes.plot(
            curve.x, scores.mean(axis=0), linewidth=2, marker="." if len(curve.x) < 5 else ""
        )
        if len(scores) > 1:
            colour = lines[-1].get_color()
            axes.fill_between(
                curve.x,
                scores.min(axis=0),
                scores.max(axis=0),
                color=colour,
                alpha=0.15,
                linewidth=0,
            )
            own_spans = np.ma.masked_where(curve.x > curve.ends[:, None], scores)
            axes.plot(curve.x, own_spans.T, color=colour, alpha=0.5, linewidth=0.6)
    axes.set(
        xlabel="Agent steps" if axis == "step" else "Seconds",
        ylabel="Training score",
        xlim=(0, None),
    )
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.3)
    for text in axes.legend(lines, [curve.label for curve in curves], fontsize="small").get_texts():
        text.set_parse_math(False)  # a `$` in a user's setting is just a character
    with output_file("output", output) as file:
        figure.savefig(file, dpi=120)


def _curve(label: str, runs: list[np.ndarray]) -> Curve:
    ends = np.array([run[:, 0].max() for run in runs])
    # Bins wide enough to hold a few episodes each.
    edges = np.linspace(0, ends.max(), int(np.clip(min(map(len, runs)) / 4, 1, _POINTS)) + 1)
    centres, rows = (edges[1:] + edges[:-1]) / 2, []
    for run in runs:
        counts = np.histogram(run[:, 0], edges)[0]
        totals = np.histogram(run[:, 0], edges, weights=run[:, 1])[0]
        filled = counts > 0
        rows.append(
            np.interp(centres, centres[filled], totals[filled] / counts[filled], left=np.nan)
        )
    return Curve(label, centres, np.array(rows), ends)


def _label(settings: dict[str, str], shared: set[tuple[str, str]], runs: int) -> str:
    name = f"{settings.pop('env_id', '')} {settings.pop('algorithm', '')}"
    own = [f"{key}={value[:30]}" for key, value in settings.items() if (key, value) not in shared]
    own.sort(key=lambda text: not text.startswith("preset="))
    details = ", ".join(own[:3]) + (", ..." if len(own) > 3 else "")
    return " ".join(filter(None, [name, details, f"({runs} seeds)" if runs > 1 else ""]))
