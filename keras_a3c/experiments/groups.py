"""Finds run folders, and groups those that differ only by seed."""

import collections
import itertools
import operator
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from keras_a3c.errors import ConfigError
from keras_a3c.redaction import has_secrets, without_secrets
from keras_a3c.settings import parsers
from keras_a3c.storage.reading import DamagedError
from keras_a3c.storage.run_folder import RunFolder

_LABEL_WIDTH = 36  # the most characters of a value that a label shows
# Runs that differ only in these settings count as runs of one experiment.
NON_LEARNING_SETTINGS = {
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


class Group(NamedTuple):
    """Runs that have the same settings, apart from `NON_LEARNING_SETTINGS`."""

    settings: dict[str, str]  # as text, without secrets
    differences: dict[str, str]  # the settings that not all groups share
    labels: dict[str, str]  # `differences`, with long values shortened
    runs: list[RunFolder]


def by_seed(runs: Sequence[RunFolder]) -> list[list[RunFolder]]:
    """Returns the runs of each seed. Interrupted runs count only if their seed has no other."""
    seeds = collections.defaultdict(list)
    for run in runs:
        seeds[run.read_settings().get("seed")].append(run)
    return [[run for run in same if run.ran_to_its_end()] or same for same in seeds.values()]


def find_groups(paths: Sequence[Path]) -> list[Group]:
    """Groups the runs in `paths`, without importing any of the user's code.

    Each path is a run folder, or a folder with runs one or two levels down, such as a study's.
    """
    folders = {found.resolve(): RunFolder(found) for path in paths for found in _runs_in(path)}
    groups, ignored = collections.defaultdict(list), NON_LEARNING_SETTINGS
    if any(folder.read_status().get("reason") == "max_seconds" for folder in folders.values()):
        ignored = ignored - {"max_seconds"}  # a time limit that has stopped a run is its budget
    texts: dict[str, str] = {}

    def text_of(value: Any) -> str:
        """Returns the same text for equal values, whatever the order of their JSON keys."""
        if (identity := repr(_with_sorted_keys(value))) not in texts:
            text = parsers.to_text(without_secrets(value))
            # Values that differ only in a secret are numbered to keep them apart, because the
            # secret may lead to another simulator.
            earlier = sum(each.startswith(text) for each in texts.values())
            texts[identity] = f"{text} ({earlier + 1})" if earlier and has_secrets(value) else text
        return texts[identity]

    for folder in folders.values():
        if "env_id" not in (settings := folder.read_settings()):
            raise DamagedError(f"{folder.config_file} is damaged (it names no environment).")
        key = tuple((name, text_of(settings[name])) for name in sorted(settings.keys() - ignored))
        groups[key].append(folder)
    shared = set.intersection(*map(set, groups))
    differences = [dict(pair for pair in key if pair not in shared) for key in groups]
    return [
        Group(dict(key), own, {name: _label(name, own[name], differences) for name in own}, runs)
        for (key, runs), own in zip(groups.items(), differences, strict=True)
    ]


def _with_sorted_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_sorted_keys(value[key]) for key in sorted(value, key=repr)}
    return type(value)(map(_with_sorted_keys, value)) if isinstance(value, list | tuple) else value


def _label(name: str, value: str, groups: list[dict[str, str]]) -> str:
    """Shortens a long value to the part where it first differs from the most similar other one."""
    if len(value) <= _LABEL_WIDTH:
        return value
    others = {group.get(name, "") for group in groups} - {value}
    first_difference = max((_common_prefix_length(value, other) for other in others), default=0)
    start = max(0, first_difference - _LABEL_WIDTH // 2)
    end = start + _LABEL_WIDTH
    return "..." * (start > 0) + value[start:end] + "..." * (end < len(value))


def _common_prefix_length(a: str, b: str) -> int:
    return sum(itertools.takewhile(bool, map(operator.eq, a, b)))


def _runs_in(path: Path) -> list[Path]:
    if RunFolder(path).config_file.is_file():
        return [path]
    files = sorted([*path.glob("*/config.flags"), *path.glob("*/*/config.flags")])
    if not files:
        raise ConfigError(f"{path} is not a run folder with config.flags, and holds none.")
    return [file.parent for file in files]
