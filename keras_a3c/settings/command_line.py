"""Parses arguments with absl, on private `FlagValues` so that no global flag is defined."""

import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from absl import flags

from keras_a3c.errors import ConfigError, nearest
from keras_a3c.settings import parsers
from keras_a3c.settings.config import AUTO, FIELDS
from keras_a3c.settings.flagfile import read_flag_file


@dataclasses.dataclass(frozen=True)
class Option:
    """One flag of a command."""

    parse: parsers.Parser
    default: Any
    help: str


TRAIN_OPTIONS = {
    name: Option(field.metadata["parse"], field.metadata["default"], field.metadata["help"])
    for name, field in FIELDS.items()
}


def parse_arguments(
    options: Mapping[str, Option], arguments: Sequence[str]
) -> tuple[list[str], dict[str, Any]]:
    """Returns the positional arguments, and the parsed values of the flags that were given."""
    flag_values = flags.FlagValues()
    for name, option in options.items():
        define: Any = (
            flags.DEFINE_boolean if option.parse is parsers.boolean else flags.DEFINE_string
        )
        define(name, None, option.help, flag_values=flag_values)
    try:
        positional = flag_values(["keras-a3c", *_canonical(options, arguments)])[1:]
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


def describe(options: Mapping[str, Option]) -> str:
    """Returns the flags' part of `--help`."""
    lines = []
    for name, option in options.items():
        default = "auto" if option.default is AUTO else parsers.to_text(option.default)
        flag = f"--[no]{name}" if option.parse is parsers.boolean else f"--{name}"
        lines.append(f"  {flag} (default: {default})\n      {option.help}")
    return "\n".join(lines)


def _canonical(options: Mapping[str, Option], arguments: Sequence[str]) -> Iterator[str]:
    """Expands flag files, and rewrites what people type into what absl takes."""
    pending = list(reversed(arguments))
    while pending:
        argument = pending.pop()
        flag = re.fullmatch(r"--?([A-Za-z][\w-]*)(?:=(.*))?", argument, re.DOTALL)
        if flag is None:
            yield argument
            continue
        name, value = flag[1].lower().replace("-", "_"), flag[2]
        if name.startswith("no_") and name[3:] in options:
            name = f"no{name[3:]}"
        is_boolean = name in options and options[name].parse is parsers.boolean
        if value is None and is_boolean and pending and pending[-1].lower() in ("true", "false"):
            value = pending.pop()
        if value is None and not is_boolean and (name in options or name == "flagfile"):
            if not pending or pending[-1].startswith("--"):
                raise ConfigError(f"--{name} needs a value.")
            value = pending.pop()
        if value is None:
            yield f"--{name}"
        elif name == "flagfile":
            pending += reversed(read_flag_file(Path(value).expanduser()))
        elif is_boolean:
            yield f"--{name}={parsers.parse_flag(name, parsers.boolean, value)}"
        else:
            yield f"--{name}={value}"
