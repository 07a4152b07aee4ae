"""The entry point: picks a command, and turns errors into a message and an exit status."""

import importlib
import sys
from collections.abc import Sequence

from keras_a3c import __version__
from keras_a3c.errors import ConfigError, TrainingError, UserCodeError, nearest
from keras_a3c.model.backend import skip_plotting_import
from keras_a3c.settings.command_line import describe, parse_arguments
from keras_a3c.user_code import user_traceback

# Each module has a docstring, USAGE, OPTIONS and `run(positional, flags)`. What it needs
# beyond that it imports in `run`, so that --help answers at once.
COMMANDS = ("train", "check", "evaluate", "play", "export", "plot", "presets")


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        _dispatch(list(sys.argv[1:] if arguments is None else arguments))
    except (ConfigError, TrainingError, OSError) as error:
        cause = error.__cause__ if isinstance(error, UserCodeError) else None
        if cause and (where := user_traceback(cause)):
            print(where, file=sys.stderr)
        print(f"Error: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return 2 if isinstance(error, ConfigError) else 1
    except KeyboardInterrupt:
        return 130
    return 0


def _dispatch(arguments: list[str]) -> None:
    name = arguments[0] if arguments else ""
    if name in ("--help", "-h", "help"):
        print(_overview())
    elif name == "--version":
        print(f"keras-a3c {__version__}")
    elif name not in COMMANDS:
        problem = (
            f"Unknown command {name!r}.{nearest(name, COMMANDS)}" if name else "No command given."
        )
        raise ConfigError(f"{problem} The commands are {', '.join(COMMANDS)}.")
    else:
        command = importlib.import_module(f"keras_a3c.cli.{name}")
        if {"--help", "-h", "--helpfull"} & set(arguments):
            parts = [
                f"usage: keras-a3c {command.USAGE}",
                command.__doc__,
                describe(command.OPTIONS),
            ]
            print("\n\n".join(filter(None, parts)))
        else:
            skip_plotting_import()
            command.run(*parse_arguments(command.OPTIONS, arguments[1:]))


def _overview() -> str:
    summaries = {
        name: str(importlib.import_module(f"keras_a3c.cli.{name}").__doc__) for name in COMMANDS
    }
    lines = "\n".join(
        f"  {name:9} {summary.splitlines()[0]}" for name, summary in summaries.items()
    )
    more = "`keras-a3c COMMAND --help` lists a command's flags."
    return f"usage: keras-a3c COMMAND [flags]\n\n{lines}\n\n{more}"
