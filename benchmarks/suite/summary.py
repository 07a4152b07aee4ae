"""The suite's figures and its picture, from rows of results."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import stats

from benchmarks.suite.tasks import FAMILIES, PUBLIC, TASKS

OURS = "keras-a3c"


class Row(NamedTuple):
    trainer: str
    task: str
    seed: int
    score: float
    steps: int
    needed: int | None = None  # the step of the first evaluation with a share of 0.9

    @property
    def share(self) -> float:
        return TASKS[self.task].share(self.score)


def shares_of(rows: Sequence[Row], trainer: str) -> dict[str, list[float]]:
    """Returns each seed's share, for the public tasks that were run."""
    shares = {
        name: [x.share for x in rows if (x.trainer, x.task) == (trainer, name)] for name in PUBLIC
    }
    return {name: each for name, each in shares.items() if each}


def describe(shares: dict[str, list[float]]) -> str:
    """The interval comes from resampling tasks, so it says what to expect on others like them."""
    means = np.array([np.mean(each) for each in shares.values()])
    resampled = np.random.default_rng(0).choice(means, (10_000, len(means)))
    figures = []
    for name, cut in {"mean": 0, "interquartile mean": 0.25}.items():
        low, high = np.quantile(stats.trim_mean(resampled, cut, axis=1), [0.025, 0.975])
        figures.append(f"{name} {stats.trim_mean(means, cut):.2f} ({low:.2f} to {high:.2f})")
    counts = (
        f"{np.sum(means >= 0.9)} of {len(means)} reach 0.9, and {np.sum(means < 0.2)} are under 0.2"
    )
    return f"{', '.join(figures)}; {counts}"


def draw(rows: Sequence[Row], path: Path) -> None:
    """Draws a bar for each task, and a mark for each of our seeds and for each peer."""
    from matplotlib.figure import Figure

    own = shares_of(rows, OURS)
    names, figure = list(own), Figure(figsize=(11, 4.2), layout="constrained")
    axes = figure.subplots()
    for family, tasks in FAMILIES.items():
        if shown := [name for name in names if name in tasks]:
            heights = [np.mean(own[name]) for name in shown]
            axes.bar(list(map(names.index, shown)), heights, alpha=0.65, label=family)
    trainers = dict.fromkeys([OURS, *(row.trainer for row in rows)])
    for trainer, marker in zip(trainers, "_xo", strict=False):
        shares = shares_of(rows, trainer)
        points = [(place, x) for place, name in enumerate(names) for x in shares.get(name, ())]
        label = "each seed" if trainer == OURS else f"{trainer}'s PPO"
        axes.plot(*zip(*points, strict=True), f"k{marker}", fillstyle="none", label=label)
    axes.set_xticks(range(len(names)), names, rotation=50, ha="right", rotation_mode="anchor")
    axes.set(ylabel="Share of a good score", ylim=(-0.03, 1.03), xlim=(-0.7, len(names) - 0.3))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(path, dpi=110)
