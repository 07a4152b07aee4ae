"""Imports the code that a `module:name` setting names, and formats the errors that it raises."""

import contextlib
import importlib
import itertools
import os
import re
import sys
import sysconfig
import traceback
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from keras_a3c.errors import ConfigError, UserCodeError, nearest
from keras_a3c.redaction import scrubbed

COMMAND_PREFIX = "exec:"  # of an environment's id that is a command
_LIBRARIES = ("ale_py", "gymnasium", "keras", "numpy", "tensorflow")
_imported_user_modules: set[str] = set()


def is_reference(text: str) -> bool:
    """Whether `text` has the form `module:name`, where it might also have been a path."""
    return re.fullmatch(r"[\w.]+:\w+", text) is not None


def is_command(env_id: object) -> bool:
    return str(env_id).startswith(COMMAND_PREFIX)


def import_user_module(flag: str, reference: str) -> tuple[ModuleType, str]:
    """Imports the module of `module:name`, and returns the module and the name.

    The module may also be in the working directory. `flag` is only used in error messages.
    """
    module, _, name = reference.partition(":")
    if module == "__main__":
        raise ConfigError(
            f"--{flag}={reference}: runners cannot import __main__. Move the code to a module."
        )
    if not module.startswith(f"{__package__}."):
        _imported_user_modules.add(module)
        search_working_directory()
    try:
        with exits_as_errors():
            return importlib.import_module(module), name
    except ConfigError:
        raise
    except Exception as error:
        raise UserCodeError(
            f"--{flag}={reference}: cannot import {module!r}: {one_line(error)}"
        ) from error


def search_working_directory() -> None:
    """Adds the working directory to the end of `sys.path`, where its files hide no library."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())


def search_path() -> str:
    """Returns a `PYTHONPATH` with which a new interpreter finds the same modules as this one."""
    return os.pathsep.join(map(os.path.abspath, sys.path))


def has_imported_user_code() -> bool:
    return bool(_imported_user_modules)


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
        raise ConfigError(f"--{flag}={value} must subclass {base.__module__}.{base.__name__}.")
    return found


class exits_as_errors(contextlib.AbstractContextManager[None]):
    """Turns a call of `sys.exit` in the user's code into an error that can be reported.

    The `SystemExit` that keras-a3c itself raises on a signal passes through.
    """

    def __exit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        if isinstance(error, SystemExit) and not _is_internal(_last_file(error)):
            raise RuntimeError(f"it raised SystemExit({error.code!r})").with_traceback(trace)


def one_line(error: BaseException) -> str:
    """Returns an error's type and message on one line, without secrets or Keras's ANSI codes."""
    plain = re.sub(r"\x1b\[\d+m", "", f"{type(error).__name__}: {error}")
    return scrubbed(" ".join(plain.split()))


def user_traceback(error: BaseException) -> str:
    """Returns a traceback from the first frame of the user's own code, or "" if there is none.

    That of the error's cause comes first. SimPy, for one, raises a copy of a process's error.
    """
    chain = [error]
    while (cause := chain[0].__cause__) and cause not in chain:
        chain.insert(0, cause)
    return "\n\nThat caused:\n".join(filter(None, map(_own_traceback, chain)))


def _own_traceback(error: BaseException) -> str:
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not _is_internal(f.filename)]
    frames = list(itertools.dropwhile(lambda frame: _is_library(frame.filename), frames))
    if not frames and not isinstance(error, SyntaxError):
        return ""
    lines = [*traceback.format_list(frames), *traceback.format_exception_only(error)]
    return scrubbed("".join(["Traceback (most recent call last):\n", *lines]).rstrip())


def raised_by_user(error: BaseException) -> bool:
    """Returns whether `error` was raised by the user's code, not by keras-a3c or a library."""
    file = _last_file(error)
    return not (_is_internal(file) or _is_library(file))


def _last_file(error: BaseException) -> str:
    return traceback.extract_tb(error.__traceback__)[-1].filename


def _is_internal(file: str) -> bool:
    """Returns whether a file is a part of keras-a3c."""
    return Path(file).is_relative_to(Path(__file__).parent)


def _is_library(file: str) -> bool:
    """Returns whether a file is Python's own, or in a library through which user code is called."""
    package = re.search(r"-packages/(\w+)", file)
    if package:
        return package[1] in _LIBRARIES
    return file.startswith(("<frozen ", sysconfig.get_path("stdlib")))
