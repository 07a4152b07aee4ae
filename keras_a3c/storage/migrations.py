"""Brings what older releases stored up to today's format, as it is read.

This is the only file that knows of older formats. Nothing on disk is rewritten.

| Format | Differs from the next in that |
|---|---|
| 1 | it lacks the settings that were added since, and its exports have no digest of the weights |
| 2 | its score is the best evaluation, not a test. Replay has `acted` and `continues` |
| 3 | it has `course` for `stopping`, a key for each feature, and no `elapsed` in replay |

When stored files change their meaning or layout, raise `FORMAT_VERSION`, add a step here, and add
a sample to `tests/samples/`.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from keras_a3c.settings.algorithm_settings import algorithm_options, built_in_options
from keras_a3c.settings.flagfile import MAX_CHARACTERS, read_flag_file
from keras_a3c.settings.parsers import to_text
from keras_a3c.settings.resolved import GENERAL_OPTIONS
from keras_a3c.settings.variants import ALGORITHMS

# The general settings added since format 1, each with the value that reproduces a run without it.
_ADDED_SETTINGS = {
    "eval_env_kwargs": "{}",
    "action_mask": "false",
    "images": "all",
    "join_entries": "false",
    "robust_scaling": "false",
    "scale_one_hots": "false",
    "runtime": "local",
    "ray_address": "none",
    "core": "lstm",
    "previous_action": "false",
    "previous_reward": "false",
    "squash_actions": "false",
    "average_steps": "0",
    "imitate": "none",
    "imitate_columns": "{}",
    "baseline": "none",
    "constraints": "{}",
    "episode_constraints": "{}",
    "sets": "none",
    "pick_from": "none",
    "max_set_size": "none",
    "opponent": "none",
    "exploration_bonus": "0.0",
    "grids": "none",
    "elapsed": "none",
    "time_unit": "1.0",
    "roles": "one",
    "privileged": "none",
}
_REMOVED_SETTINGS = {"strict_observations"}
_REMOVED_FROM_PPO = {
    *("clip_schedule", "search_when_unrewarded", "stagger_episodes"),
    *("center_values", "recent_reward_scale", "magnet_steps"),
}
_ALWAYS_STORED = GENERAL_OPTIONS.keys() - _ADDED_SETTINGS.keys() - {"run_dir", "export_dir"}


def upgraded_settings(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Takes all of a run's settings as text, and returns those that it would store today.

    Formats 1 and 2 stored the settings of every algorithm, whichever one the run used.
    """
    settings = _ADDED_SETTINGS | {k: v for k, v in stored.items() if k not in _REMOVED_SETTINGS}
    if stored.get("search_when_unrewarded") == "true" and stored.get("algorithm") == "ppo":
        settings["exploration_bonus"] = "1.0"  # which has replaced that search
    if (algorithm := stored.get("algorithm")) not in ALGORITHMS:
        return settings  # the user's own algorithm may not be trusted, so it is not imported
    own = {name: to_text(option.default) for name, option in algorithm_options(algorithm).items()}
    if settings.keys() != stored.keys():  # so an older release stored them
        of_others = built_in_options().keys() - GENERAL_OPTIONS.keys() - own.keys()
        for name in of_others | _REMOVED_FROM_PPO:
            settings.pop(name, None)
    return own | settings


def read_upgraded_flag_file(
    path: Path, max_characters: int = MAX_CHARACTERS, *, may_include: bool = True
) -> list[str]:
    """Reads a flag file, and upgrades it if it is the `config.flags` or `best.flags` of a run.

    A flag file has no format version, so a run's file is recognised by naming every setting that
    all releases have stored. Any other file is the user's own, and is returned as it is.
    """
    arguments = read_flag_file(path, max_characters, may_include=may_include)
    flags = dict(each.removeprefix("--").split("=", 1) for each in arguments if "=" in each)
    upgraded = upgraded_settings(flags) if flags.keys() >= _ALWAYS_STORED else flags
    # The file's own lines come last and keep their order, because a later flag overrides.
    added = [f"--{name}={value}" for name, value in upgraded.items() if name not in flags]
    dropped = tuple(f"--{name}=" for name in flags if name not in upgraded)
    return added + [each for each in arguments if not each.startswith(dropped)]


def upgraded_description(stored: dict[str, Any]) -> dict[str, Any]:
    """Upgrades an export's `policy.json`, or a checkpoint's manifest."""
    absent = (
        "weights_sha256",
        "score",
        "stopping",
        "comparison",
        "fingerprints",
        "private_settings",
        "role",
    )
    upgraded: dict[str, Any] = (
        dict.fromkeys(absent) | {"replay_steps": 0, "episodes_used": 0} | stored
    )
    if course := stored.get("course"):  # training scores decided, so the patience starts afresh
        upgraded["stopping"] = {
            "improved_at": stored["step"],
            "reason": course["ending"],
            "annealing_from": course["cooling_from"],
        }
    for multiplier in (stored.get("multipliers") or {}).values():
        multiplier.setdefault("measured_at", multiplier["time"])
    keys = {"imitation": "warm_start", "constraints": "multipliers", "self_play": "league"}
    upgraded.setdefault(
        "extensions", {new: stored[old] for new, old in keys.items() if stored.get(old)}
    )
    if "rating" in stored:  # of a checkpoint, in formats 1 and 2
        rating = stored["rating"]
        upgraded["score"] = rating and {"mean": rating["mean"]}
        upgraded["confirmed"] = rating and rating["confirmed"]
    return upgraded | {"settings": upgraded_settings(stored["settings"])}


def upgraded_study(stored: dict[str, Any]) -> dict[str, Any]:
    """Upgrades a `study.json`, so that further trials have the settings of the earlier ones."""
    removed = _REMOVED_SETTINGS | _REMOVED_FROM_PPO
    flags = {name: v for name, v in stored["flags"].items() if name not in removed}
    if flags.keys() >= _ALWAYS_STORED:  # the study began from a run's flag file
        flags = upgraded_settings(flags)
    return stored | {"flags": flags, "start": upgraded_settings(stored["start"])}


def counted_trials(study: Any) -> list[Any]:
    """Returns an Optuna study's trials, without those that format 2 marked as not counting."""
    return [each for each in study.trials if each.number not in study.user_attrs.get("voided", ())]


def upgraded_replay(columns: dict[str, Any]) -> dict[str, Any]:
    """Upgrades a piece of a replay file to the column names of `Steps`."""
    if "elapsed" not in columns:
        columns["elapsed"] = np.ones_like(columns["rewards"])
    if "acted" not in columns:
        return columns
    playing, continues = columns.pop("acted"), columns.pop("continues")
    return columns | {"playing": playing, "terminated": playing & ~continues}
