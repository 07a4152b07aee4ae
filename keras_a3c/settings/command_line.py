"""Parses arguments with absl, on private `FlagValues` so that no global flag is defined."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from absl import flags

from keras_a3c.errors import ConfigError, nearest
from keras_a3c.settings import parsers
from keras_a3c.settings.flagfile import read_flag_file
from keras_a3c.settings.option import Option
from keras_a3c.settings.resolved import GENERAL_OPTIONS

FileReader = Callable[[Path], list[str]]  # from a flag file's path to its arguments


def parse_arguments(
    options: Mapping[str, Option], arguments: Sequence[str], read_file: FileReader = read_flag_file
) -> tuple[list[str], dict[str, Any]]:
    """Returns the positional arguments, and the parsed values of the flags that were given."""
    flag_values = flags.FlagValues()
    for name, option in options.items():
        flags.DEFINE_string(name, None, option.help, flag_values=flag_values)
    try:
        positional = flag_values(["keras-a3c", *_canonical(options, arguments, read_file)])[1:]
    except flags.UnrecognizedFlagError as error:
        hint = nearest(error.flagname, [*options, "flagfile"], prefix="--")
        raise ConfigError(f"Unknown flag --{error.flagname}.{hint}") from None
    except flags.Error as error:
        raise ConfigError(str(error)) from None
    return positional, {
        name: parsers.parse_flag(name, option.parse, flag_values[name].value)
        for name, option in options.items()
        if flag_values[name].present
    }


def named_algorithm(arguments: Sequence[str], read_file: FileReader = read_flag_file) -> str | None:
    """Returns the value of the last `--algorithm` among the arguments, if there is one.

    It looks at no other flag, because the algorithm decides which other flags there are.
    """
    option = GENERAL_OPTIONS["algorithm"]
    canonical = _canonical({"algorithm": option}, arguments, read_file)
    named = [each.partition("=")[2] for each in canonical if each.startswith("--algorithm=")]
    return parsers.parse_flag("algorithm", option.parse, named[-1]) if named else None


def _canonical(
    options: Mapping[str, Option], arguments: Sequence[str], read_file: FileReader
) -> Iterator[str]:
    """Expands flag files, and rewrites each flag from any accepted spelling to absl's."""
    pending = list(reversed(arguments))
    booleans = {name for name, option in options.items() if option.parse in parsers.BOOLEANS}
    while pending:
        argument = pending.pop()
        flag = re.fullmatch(r"--?([A-Za-z][\w-]*)(?:=(.*))?", argument, re.DOTALL)
        if flag is None:
            yield argument
            continue
        name, value = flag[1].lower().replace("-", "_"), flag[2]
        if name not in options and (negated := re.sub("^no_?", "", name)) in booleans:
            if value is not None:
                raise ConfigError(f"--{name}={value} does not take an argument. Write --{name}.")
            name, value = negated, "false"
        is_boolean = name in booleans
        if value is None and is_boolean and pending and pending[-1].lower() in ("true", "false"):
            value = pending.pop()
        if value is None and not is_boolean and (name in options or name == "flagfile"):
            if not pending or pending[-1].startswith("--"):
                raise ConfigError(f"--{name} needs a value.")
            value = pending.pop()
        if value is None:
            yield f"--{name}=true" if is_boolean else f"--{name}"
        elif name == "flagfile":
            pending += reversed(read_file(Path(value).expanduser()))
        else:
            yield f"--{name}={value}"
