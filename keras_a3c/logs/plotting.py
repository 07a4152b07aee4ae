"""Draws one episode of a recorded log: its observations, actions, rewards and `info` over time."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from keras_a3c.console import say
from keras_a3c.errors import ConfigError
from keras_a3c.logs.columns import AGENT, EPISODE, INFO_PREFIX, REWARD, STEP, loosely
from keras_a3c.logs.table import Table

_KINDS = ("observation", "action", REWARD, INFO_PREFIX)
_MAX_PANELS_OF_A_KIND = 8


def episode_figure(path: Path, episode: int) -> Figure:
    """Each number has a panel, since units differ. Each agent of a team has a line."""
    table = Table(path, (EPISODE, STEP, REWARD))
    episodes, steps, agents = map(table.find, (EPISODE, STEP, AGENT))
    if episodes is None or steps is None:
        missing = table.lacks(EPISODE if episodes is None else STEP)
        raise ConfigError(f"{missing} `plot` draws what `evaluate --record` writes.")
    drawn, left_out = [], 0
    for kind in _KINDS:
        indices = [
            index
            for index, name in enumerate(map(loosely, table.names))
            if name.startswith(kind) and "action_mask" not in name
        ]
        drawn += indices[:_MAX_PANELS_OF_A_KIND]
        left_out += len(indices[_MAX_PANELS_OF_A_KIND:])
    if not drawn:
        raise ConfigError(table.lacks("action"))
    chunks = table.chunks(
        [episodes, steps, *drawn], [] if agents is None else [agents], may_be_empty=drawn
    )
    parts = [np.column_stack([agent, rows])[rows[:, 0] == episode] for _, rows, agent in chunks]
    if not sum(map(len, parts)):
        raise ConfigError(f"{path} has no episode {episode}.")
    if left_out:
        say(f"{left_out} columns are not drawn: a plot has {_MAX_PANELS_OF_A_KIND} of each kind.")
    rows = np.concatenate(parts)
    rows = rows[np.argsort(rows[:, 2], kind="stable")]
    figure = Figure(figsize=(8, 0.8 + 0.9 * len(drawn)), layout="constrained")
    panels = figure.subplots(len(drawn), sharex=True, squeeze=False)[:, 0]
    for column, (index, axes) in enumerate(zip(drawn, panels, strict=True), start=3):
        for agent in np.unique(rows[:, 0]):
            own = rows[rows[:, 0] == agent]
            axes.step(own[:, 2], own[:, column], where="post", linewidth=1)
        axes.set_ylabel(table.names[index], rotation=0, ha="right", va="center", parse_math=False)
        axes.grid(alpha=0.3)
    panels[-1].set_xlabel(f"Step of episode {episode}")
    return figure
