"""The flags and the argument handling that several commands share."""

import functools
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from keras_a3c.errors import ConfigError
from keras_a3c.settings import parsers
from keras_a3c.settings.algorithm_settings import algorithm_options
from keras_a3c.settings.command_line import named_algorithm, parse_arguments
from keras_a3c.settings.config import Config
from keras_a3c.settings.option import AUTO, Option
from keras_a3c.storage.migrations import read_upgraded_flag_file
from keras_a3c.trust import check_stored_code
from keras_a3c.user_code import is_command

TRUST = {
    "trust": Option(
        parsers.boolean,
        False,
        "Follow whatever code, paths, links and operations a stored run or export names.",
        section="The run",
    )
}
ROLE = {
    "role": Option(
        parsers.optional(parsers.text), None, "Whose policy, if the agents have several roles."
    )
}
CHECKPOINT = TRUST | {
    "checkpoint": Option(
        parsers.choice("best", "latest"), "best", "Which policy of a run folder: best or latest."
    )
}
PLAYING = CHECKPOINT | {
    "seed": Option(parsers.integer(0), 0, "Seeds the episodes."),
    "greedy": Option(
        parsers.boolean, AUTO, "Take the best action, or sample. auto: as the policy was saved."
    ),
    "opponent": Option(
        parsers.path,
        AUTO,
        "The POLICY that takes a game's other seats, or none. `play` also takes human. auto: the "
        "run's, or random in a turn-based game.",
    ),
    "env_id": Option(
        parsers.text, AUTO, "The environment. auto: the one that a stored policy had."
    ),
    "action_mask": Option(
        parsers.boolean, AUTO, "Use the environment's action mask. auto: if the policy takes one."
    ),
    "pick_from": Option(
        parsers.text, AUTO, "The set whose rows the action picks. auto: as the policy was saved."
    ),
    "max_set_size": Option(
        parsers.integer(1), AUTO, "With --pick_from: how many of the action's choices are rows."
    ),
    "env_kwargs": Option(
        parsers.json_object,
        AUTO,
        "JSON arguments for the environment. auto: those that the run's evaluations used.",
    ),
    "max_episode_length": Option(
        parsers.integer(1),
        AUTO,
        "End episodes here. auto: the run's or the environment's limit, or 27,000 if endless.",
    ),
}


def parse_command_line(
    options: Mapping[str, Option], arguments: Sequence[str]
) -> tuple[list[str], dict[str, Any]]:
    """Returns the positional arguments and the flags, including those of a user's own algorithm."""
    read_file = functools.cache(read_upgraded_flag_file)  # a pipe can be read only once
    if "algorithm" in options and (algorithm := named_algorithm(arguments, read_file)):
        options = {**options, **algorithm_options(algorithm)}
    positional, flags = parse_arguments(options, arguments, read_file)
    for command in filter(is_command, [*positional, flags.get("env_id")]):
        typed, typed_flags = parse_arguments(options, arguments, lambda _: [])
        if not (typed_flags.get("trust") or command in [*typed, typed_flags.get("env_id")]):
            check_stored_code({"env_id": command}, ["env_id"], Path("A flag file"), trust=False)
    return positional, flags


def with_defaults(options: dict[str, Option], flags: dict[str, Any]) -> dict[str, Any]:
    """Adds the default of each flag that was not given, unless that default is `AUTO`."""
    return {
        name: option.default for name, option in options.items() if option.default is not AUTO
    } | flags


def single_path(positional: list[str], usage: str) -> str:
    """Returns the one positional argument, or raises `ConfigError`."""
    if len(positional) != 1:
        raise ConfigError(f"Expected one path, but got {len(positional)}. Usage: keras-a3c {usage}")
    return positional[0]


def training_config(positional: list[str], flags: dict[str, Any]) -> Config:
    """Returns the `Config` for `train` or `tune`. A positional argument is the `env_id`."""
    if len(positional) > 1:
        raise ConfigError(f"Expected one environment, but got {shlex.join(positional)}.")
    if positional:
        flags["env_id"] = positional[0]
    return Config(**flags)
