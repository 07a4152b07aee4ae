"""Draws one episode of a recorded log: its observations, actions, rewards and `info` over time."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from keras_a3c.console import say
from keras_a3c.datasets.columns import (
    AGENT,
    DONE,
    EPISODE,
    INFO_PREFIX,
    REWARD,
    STEP,
    TERMINATED,
    TRUNCATED,
    loosely,
)
from keras_a3c.datasets.table import Table
from keras_a3c.errors import ConfigError

_KINDS = ("observation", "action", REWARD, INFO_PREFIX)
_NOT_DRAWN = ("action_mask", TERMINATED, TRUNCATED, DONE)
_MAX_PANELS_OF_A_KIND = 8


def draw_episode(figure: Figure, path: Path, episode: int, renamed: Mapping[str, Any]) -> None:
    """Each number has a panel, since units differ. Each agent of a team has a line.

    Args:
        episode: a label in the log's column of episodes, or else a place among them, from 0.
        renamed: as `--imitate_columns`. It says which columns label the episodes and the steps.
    """
    names = {key: str(renamed.get(key, key)) for key in (EPISODE, STEP, AGENT)}
    table = Table(path, (*names.values(), REWARD))
    found = {key: table.find(name) for key, name in names.items()}
    for key in (key for key in found.keys() & renamed.keys() if found[key] is None):
        raise ConfigError(table.lacks(names[key]))
    if found[EPISODE] is None:
        say("""All rows are drawn. To pick one episode: --imitate_columns='{"episode": "NAME"}'""")
    drawn = _columns_to_draw(table, set(found.values()))
    labels = [index for key in (EPISODE, AGENT) if (index := found[key]) is not None]
    numeric = [*drawn, *([] if (step := found[STEP]) is None else [step])]
    chunks = list(table.chunks(numeric, labels, fillers=dict.fromkeys(drawn, np.nan)))
    groups = _groups_of_episode(table, episode, has_episodes=found[EPISODE] is not None)
    figure.set_size_inches(8, 0.8 + 0.9 * len(drawn))
    panels = figure.subplots(len(drawn), sharex=True, squeeze=False)[:, 0]
    for group in groups:
        rows = np.concatenate([numbers[of_row == group] for _, numbers, of_row in chunks])
        steps = np.arange(len(rows)) if step is None else rows[:, -1]
        order = np.argsort(steps, kind="stable")
        for axes, values in zip(panels, rows.T, strict=False):
            axes.step(steps[order], values[order], where="post", linewidth=1)
    for index, axes in zip(drawn, panels, strict=True):
        axes.set_ylabel(table.names[index], rotation=0, ha="right", va="center", parse_math=False)
        axes.grid(alpha=0.3)
    panels[-1].set_xlabel("Step" if found[EPISODE] is None else f"Step of episode {episode}")


def _columns_to_draw(table: Table, labelling: set[int | None]) -> list[int]:
    """Returns some columns of each kind. Those with names of the log's own are one more kind."""
    kinds: dict[str, list[int]] = {kind: [] for kind in ("", *_KINDS)}
    for index in table.numeric_columns():
        name = loosely(table.names[index])
        if index not in labelling and not name.startswith(_NOT_DRAWN):
            kinds[next(filter(name.startswith, _KINDS), "")].append(index)
    drawn = [index for each in kinds.values() for index in each[:_MAX_PANELS_OF_A_KIND]]
    if not drawn:
        raise ConfigError(f"{table.path} has no column of numbers to draw.")
    if left_out := sum(map(len, kinds.values())) - len(drawn):
        say(f"{left_out} columns are not drawn: a plot has {_MAX_PANELS_OF_A_KIND} of each kind.")
    return drawn


def _groups_of_episode(table: Table, episode: int, *, has_episodes: bool) -> list[int]:
    """Returns the table's groups of rows that belong to an episode: one for each agent."""
    labels = [key[0] if has_episodes else "0" for key in table.groups]
    distinct = list(dict.fromkeys(labels))
    wanted = [each for each in distinct if re.fullmatch(rf"0*{episode}([.,]0*)?", each)]
    if not (wanted := wanted or distinct[episode : episode + 1]):
        raise ConfigError(f"{table.path} has no episode {episode}.")
    return [group for group, label in enumerate(labels) if label == wanted[0]]
