"""The values of settings that name a policy: a rule, `random`, or a path."""

import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

from keras_a3c.settings import parsers
from keras_a3c.user_code import is_reference

RANDOM, HUMAN = "random", "human"
PATH_SETTINGS = ("export_dir", "load", "imitate", "baseline", "opponent")  # those that may be paths
_UNIMPORTABLE = "<callable>"


class RuleName(str):
    """The name of a rule that was given as a Python object. Only the name is ever stored."""

    rule: Callable[..., Any]


def policy_name(value: Any) -> str:
    """Parses `module:name`, `random`, a path, or a rule itself."""
    if isinstance(value, RuleName):
        return value
    if not callable(value):
        return parsers.path(value)
    name = RuleName(importable_name(value) or _UNIMPORTABLE)
    name.rule = value
    return name


def is_rule(name: str) -> bool:
    return name == _UNIMPORTABLE or is_reference(name)


def names_path(setting: str, value: Any) -> bool:
    """Whether a setting's value, parsed or as text, names a file or a folder."""
    if setting not in PATH_SETTINGS or value is None or str(value).strip().lower() == "none":
        return False
    return setting in ("export_dir", "load") or not (
        value in (RANDOM, HUMAN) or is_rule(str(value))
    )


def absolute_paths(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the settings that are paths, in a form that holds in any working directory."""
    return {name: os.path.abspath(x) for name, x in settings.items() if names_path(name, x)}


def importable_name(function: Callable[..., Any]) -> str | None:
    """Returns `module:name` if another process could import `function` by that name."""
    module, name = getattr(function, "__module__", ""), getattr(function, "__name__", "")
    found = module != "__main__" and getattr(sys.modules.get(module), name, None) is function
    return f"{module}:{name}" if found else None
