"""Writes one HTML page of evidence on a policy, for whoever has to approve it.

PATH is a run folder or an export. The page needs no network."""

from typing import Any

from keras_a3c.cli.options import PLAYING, single_path, with_defaults
from keras_a3c.settings import parsers
from keras_a3c.settings.option import AUTO, Option

USAGE = "report PATH [flags]"
OPTIONS = {
    "output": Option(parsers.path, "report.html", "The .html file to write."),
    "baseline": Option(
        parsers.path,
        AUTO,
        "The POLICY to compare with, on the same seeds. auto: the run's, or else random play.",
    ),
    "episodes": Option(parsers.integer(1), 50, "How many fresh episodes each policy plays."),
    "sweep": Option(
        parsers.json_object,
        {},
        'Values to try for one argument of the environment, as JSON: {"gear": [0.5, 1, 2]}.',
    ),
} | PLAYING


def run(positional: list[str], flags: dict[str, Any]) -> None:
    path = single_path(positional, USAGE)
    from keras_a3c.reports.report import report

    print(report(path, **with_defaults(OPTIONS, flags)))
