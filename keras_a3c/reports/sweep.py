"""Plays a policy and its baseline under several values of one argument of the environment."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from keras_a3c.console import say
from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.envs.info import SUCCESS_NAMES
from keras_a3c.errors import ConfigError
from keras_a3c.evaluation.environment import Match
from keras_a3c.evaluation.outcomes import count_outcomes, outcome_of
from keras_a3c.policies.source import PolicySource
from keras_a3c.redaction import without_secrets
from keras_a3c.reports.playing import Played, play
from keras_a3c.settings import parsers

_MAX_VALUES = 30


class Sweep(NamedTuple):
    """What was played for each value. The values have no secrets."""

    argument: str
    values: list[Any]
    played: list[Played]


def checked_sweep(given: Any) -> tuple[str, list[Any]] | None:
    """Takes the value of `--sweep`, and returns its argument and that argument's values."""
    if not (sweep := parsers.parse_flag("sweep", parsers.json_object, given)):
        return None
    [(argument, values), *others] = sweep.items()
    if others or not isinstance(values, list | tuple) or not 0 < len(values) <= _MAX_VALUES:
        raise ConfigError(
            f'--sweep takes one argument with a list of 1 to {_MAX_VALUES} values, as in {{"gear": '
            "[0.5, 1, 2]}."
        )
    return argument, list(values)


def play_sweep(match: Match, baseline: PolicySource, argument: str, values: list[Any]) -> Sweep:
    shown, played = [without_secrets({argument: x})[argument] for x in values], []
    for value, label in zip(values, shown, strict=True):
        say(f"Playing with {argument}={label!r}.")
        factory = dataclasses.replace(
            match.factory, kwargs=match.factory.kwargs | {argument: value}
        )
        played.append(play(match._replace(factory=factory, most_steps=None), baseline))
    return Sweep(argument, shown, played)


def failure_shares(sides: Sequence[Sequence[Episode]]) -> tuple[str, list[float]]:
    """Says what counts as a failure among all these episodes, and returns each side's share."""
    episodes = [episode for side in sides for episode in side]
    flag = next((name for name in SUCCESS_NAMES if any(name in x.info for x in episodes)), None)
    cut, ended = ([x.score for x in episodes if x.truncated == kind] for kind in (True, False))
    if flag:
        meaning = f"info[{flag!r}] is not true at its end"
        failed = [[not x.info.get(flag) for x in side] for side in sides]
    elif count_outcomes(episodes):
        meaning, failed = (
            "it is lost",
            [[outcome_of(x) == "losses" for x in side] for side in sides],
        )
    elif not cut or (ended and np.mean(ended) > np.mean(cut)):  # ending is then what it is for
        meaning, failed = "it runs out of time", [[x.truncated for x in side] for side in sides]
    else:
        meaning = "it terminates before its time is up"
        failed = [[not x.truncated for x in side] for side in sides]
    return meaning, [float(np.mean(each)) for each in failed]
