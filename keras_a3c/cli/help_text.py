"""Writes a command's `--help`, and its `--helpfull`."""

import collections
import textwrap
from collections.abc import Mapping
from types import ModuleType

from keras_a3c.settings import parsers
from keras_a3c.settings.algorithm_settings import algorithm_options
from keras_a3c.settings.option import AUTO, Option
from keras_a3c.settings.variants import ALGORITHMS

_WIDTH = 100


def help_text(
    command: ModuleType, options: Mapping[str, Option], algorithm: str | None, *, full: bool
) -> str:
    """A command that has `COMMON_FLAGS` lists only those, unless the help is to be `full`.

    Args:
        algorithm: the value of `--algorithm` beside the request for help, if any.
    """
    parts = [f"usage: keras-a3c {command.USAGE}", str(command.__doc__)]
    if not (common := getattr(command, "COMMON_FLAGS", None)):
        parts.append(_describe(options))
    elif full:
        sections = _by_heading(options, algorithm)
        parts += [f"{heading}:\n{_describe(own)}" for heading, own in sections.items()]
    else:
        shown = {name: options[name] for name in common}
        parts.append(f"Common flags:\n{_describe(shown)}")
        parts.append(f"--helpfull lists all {len(options)} flags.")
    return "\n\n".join(filter(None, parts))


def _by_heading(
    options: Mapping[str, Option], algorithm: str | None
) -> Mapping[str, dict[str, Option]]:
    """An algorithm's own flags stand under the names of all the algorithms that declare them."""
    declared = {name: algorithm_options(name) for name in [*ALGORITHMS, *filter(None, [algorithm])]}
    sections = collections.defaultdict[str, dict[str, Option]](dict)
    for flag, option in options.items():
        owners = ", ".join(name for name, own in declared.items() if flag in own)
        heading = f"With --algorithm={owners}" if owners else option.section or "This command"
        sections[heading][flag] = option
    return sections


def _describe(options: Mapping[str, Option]) -> str:
    lines = []
    for name, option in options.items():
        default = "auto" if option.shown_default is AUTO else parsers.to_text(option.default)
        flag = f"--[no]{name}" if option.parse is parsers.boolean else f"--{name}"
        lines.append(f"  {flag} (default: {default})")
        wrapped = textwrap.fill(option.help, _WIDTH - 6, break_on_hyphens=False)
        lines.append(textwrap.indent(wrapped, " " * 6))
    return "\n".join(lines)
