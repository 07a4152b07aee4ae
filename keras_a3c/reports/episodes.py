"""The section that shows single episodes, with the policy and its baseline on the same axes."""

from collections.abc import Mapping, Sequence

import numpy as np

from keras_a3c.console import figure
from keras_a3c.datasets.columns import AGENT, INFO_PREFIX, REWARD, STEP
from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.envs.spaces.leaves import Arrays
from keras_a3c.reports import charts
from keras_a3c.reports.charts import Line
from keras_a3c.reports.parts import Chart
from keras_a3c.reports.playing import Played

_ACTIONS, _INPUTS, _NUMBERS = 2, 3, 2  # the most panels of each kind


def typical(episodes: Sequence[Episode]) -> Episode:
    return sorted(episodes, key=lambda each: each.score)[len(episodes) // 2]


def episode_charts(played: Played, worst: int, role: str, inputs: Sequence[str]) -> list[Chart]:
    """Draws the median episode and the `worst` ones. `inputs` are the most important first."""
    if not (episodes := [each for each in played.episodes if each.steps]):
        return []
    chosen = {typical(episodes).number: "A typical episode"}
    for each, name in zip(
        sorted(episodes, key=lambda x: x.score)[:worst],
        ("The worst", "The second worst"),
        strict=False,
    ):
        if each.score < typical(episodes).score:
            chosen[each.number] = name
    own, its = ({x.number: x for x in side} for side in (episodes, played.baseline_episodes))
    baseline = played.result.baseline.name if played.result.baseline else ""
    drawn = []
    for number, name in chosen.items():
        episode, other = own[number], its.get(number)
        sides = [("policy", _first_agents(episode), charts.POLICY)]
        scores = f"the policy scores {figure(episode.score)}"
        if other and other.steps:
            sides.append((baseline, _first_agents(other), charts.BASELINE))
            scores += f", and {baseline} {figure(other.score)}"
        panels = {
            "Return so far": [
                Line(label, x[STEP], np.cumsum(x[REWARD]), style) for label, x, style in sides
            ]
        }
        for column in _columns([steps for _, steps, _ in sides], inputs, played.result.constraints):
            panels[column] = [
                Line(k, x[STEP], _numbers(x[column]), style) for k, x, style in sides if column in x
            ]
        caption = f"{name}{f' as {role}' * bool(role)}, with seed {episode.seed}: {scores}."
        drawn.append(Chart(caption, charts.episode(panels)))
    return drawn


def _first_agents(episode: Episode) -> Arrays:
    """Returns the steps of the first agent that the policy played."""
    steps = dict(episode.steps)
    if AGENT not in steps:
        return steps
    return {name: column[steps[AGENT] == steps[AGENT].min()] for name, column in steps.items()}


def _columns(sides: list[Arrays], inputs: Sequence[str], limits: Mapping[str, object]) -> list[str]:
    """Returns a few columns of each kind, of those that vary."""

    def first(count: int, names: Sequence[str]) -> list[str]:
        chosen: list[str] = []
        for name in (name for name in dict.fromkeys(names) if name in sides[0]):
            values = np.concatenate([_numbers(steps[name]) for steps in sides if name in steps])
            if len(chosen) < count and len(np.unique(values[np.isfinite(values)])) > 1:
                chosen.append(name)
        return chosen

    names = list(sides[0])
    numbers = [INFO_PREFIX + x for x in limits] + [x for x in names if x.startswith(INFO_PREFIX)]
    actions = [name for name in names if name.startswith("action") and "mask" not in name]
    return first(_ACTIONS, actions) + first(_INPUTS, inputs) + first(_NUMBERS, numbers)


def _numbers(column: np.ndarray) -> np.ndarray:
    """A column of `info` is text, which is empty where a step lacks that number."""
    return (
        np.where(column == "", "nan", column).astype(float)
        if column.dtype.kind == "U"
        else column.astype(float)
    )
