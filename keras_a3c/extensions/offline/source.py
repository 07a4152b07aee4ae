"""A log in the place of an environment: it is described and read, but never played."""

import dataclasses
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from gymnasium.spaces import Box

from keras_a3c.algorithms.steps import Steps
from keras_a3c.console import counted, figure
from keras_a3c.datasets.log import is_log, read_log
from keras_a3c.envs.batches.interface import Description
from keras_a3c.envs.checks.probe import ProbeResult
from keras_a3c.envs.factory import EnvFactory
from keras_a3c.envs.simulations.clock import Clock
from keras_a3c.envs.spaces.leaves import Leaf
from keras_a3c.errors import ConfigError
from keras_a3c.extensions.offline.spaces import find_spaces
from keras_a3c.settings.config import Config, chosen_settings
from keras_a3c.training.facts import RunFacts


class LogProbe:
    """Has the methods of `Probe`, and plays nothing."""

    def __init__(self, asked: Config) -> None:
        if not is_log(path := Path(asked.imitate or "")):
            fault = "is not one" if path.exists() or ":" in path.name else "does not exist"
            raise ConfigError(
                "With no environment, --imitate has to name a CSV log or a Minari data set, but "
                f"{asked.imitate} {fault}."
            )
        stated = chosen_settings(asked).get("action_space", {})
        found = find_spaces(path, asked.imitate_columns, stated, asked.action_mask)
        self.description = Description(found.spaces, episode_limit=asked.max_episode_length)
        self.factory = EnvFactory(path.name, _no_environment, found.columns)

    def play(self) -> ProbeResult:
        return ProbeResult()

    def check_two_copies(self) -> None: ...

    def close(self) -> None: ...


def _no_environment(**_: Any) -> NoReturn:
    raise ConfigError("A run that learns from a log alone has no environment.")


def load_log(facts: RunFacts) -> Steps:
    """Returns what `read_log` does, with `elapsed`. A log with no rewards gets none."""
    config = dataclasses.replace(facts.config, imitate_columns=facts.env_factory.kwargs)
    clock = (config.elapsed,) if config.elapsed else ()
    log = read_log(config, facts.preprocessor, clock, config.max_episode_length, finds_limit=True)
    if log.first.all():  # each row is a decision with no sequel
        log["terminated"] = log.first
    for name in set(clock) - log.info.keys():
        raise ConfigError(f"--elapsed={name} needs a column of that name in {config.imitate}.")
    unit = config.time_unit
    if config.elapsed and facts.sources["time_unit"] == "Defaults":
        unit = float(np.mean(log.info[config.elapsed], dtype=np.float64)) or unit
    return log.with_columns(elapsed=Clock(config.elapsed, unit).of_log(log.info, len(log.first)))


def describe_log(facts: RunFacts, log: Steps) -> dict[str, str]:
    """Says how the log was read, as phrases by their subjects."""
    columns, starts = facts.env_factory.kwargs, np.flatnonzero(log.first)
    lengths, endings = np.diff(starts, append=len(log.first)), int(log.terminated.sum())
    phrases = {role: ", ".join(columns[role]) for role in ("observation", "action") if columns}
    ranges = "; ".join(map(_range_of, facts.env_spaces.actions))
    if columns and not facts.config.algorithm_settings["action_space"].strip("{}"):
        ranges += ", as in the log. --action_space states others"
    ending = f"{endings:,} terminate, and the others count as cut short"
    if not endings:
        ending = "all count as cut short. A column `terminated` marks those that really ended"
    rewards = "none, so the log is only cloned"
    if "rewards" in log:
        mean = float(np.sum(log.rewards, dtype=np.float64)) / len(starts)
        rewards = f"{figure(mean)} in the mean episode"
    return {f"{role} columns": names for role, names in phrases.items()} | {
        "actions": ranges,
        "episodes": f"{len(starts):,}, of {lengths.min():,} to {counted(lengths.max(), 'step')}; "
        + ending,
        "rewards": rewards,
    }


def _range_of(leaf: Leaf) -> str:
    if isinstance(leaf.space, Box):
        kind, lows, highs = "amounts", leaf.space.low.ravel(), leaf.space.high.ravel()
    else:
        counts, lows = leaf.choices()
        kind, highs = "choices", lows + counts - 1
    ranges = dict.fromkeys(
        f"{low:.4g} to {high:.4g}" for low, high in zip(lows, highs, strict=True)
    )
    return f"{kind} from {', '.join(ranges):.200}"
