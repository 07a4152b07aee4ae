"""The charts of a report, as SVG. Each is narrow enough to read on a phone."""

import functools
import io
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

# Each also has a line style of its own, for print with no colour.
POLICY: dict[str, Any] = {"color": "#1c5db8", "linestyle": "-", "linewidth": 2.0}
BASELINE: dict[str, Any] = {"color": "#e07b1a", "linestyle": "--", "linewidth": 1.3}
RANDOM: dict[str, Any] = {"color": "#777777", "linestyle": ":"}
TRAINING: dict[str, Any] = {"color": "#9dbce6", "linestyle": "-"}
_WIDTH, _LONGEST_LABEL, _MANY_TURNS = 4.2, 34, 50
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "report",
    "text.parse_math": False,
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.titlelocation": "left",
    "axes.titlesize": 9.5,
    "axes.titlepad": 3,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "lines.linewidth": 1.5,
}


class Line(NamedTuple):
    """With no `x`, it is level at `y`. `band` has the ends of each point's interval."""

    label: str
    x: Any
    y: Any
    style: Mapping[str, Any]
    band: Any = None


def _chart(draw: Callable[..., float]) -> Callable[..., Markup]:
    """Takes a function that draws on a figure and returns its height. The result returns SVG."""

    @functools.wraps(draw)
    def as_svg(*arguments: Any, **options: Any) -> Markup:
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text
            figure, text = Figure(layout="constrained"), io.StringIO()
            figure.set_size_inches(_WIDTH, draw(figure, *arguments, **options))
            unstamped = dict.fromkeys(("Creator", "Date", "Format", "Type"))
            figure.savefig(text, format="svg", metadata=unstamped)
        # matplotlib has escaped every label.
        return Markup("<svg" + text.getvalue().partition("<svg")[2])

    return as_svg


@_chart
def curves(
    figure: Figure, lines: Sequence[Line], x_label: str, y_label: str, *, shares: bool = False
) -> float:
    axes = figure.subplots()
    _draw_lines(axes, lines, marks_points=True)
    axes.set(xlabel=_short(x_label), ylabel=y_label)
    if x_label == "Steps":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.set_xlim(0, None)
    if shares:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.set_ylim(-0.04, 1.04)
    _legend(figure, axes)
    return 2.9


@_chart
def strips(figure: Figure, scores: Sequence[Line]) -> float:
    """Draws a dot for each episode's score, and a bar at their mean."""
    panels = figure.subplots(len(scores), sharex=True, squeeze=False)[:, 0]
    for axes, line in zip(panels, scores, strict=True):
        heights, colour = np.random.default_rng(0).random(len(line.y[:500])), line.style["color"]
        axes.plot(line.y[:500], heights, "o", color=colour, alpha=0.45, markersize=4, mew=0)
        axes.axvline(float(np.mean(line.y)), color="black")
        axes.set(title=_short(line.label), yticks=[], ylim=(-0.3, 1.3))
        axes.spines["left"].set_visible(False)
    panels[-1].set_xlabel("Score of an episode")
    return 0.8 + 0.7 * len(scores)


@_chart
def episode(figure: Figure, panels: Mapping[str, Sequence[Line]]) -> float:
    all_axes = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    for axes, (title, lines) in zip(all_axes, panels.items(), strict=True):
        # The last step also gets a width.
        lines = [x._replace(x=[*x.x, x.x[-1] + 1], y=[*x.y, x.y[-1]]) for x in lines]
        _draw_lines(axes, list(map(_thin_if_jagged, lines)), drawstyle="steps-post")
        axes.set_title(_short(title))
        is_whole = all(np.array_equal(x.y, np.round(x.y), equal_nan=True) for x in lines)
        axes.yaxis.set_major_locator(MaxNLocator(2, integer=is_whole))
    all_axes[-1].set_xlabel("Step")
    all_axes[-1].xaxis.set_major_locator(MaxNLocator(5, integer=True))
    _legend(figure, all_axes[0])
    return 0.8 + 0.75 * len(panels)


@_chart
def bars(figure: Figure, shares: Mapping[str, float]) -> float:
    axes, places = figure.subplots(), range(len(shares))
    drawn = axes.barh(places, list(shares.values()), color=POLICY["color"])
    axes.bar_label(drawn, list(map(percent, shares.values())), padding=3)
    axes.set_yticks(places, [_short(name, 28) for name in shares])
    axes.set(xlabel="Change in the action", xticks=[], xlim=(0, 1.3 * max(shares.values()) or 1))
    axes.invert_yaxis()
    axes.grid(False)
    return 0.5 + 0.24 * len(shares)


def percent(share: float) -> str:
    """Keeps two digits of a small share, which would otherwise read as 0."""
    return f"{np.format_float_positional(100 * share, 2, fractional=False, trim='-')}%"


def _draw_lines(axes: Axes, lines: Sequence[Line], marks_points: bool = False, **more: Any) -> None:
    for line in lines:
        # A rule is named without its module.
        style = {**line.style, "label": _short(line.label.rpartition(":")[2], 22), **more}
        if line.x is None:
            axes.axhline(line.y, **style)
            continue
        marked = marks_points and len(line.x) <= 30
        axes.plot(line.x, line.y, marker="o" * marked, markersize=3.5, **style)
        if line.band is not None:
            axes.fill_between(
                line.x, *np.transpose(line.band), color=style["color"], alpha=0.15, lw=0
            )


def _thin_if_jagged(line: Line) -> Line:
    """A line that keeps turning would fill its panel at the usual width."""
    changes = np.diff(line.y)
    turns = np.count_nonzero(np.diff(np.sign(changes[changes != 0])))
    return line._replace(style={**line.style, "linewidth": 0.5}) if turns > _MANY_TURNS else line


def _legend(figure: Figure, axes: Axes) -> None:
    lines = axes.get_lines()
    figure.legend(lines, [str(x.get_label()) for x in lines], loc="outside upper center", ncols=2)


def _short(text: str, length: int = _LONGEST_LABEL) -> str:
    """Shortens a label in its middle, since names often differ only at their ends."""
    text = re.sub(r"^observation_(?=\D)", "", text)  # the key of a Dict says enough
    text = "".join(each if each.isprintable() else " " for each in text)
    return text if len(text) <= length else f"{text[: length // 2 - 1]}…{text[-(length // 2) :]}"
