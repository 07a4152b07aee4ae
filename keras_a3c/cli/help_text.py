"""Writes a command's `--help`, and its `--helpfull`."""

import collections
import contextlib
import itertools
import textwrap
from collections.abc import Mapping, Sequence
from types import ModuleType

from keras_a3c.errors import ConfigError
from keras_a3c.settings import parsers
from keras_a3c.settings.algorithm_settings import algorithm_options
from keras_a3c.settings.command_line import named_algorithm
from keras_a3c.settings.option import AUTO, Option
from keras_a3c.settings.variants import ALGORITHMS

_WIDTH = 100


def help_text(command: ModuleType, arguments: Sequence[str], *, full: bool) -> str:
    """Returns a command's help. Unless it is `full`, it lists only the command's `COMMON_FLAGS`.

    The full help also has the flags of a user's own algorithm, if `arguments` name one.
    """
    parts, options = [f"usage: keras-a3c {command.USAGE}", str(command.__doc__)], command.OPTIONS
    if not (common := getattr(command, "COMMON_FLAGS", None)):
        parts.append(_describe(options))
    elif full:
        sections = _by_heading(options, arguments)
        parts += [f"{heading}:\n{_describe(flags)}" for heading, flags in sections.items()]
    else:
        shown = {name: options[name] for name in common}
        parts.append(f"Common flags:\n{_describe(shown)}")
        parts.append(f"--helpfull lists all {len(options)} flags.")
    return "\n\n".join(filter(None, parts))


def _by_heading(
    options: Mapping[str, Option], arguments: Sequence[str]
) -> Mapping[str, dict[str, Option]]:
    """Groups flags by section, and an algorithm's flags by the algorithms that share them."""
    named = None
    with contextlib.suppress(ConfigError):  # a mistyped flag must not withhold the help
        named = named_algorithm(arguments)
    declared = {name: algorithm_options(name).items() for name in [*ALGORITHMS, named] if name}
    sections = collections.defaultdict[str, dict[str, Option]](dict)
    for flag, option in itertools.chain(options.items(), *declared.values()):
        owners = ", ".join(name for name, own in declared.items() if (flag, option) in own)
        heading = f"With --algorithm={owners}" if owners else option.section or "This command"
        sections[heading][flag] = option
    return sections


def _describe(options: Mapping[str, Option]) -> str:
    lines = []
    for name, option in options.items():
        default = "auto" if option.shown_default is AUTO else parsers.to_text(option.default)
        flag = f"--[no]{name}" if option.parse in parsers.BOOLEANS else f"--{name}"
        lines.append(f"  {flag} (default: {default})")
        wrapped = textwrap.fill(option.help, _WIDTH - 6, break_on_hyphens=False)
        lines.append(textwrap.indent(wrapped, " " * 6))
    return "\n".join(lines)
