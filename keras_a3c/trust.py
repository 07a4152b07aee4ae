"""The one place where a name that a file holds may become code.

A stored run, export or study may come from a stranger, and its `module:name` settings say what to
import and call. Those are followed unasked only where they lead to an environment, a core or an
algorithm, or to a function in one of the user's own files.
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
from keras_a3c.user_code import import_user_module, search_working_directory

# Each setting that can lead to code, with the setting that holds that code's arguments, if any.
CODE_SETTINGS = {
    "env_id": "env_kwargs",
    "torso": "torso_kwargs",
    "core": "",
    "algorithm": "",
    "ray_address": "",
}
# By setting: the classes whose subclasses it may name, from any package.
_BASE_CLASSES = {
    "env_id": {
        "gymnasium.Env",
        "gymnasium.VectorEnv",
        "pettingzoo.ParallelEnv",
        "pettingzoo.AECEnv",
    },
    "torso": set(),
    "core": {"keras_a3c.Core"},
    "algorithm": {"keras_a3c.Algorithm"},
}
_PETTINGZOO_FACTORIES = ("parallel_env", "env", "raw_env")
_BROUGHT_CODE = "the folder has brought code of its own"
_OUR_EXAMPLES = "keras_a3c.envs.examples"


def check_stored_code(
    settings: Mapping[str, Any], names: Iterable[str], folder: Path, *, trust: bool
) -> None:
    """Call it before any of the settings in `names` is used, where they were read from `folder`.

    Raises:
        ConfigError: if one needs `trust`. Nothing has then been called, and nothing has been
            imported from the standard library, from a `__main__` or from the folder.
    """
    for name in () if trust else names:
        reference = str(settings.get(name))
        # A cluster is sent the environment, and what it sends back is unpickled.
        if name == "ray_address":
            if ":" in reference and settings.get("runtime") != "local":
                raise ConfigError(
                    f"{folder} would connect to the Ray cluster at {reference}, which can run code "
                    f"here. If that is yours, pass --ray_address={reference} again, or --trust."
                )
        elif ":" in reference and (objection := _objection(name, reference, folder)):
            arguments = settings.get(CODE_SETTINGS[name]) or {}
            call = f"{reference}(**{arguments})" if arguments else f"{reference}()"
            raise ConfigError(
                f"{folder} has --{name}={reference!r:.200}, which would call {call!r:.500}, and "
                f"{objection}. If you trust where it came from, pass --trust, or trust=True."
            )


def _objection(setting: str, reference: str, folder: Path) -> str | None:
    module_name = reference.partition(":")[0]
    parts = module_name.split(".")
    if "__main__" in parts or not all(parts):
        return "that is a program, and not a module"
    if parts[0] in sys.stdlib_module_names:
        return "that is in Python's standard library"
    if parts[0] == __package__:
        return None if module_name == _OUR_EXAMPLES else "that is a part of keras-a3c itself"
    # With the working directory inside the folder, any import at all might be met by its files.
    files = Path.cwd().rglob("*") if _is_within(Path.cwd(), folder) else ()
    if any(inspect.getmodulename(file) for file in files):
        return _BROUGHT_CODE
    search_working_directory()
    if any(_is_within(place, folder) for place in _places(parts)):
        return _BROUGHT_CODE
    module, name = import_user_module(setting, reference)
    found = getattr(module, name, None)
    if not callable(found) or _is_subclass(found, _BASE_CLASSES[setting]):
        return None  # it is then a registered id, or a mistake that its own error will name
    if setting == "env_id" and name in _PETTINGZOO_FACTORIES and _is_pettingzoos(found, module):
        return None
    # An own file may have imported `shutil.rmtree`, so it is the function that has to be its own.
    home = module if isinstance(found, functools.partial) else inspect.getmodule(found)
    if _is_users_own(getattr(home, "__file__", None)):
        return None
    return "that is neither a known kind of class nor defined in your own files"


def _places(parts: list[str]) -> list[Path]:
    """Returns the files and folders that importing a module would use, and imports nothing."""
    places: list[Path] = []
    spec = importlib.util.find_spec(parts[0])
    for next_part in [*parts[1:], None]:
        if spec is None:
            break
        inside = list(spec.submodule_search_locations or ())
        places += map(Path, [spec.origin] if spec.origin else inside)
        spec = importlib.machinery.PathFinder.find_spec(next_part, inside) if next_part else None
    return places


def _is_within(place: Path, folder: Path) -> bool:
    """With or without following links, since the folder may hold one that leads out of it."""
    ways = (os.path.abspath, os.path.realpath)
    return any(Path(way(place)).is_relative_to(way(folder)) for way in ways)


def _is_subclass(found: Any, bases: set[str]) -> bool:
    """By names, so that no package has to be installed or imported."""
    ancestors = found.__mro__ if isinstance(found, type) else ()
    return any(
        f"{base.__module__.partition('.')[0]}.{base.__name__}" in bases for base in ancestors
    )


def _is_pettingzoos(factory: Any, module: Any) -> bool:
    """Such a module has the class `raw_env`, and functions that wrap it."""
    package = str(getattr(factory, "__module__", "")).partition(".")[0]
    raw_env = getattr(module, "raw_env", None)
    return package == "pettingzoo" or _is_subclass(raw_env, _BASE_CLASSES["env_id"])


def _is_users_own(file: str | None) -> bool:
    """Whether a file is neither Python's, nor an installed package's, nor ours."""
    if file is None or {"site-packages", "dist-packages"} & set(Path(file).parts):
        return False
    others = (Path(sysconfig.get_path("stdlib")), Path(__file__).parent)
    return not any(_is_within(Path(file), folder) for folder in others)
