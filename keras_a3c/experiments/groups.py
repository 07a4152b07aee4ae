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

_WIDEST = 36  # characters of a setting that are shown
# These say where a run is kept or how it is watched, not how it learns.
NOT_LEARNING = {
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
    settings: dict[str, str]  # as flag values
    own: dict[str, str]  # those in which it differs from another group
    brief: dict[str, str]  # the same, with long values cut down to where they differ
    runs: list[RunFolder]


def by_seed(runs: Sequence[RunFolder]) -> list[list[RunFolder]]:
    """Returns the tries of each seed. One that was cut short counts only if there is no other."""
    tries = collections.defaultdict(list)
    for run in runs:
        tries[run.read_settings().get("seed")].append(run)
    return [[run for run in own if run.ran_to_its_end()] or own for own in tries.values()]


def find_groups(paths: Sequence[Path]) -> list[Group]:
    """A path is a run folder, or a folder with runs one or two levels down, such as a study's."""
    folders = {found.resolve(): RunFolder(found) for path in paths for found in _runs_in(path)}
    groups, ignored = collections.defaultdict(list), NOT_LEARNING
    if any(folder.read_status().get("reason") == "max_seconds" for folder in folders.values()):
        ignored = ignored - {"max_seconds"}  # it is then the budget
    spellings: dict[str, str] = {}

    def text_of(value: Any) -> str:
        """Equal values all get the text of the first, whatever the order of their JSON keys."""
        if (identity := repr(_in_order(value))) not in spellings:
            text = parsers.to_text(without_secrets(value))
            # Values that differ only in a secret stay apart, since that may be another simulator.
            rivals = sum(each.startswith(text) for each in spellings.values())
            spellings[identity] = (
                f"{text} ({rivals + 1})" if rivals and has_secrets(value) else text
            )
        return spellings[identity]

    for folder in folders.values():
        if "env_id" not in (settings := folder.read_settings()):
            raise DamagedError(f"{folder.config_file} is damaged (it names no environment).")
        key = tuple((name, text_of(settings[name])) for name in sorted(settings.keys() - ignored))
        groups[key].append(folder)
    shared = set.intersection(*map(set, groups))
    owns = [dict(pair for pair in key if pair not in shared) for key in groups]
    return [
        Group(dict(key), own, {name: _brief(name, own[name], owns) for name in own}, runs)
        for (key, runs), own in zip(groups.items(), owns, strict=True)
    ]


def _in_order(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _in_order(value[key]) for key in sorted(value, key=repr)}
    return type(value)(map(_in_order, value)) if isinstance(value, list | tuple) else value


def _brief(name: str, value: str, groups: list[dict[str, str]]) -> str:
    if len(value) <= _WIDEST:
        return value
    others = {group.get(name, "") for group in groups} - {value}
    alike = max((_common_prefix_length(value, other) for other in others), default=0)
    start = max(0, alike - _WIDEST // 2)
    return "..." * (start > 0) + value[start:][:_WIDEST] + "..." * (start + _WIDEST < len(value))


def _common_prefix_length(a: str, b: str) -> int:
    return sum(itertools.takewhile(bool, map(operator.eq, a, b)))


def _runs_in(path: Path) -> list[Path]:
    if RunFolder(path).config_file.is_file():
        return [path]
    files = sorted([*path.glob("*/config.flags"), *path.glob("*/*/config.flags")])
    if not files:
        raise ConfigError(f"{path} is not a run folder with config.flags, and holds none.")
    return [file.parent for file in files]
