"""Decides whether a `module:name` setting that was read from a file may be imported and called.

A stored run, export or study may come from a stranger, and its settings can name any code. Without
`--trust`, a setting may only name an environment, a core, an algorithm, or a function that is
defined in one of the user's own files. A command always needs `--trust`.
"""

import functools
import importlib.machinery
import importlib.util
import inspect
import os
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from keras_a3c.errors import ConfigError
from keras_a3c.source_check import may_provide
from keras_a3c.user_code import (
    import_user_module,
    is_command,
    is_reference,
    search_working_directory,
)

# Maps each setting that can run code to the setting that holds the code's arguments, if any.
CODE_SETTINGS = {
    "env_id": "env_kwargs",
    "torso": "torso_kwargs",
    "core": "",
    "algorithm": "",
    "imitate": "",
    "baseline": "",
    "opponent": "",
    "ray_address": "",
}
# A setting may name a subclass of one of these classes, whichever package defines the subclass.
_BASE_CLASSES = {
    "env_id": {
        "gymnasium.Env",
        "gymnasium.VectorEnv",
        "pettingzoo.ParallelEnv",
        "pettingzoo.AECEnv",
    },
    "core": {"keras_a3c.Core"},
    "algorithm": {"keras_a3c.Algorithm"},
}
_PETTINGZOO_FACTORIES = ("parallel_env", "env", "raw_env")
_FOLDER_HAS_CODE = "the folder contains code of its own"
_UNKNOWN_CODE = "that is neither a known kind of class nor defined in your own files"
_EXAMPLES_MODULE = "keras_a3c.envs.examples"


def check_stored_code(
    settings: Mapping[str, Any], names: Iterable[str], folder: Path, *, trust: bool
) -> None:
    """Checks that the settings in `names`, which were read from `folder`, are safe to use.

    Call this before any of those settings is used.

    Raises:
        ConfigError: if a setting needs `trust`. In that case nothing has been called, and nothing
            has been imported from the standard library, from a `__main__` or from `folder`,
            nor any module whose source shows that it has to be refused.
    """
    for name in () if trust else names:
        reference = str(settings.get(name))
        # A Ray cluster receives the environment, and its replies are unpickled in this process.
        if name == "ray_address":
            if ":" in reference and settings.get("runtime") != "local":
                raise ConfigError(
                    f"{folder} would connect to the Ray cluster at {reference}, which can run code "
                    f"here. If that is yours, pass --ray_address={reference} again, or --trust."
                )
        elif name == "env_id" and is_command(reference):
            raise ConfigError(
                f"{folder} has --env_id={reference!r:.500}, which would run that command. If you "
                "trust where it came from, pass --trust, or trust=True."
            )
        elif name in ("imitate", "baseline", "opponent") and not is_reference(reference):
            continue  # `storage/containment.py` judges paths
        elif ":" in reference and (reason := _reason_to_refuse(name, reference, folder)):
            arguments = settings.get(CODE_SETTINGS[name]) or {}
            call = f"{reference}(**{arguments})" if arguments else f"{reference}()"
            raise ConfigError(
                f"{folder} has --{name}={reference!r:.200}, which would call {call!r:.500}, and "
                f"{reason}. If you trust where it came from, pass --trust, or trust=True."
            )


def _reason_to_refuse(setting: str, reference: str, folder: Path) -> str | None:
    """Returns why `reference` needs `--trust`, or None if it is safe to use."""
    module_name = reference.partition(":")[0]
    parts = module_name.split(".")
    if "__main__" in parts or not all(parts):
        return "that is a program, not a module"
    if parts[0] in sys.stdlib_module_names:
        return "that is in Python's standard library"
    if parts[0] == __package__:
        return None if module_name == _EXAMPLES_MODULE else "that is a part of keras-a3c itself"
    # If the working directory is inside the folder, any import might load the folder's files.
    files = Path.cwd().rglob("*") if _is_within(Path.cwd(), folder) else ()
    if any(inspect.getmodulename(file) for file in files):
        return _FOLDER_HAS_CODE
    search_working_directory()
    paths = _import_paths(parts)
    if any(_is_within(path, folder) for path in paths):
        return _FOLDER_HAS_CODE
    if len(paths) >= len(parts) and paths[-1].suffix == ".py":
        is_own, name = _is_user_file(str(paths[-1])), reference.partition(":")[2]
        may_be_function = is_own or (setting == "env_id" and name in _PETTINGZOO_FACTORIES)
        if not may_provide(paths, name, is_own=is_own, may_be_function=may_be_function):
            return _UNKNOWN_CODE
    elif len(paths) < len(parts) and paths:
        return "there is no such module"
    module, name = import_user_module(setting, reference)
    found = getattr(module, name, None)
    if not callable(found) or _is_subclass(found, _BASE_CLASSES.get(setting, set())):
        # A name that is not callable is a registered id, or a mistake that is reported later.
        return None
    if setting == "env_id" and name in _PETTINGZOO_FACTORIES and _is_pettingzoo(found, module):
        return None
    # A user's file may have imported `shutil.rmtree`, so what counts is where the function is
    # defined, not where it was found.
    defining_module = module if isinstance(found, functools.partial) else inspect.getmodule(found)
    if _is_user_file(getattr(defining_module, "__file__", None)):
        return None
    return _UNKNOWN_CODE


def _import_paths(parts: list[str]) -> list[Path]:
    """Returns the files and folders that importing a module would use, without importing it."""
    paths: list[Path] = []
    spec = importlib.util.find_spec(parts[0])
    for next_part in [*parts[1:], None]:
        if spec is None:
            break
        folders = list(spec.submodule_search_locations or ())
        paths += map(Path, [spec.origin] if spec.origin else folders)
        spec = importlib.machinery.PathFinder.find_spec(next_part, folders) if next_part else None
    return paths


def _is_within(path: Path, folder: Path) -> bool:
    """Returns whether `path` is in `folder`, either as written or with symbolic links resolved.

    Both are tested because the folder may hold a link that leads out of it.
    """
    normalizers = (os.path.abspath, os.path.realpath)
    return any(Path(normalize(path)).is_relative_to(normalize(folder)) for normalize in normalizers)


def _is_subclass(found: Any, bases: set[str]) -> bool:
    """Tests for a subclass by name, so that the bases' packages need not be installed."""
    ancestors = found.__mro__ if isinstance(found, type) else ()
    return any(
        f"{base.__module__.partition('.')[0]}.{base.__name__}" in bases for base in ancestors
    )


def _is_pettingzoo(factory: Any, module: Any) -> bool:
    """Returns whether `factory` is from PettingZoo, or from a module that follows its convention.

    Such a module has an environment class named `raw_env`, and functions that wrap the class.
    """
    package = str(getattr(factory, "__module__", "")).partition(".")[0]
    raw_env = getattr(module, "raw_env", None)
    return package == "pettingzoo" or _is_subclass(raw_env, _BASE_CLASSES["env_id"])


def _is_user_file(file: str | None) -> bool:
    """Returns whether a file is outside the standard library, installed packages and keras-a3c."""
    if file is None or {"site-packages", "dist-packages"} & set(Path(file).parts):
        return False
    library_folders = (Path(sysconfig.get_path("stdlib")), Path(__file__).parent)
    return not any(_is_within(Path(file), folder) for folder in library_folders)
