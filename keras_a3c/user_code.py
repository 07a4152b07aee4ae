"""Imports the code that a `module:name` setting points to."""

import importlib
import os
import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from keras_a3c.errors import ConfigError, nearest


def import_user_module(flag: str, reference: str) -> tuple[ModuleType, str]:
    """Splits `module:name` and imports the module, also from the working directory."""
    module, _, name = reference.partition(":")
    if module == "__main__":
        raise ConfigError(
            f"--{flag}={reference}: runners cannot import __main__. Move the code to a module."
        )
    if os.getcwd() not in sys.path and not module.startswith(f"{__package__}."):
        sys.path.append(os.getcwd())
    try:
        return importlib.import_module(module), name
    except ConfigError:
        raise
    except Exception as error:
        raise ConfigError(
            f"--{flag}={reference}: cannot import {module!r}: {type(error).__name__}: {error}"
        ) from error


def import_callable(flag: str, reference: str) -> Any:
    """Returns the function or class that `module:name` stands for."""
    module, name = import_user_module(flag, reference)
    if not callable(found := getattr(module, name, None)):
        raise ConfigError(
            f"--{flag}={reference}: no function or class {name!r}.{nearest(name, dir(module))}"
        )
    return found


def import_variant(flag: str, value: str, built_in: Mapping[str, str], base: type) -> Any:
    """Returns the subclass of `base` that `value` names: a key of `built_in`, or `module:Class`."""
    found = import_callable(flag, built_in.get(value, value))
    if not (isinstance(found, type) and issubclass(found, base)):
        raise ConfigError(f"--{flag}={value} is no subclass of {base.__module__}.{base.__name__}.")
    return found
