"""The entry point: picks a command, and turns errors into a message and an exit status."""

import importlib
import sys
from collections.abc import Sequence

from keras_a3c import __version__
from keras_a3c.cli.help_text import help_text
from keras_a3c.cli.options import parse_command_line
from keras_a3c.console import outlive_readers
from keras_a3c.errors import ConfigError, ExportError, TrainingError, UserCodeError, nearest
from keras_a3c.model.backend import claim_process
from keras_a3c.redaction import scrubbed
from keras_a3c.signals import stop_signals
from keras_a3c.user_code import one_line, user_traceback

# Each module has a docstring, USAGE, OPTIONS and `run(positional, flags)`. What it needs
# beyond that it imports in `run`, so that --help answers at once.
COMMANDS = (
    "train",
    "check",
    "evaluate",
    "play",
    "export",
    "serve",
    "tune",
    "compare",
    "plot",
    "presets",
)
_HELP = {
    "-h",
    "-?",
    *(f"{dashes}help{kind}" for dashes in ("-", "--") for kind in ("", "short", "full")),
}


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:
        arguments = sys.argv[1:]
        outlive_readers()
    try:
        with stop_signals():
            _dispatch(list(arguments))
    except (ConfigError, ExportError, TrainingError) as error:
        cause = error.__cause__ if isinstance(error, UserCodeError) else None
        notes = "\n".join(
            getattr(error, "__notes__", ()) if isinstance(error, UserCodeError) else ()
        )
        _report(user_traceback(cause) if cause else notes, str(error))
        return 2 if isinstance(error, ConfigError) else 1
    except Exception as error:
        where = user_traceback(error)
        if not (where or isinstance(error, OSError)):
            raise  # a fault of ours, for which the whole traceback is what helps
        _report(where, one_line(error))
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _report(traceback: str, cause: str) -> None:
    if traceback:
        print(scrubbed(traceback), file=sys.stderr)
    print(f"Error: {' '.join(cause.splitlines())}", file=sys.stderr)


def _dispatch(arguments: list[str]) -> None:
    name = arguments[0] if arguments else ""
    if name in (*_HELP, "help"):
        print(_overview())
    elif name == "--version":
        print(f"keras-a3c {__version__}")
    elif name not in COMMANDS:
        problem = (
            f"Unknown command {name!r}.{nearest(name, COMMANDS)}" if name else "No command given."
        )
        raise ConfigError(f"{problem} The commands are {', '.join(COMMANDS)}.")
    else:
        claim_process()
        command = importlib.import_module(f"keras_a3c.cli.{name}")
        if asked := _HELP.intersection(arguments):
            full = any(spelling.endswith("full") for spelling in asked)
            print(help_text(command, arguments[1:], full=full))
        else:
            command.run(*parse_command_line(command.OPTIONS, arguments[1:]))


def _overview() -> str:
    summaries = {
        name: str(importlib.import_module(f"keras_a3c.cli.{name}").__doc__) for name in COMMANDS
    }
    lines = "\n".join(
        f"  {name:9} {summary.splitlines()[0]}" for name, summary in summaries.items()
    )
    more = "`keras-a3c COMMAND --help` lists a command's flags."
    return f"usage: keras-a3c COMMAND [flags]\n\n{lines}\n\n{more}"
