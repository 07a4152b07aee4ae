"""Draws learning curves. Runs that differ only by seed make one curve with a band."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from keras_a3c.errors import ConfigError
from keras_a3c.experiments.groups import Group, by_seed, find_groups
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.storage.tables import read_rows

_MAX_BINS = 100
_EPISODES_PER_BIN = 4  # on average at least this many, in the run with the fewest episodes


class Curve(NamedTuple):
    """The learning curves of one group's seeds, at shared points on the horizontal axis."""

    label: str
    x: np.ndarray  # [points]
    # [seeds, points]. NaN before a seed's first score. After a seed has ended it keeps its last
    # score, or the mean would fall whenever a good seed stops early.
    scores: np.ndarray
    ends: np.ndarray  # [seeds], the x at which each seed ended


def read_curves(run_dirs: Sequence[Path], axis: str, scores: str = "training") -> list[Curve]:
    """Returns each group's `training` or `evaluation` scores, against `step` or `seconds`."""
    named, curves = set(run_dirs), []
    for group in find_groups(run_dirs):
        seeds = [
            [rows for run in attempts if len(rows := _read(run, axis, scores, run.path in named))]
            for attempts in by_seed(group.runs)
        ]
        if seeds := [attempts for attempts in seeds if attempts]:
            resample = _binned if scores == "training" else _interpolated
            x, by_run = resample([run for attempts in seeds for run in attempts])
            parts = np.split(by_run, np.cumsum([len(attempts) for attempts in seeds])[:-1])
            means = np.array([part.mean(axis=0) for part in parts])
            ends = np.array([max(run[:, 0].max() for run in attempts) for attempts in seeds])
            curves.append(Curve(_label(group, len(seeds)), x, means, ends))
    if not curves:
        raise ConfigError(f"None of these runs has {scores} scores yet.")
    return curves


def draw_curves(figure: Figure, run_dirs: Sequence[Path], axis: str, y: str) -> None:
    """Draws each group's mean, with a band from its lowest to its highest seed."""
    figure.set_size_inches(7, 4)
    axes = figure.subplots()
    curves, lines = read_curves(run_dirs, axis, y), []
    for curve in curves:
        scores = np.ma.masked_invalid(curve.scores)
        marker = "." if len(curve.x) < 5 else ""
        lines += axes.plot(curve.x, scores.mean(axis=0), linewidth=2, marker=marker)
        if len(scores) > 1:
            colour, low, high = lines[-1].get_color(), scores.min(axis=0), scores.max(axis=0)
            axes.fill_between(curve.x, low, high, color=colour, alpha=0.15, linewidth=0)
            until_ended = np.ma.masked_where(curve.x > curve.ends[:, None], scores)
            axes.plot(curve.x, until_ended.T, color=colour, alpha=0.5, linewidth=0.6)
    x_label = "Agent steps" if axis == "step" else "Seconds"
    axes.set(xlabel=x_label, ylabel=f"{y.capitalize()} score", xlim=(0, None))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.3)
    for text in axes.legend(lines, [curve.label for curve in curves], fontsize="small").get_texts():
        text.set_parse_math(False)  # a `$` in a user's setting is just a character


def _read(folder: RunFolder, axis: str, scores: str, required: bool) -> np.ndarray:
    """Returns a run's (x, score) rows in order. A run without any is an error if `required`."""
    file, column, event = {
        "training": (folder.episodes_file, "score", "an episode"),
        "evaluation": (folder.evaluations_file, "mean", "an evaluation"),
    }[scores]
    rows = sorted(read_rows(file, (axis, column))) if file.is_file() else []
    if required and not rows:
        raise ConfigError(f"{folder.path} has not finished {event} yet.")
    return np.array(rows)


def _binned(runs: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the centres of equal bins [points], and each run's mean in them [runs, points]."""
    bins = int(np.clip(min(map(len, runs)) / _EPISODES_PER_BIN, 1, _MAX_BINS))
    edges = np.linspace(0, max(run[:, 0].max() for run in runs), bins + 1)
    centres, rows = (edges[1:] + edges[:-1]) / 2, []
    for run in runs:
        counts = np.histogram(run[:, 0], edges)[0]
        totals = np.histogram(run[:, 0], edges, weights=run[:, 1])[0]
        filled = counts > 0
        means = totals[filled] / counts[filled]
        rows.append(np.interp(centres, centres[filled], means, left=np.nan))
    return centres, np.array(rows)


def _interpolated(runs: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Returns every x that any run has [points], and each run's score there [runs, points]."""
    x = np.unique(np.concatenate([run[:, 0] for run in runs]))
    return x, np.array([np.interp(x, run[:, 0], run[:, 1], left=np.nan) for run in runs])


def _label(group: Group, seeds: int) -> str:
    """Returns a legend entry: the task, the algorithm, and up to three differing settings."""
    title_keys = ("env_id", "algorithm")
    task, algorithm = (group.settings.get(key, "") for key in title_keys)
    if task == "none":  # its environment was a function with no importable name
        task = group.runs[0].path.resolve().name
    name = f"{task} {algorithm}"
    flags = [f"{key}={value}" for key, value in group.labels.items() if key not in title_keys]
    flags.sort(key=lambda text: not text.startswith("preset="))
    details = ", ".join(flags[:3]) + (", ..." if len(flags) > 3 else "")
    return " ".join(filter(None, [name, details, f"({seeds} seeds)" if seeds > 1 else ""]))
