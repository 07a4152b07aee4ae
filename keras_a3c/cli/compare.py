"""Shows a row for each group of runs that differ only by seed, and which are really worse.

A RUN_DIR may also be a folder of runs, or a study's."""

import dataclasses
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_a3c.console import figure, table
from keras_a3c.errors import ConfigError
from keras_a3c.settings import parsers
from keras_a3c.settings.command_line import Option

if TYPE_CHECKING:
    from keras_a3c.experiments.comparison import Row

USAGE = "compare RUN_DIR... [--json]"
OPTIONS = {"json": Option(parsers.boolean, False, "Print the groups as JSON.")}


def run(positional: list[str], flags: dict[str, Any]) -> None:
    if not positional:
        raise ConfigError(f"Expected run folders. Usage: keras-a3c {USAGE}")
    from keras_a3c.experiments.comparison import TOO_FEW, UNCLEAR, WORSE, compare
    from keras_a3c.experiments.significance import FALSE_ALARMS, FEWEST_SEEDS

    rows = compare([Path(path).expanduser() for path in positional])
    if flags.get("json"):
        groups = [dataclasses.asdict(row) for row in rows]
        print(json.dumps({"groups": groups, "false_alarm_rate": FALSE_ALARMS}))
        return
    names = list(dict.fromkeys(name for row in rows for name in row.settings))
    header = [*names, "Seeds", "Score", "95% interval", "Steps", "Seconds", ""]
    print(table([header, *(_cells(row, names) for row in rows)]))
    meanings = {
        WORSE: f"below the highest. Equal groups get this at most {FALSE_ALARMS:.0%} of the time.",
        UNCLEAR: "too few seeds to tell it from the highest, given how much seeds vary.",
        TOO_FEW: f"a group needs at least {FEWEST_SEEDS} to be told apart from another.",
    }
    verdicts = {row.verdict for row in rows}
    for verdict in (verdict for verdict in meanings if verdict in verdicts):
        print(f"{verdict}: {meanings[verdict]}")


def _cells(row: "Row", names: list[str]) -> list[str]:
    return [
        *(row.labels.get(name, "") for name in names),
        str(row.seeds),
        figure(row.score),
        " to ".join(map(figure, row.interval or ())),
        f"{row.steps:,.0f}",
        f"{row.seconds:,.0f}",
        row.verdict,
    ]
