"""The entry point: picks a command, and turns errors into a message and an exit status."""

import importlib
import re
import sys
from collections.abc import Sequence

from keras_a3c import __version__
from keras_a3c.console import outlive_readers
from keras_a3c.errors import ConfigError, ExportError, TrainingError, UserCodeError, nearest
from keras_a3c.machine import check_platform
from keras_a3c.model.backend import claim_process
from keras_a3c.redaction import scrubbed
from keras_a3c.signals import stop_signals
from keras_a3c.storage.atomic import NoSpaceError
from keras_a3c.user_code import one_line, user_traceback

# Each module has a docstring, USAGE, OPTIONS and `run(positional, flags)`. It does its slow
# imports inside `run`, so that --help answers at once.
COMMANDS = (
    "train",
    "check",
    "evaluate",
    "report",
    "play",
    "export",
    "serve",
    "tune",
    "compare",
    "plot",
    "presets",
)
_HELP = re.compile(r"-h|-\?|--?help(short|full)?")  # every spelling that absl programs take


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command line, by default the process's own. Returns the exit status."""
    if arguments is None:
        arguments = sys.argv[1:]
        outlive_readers()
    try:
        check_platform()
        with stop_signals():
            _dispatch(list(arguments))
    except (ConfigError, ExportError, NoSpaceError, TrainingError) as error:
        _report(_traceback_of(error) if isinstance(error, UserCodeError) else "", str(error))
        return 2 if isinstance(error, ConfigError) else 1
    except Exception as error:
        traceback = user_traceback(error)
        if not (traceback or isinstance(error, OSError)):
            raise  # a bug in keras-a3c, so the whole traceback is shown
        _report(traceback, one_line(error))
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _traceback_of(error: UserCodeError) -> str:
    """Returns the user's traceback. One from another process has come as notes on the error."""
    notes = getattr(error, "__notes__", ())
    return user_traceback(error.__cause__) if error.__cause__ else "\n".join(notes)


def _report(traceback: str, cause: str) -> None:
    if traceback:
        print(scrubbed(traceback), file=sys.stderr)
    print(f"Error: {' '.join(cause.splitlines())}", file=sys.stderr)


def _dispatch(arguments: list[str]) -> None:
    name = arguments[0] if arguments else ""
    if name == "help" or _HELP.fullmatch(name):
        print(_overview())
    elif name == "--version":
        print(f"keras-a3c {__version__}")
    elif name not in COMMANDS:
        problem = (
            f"Unknown command {name!r}.{nearest(name, COMMANDS)}" if name else "No command given."
        )
        raise ConfigError(f"{problem} The commands are {', '.join(COMMANDS)}.")
    else:
        claim_process()  # before anything imports NumPy, whose threads would prevent forking
        from keras_a3c.cli.help_text import help_text
        from keras_a3c.cli.options import parse_command_line

        command = importlib.import_module(f"keras_a3c.cli.{name}")
        if asked := list(filter(_HELP.fullmatch, arguments)):
            full = any(spelling.endswith("full") for spelling in asked)
            print(help_text(command, arguments[1:], full=full))
        else:
            command.run(*parse_command_line(command.OPTIONS, arguments[1:]))


def _overview() -> str:
    """Returns the help that lists the commands."""
    lines = ["usage: keras-a3c COMMAND [flags]", ""]
    for name in COMMANDS:
        description = str(importlib.import_module(f"keras_a3c.cli.{name}").__doc__)
        lines.append(f"  {name:9} {description.splitlines()[0]}")
    return "\n".join([*lines, "", "`keras-a3c COMMAND --help` lists a command's flags."])
