"""Imports the user's code that a `module:name` setting points to."""

import importlib
import os
import sys
from types import ModuleType

from keras_a3c.settings.errors import ConfigError


def import_user_module(flag: str, reference: str) -> tuple[ModuleType, str]:
    """Splits `module:name` and imports the module, also from the working directory."""
    module, _, name = reference.partition(":")
    if module == "__main__":
        raise ConfigError(
            f"--{flag}={reference}: runners cannot import __main__. Move the code to a module."
        )
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        return importlib.import_module(module), name
    except ConfigError:
        raise
    except Exception as error:
        raise ConfigError(
            f"--{flag}={reference}: cannot import {module!r}: {type(error).__name__}: {error}"
        ) from error
