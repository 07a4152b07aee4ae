"""Shows a row for each group of runs that differ only by seed, and which are really worse.

A RUN_DIR may also be a folder of runs, or a study's."""

import dataclasses
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_a3c.console import figure, table
from keras_a3c.errors import ConfigError
from keras_a3c.settings import parsers
from keras_a3c.settings.option import Option

if TYPE_CHECKING:
    from keras_a3c.experiments.comparison import Row

USAGE = "compare RUN_DIR... [--json]"
OPTIONS = {"json": Option(parsers.boolean, False, "Print the groups as JSON.")}


def run(positional: list[str], flags: dict[str, Any]) -> None:
    if not positional:
        raise ConfigError(f"Expected run folders. Usage: keras-a3c {USAGE}")
    from keras_a3c.experiments import comparison
    from keras_a3c.experiments.significance import FALSE_ALARMS, FEWEST_SEEDS

    rows = comparison.compare([Path(path).expanduser() for path in positional])
    if flags.get("json"):
        groups = [dataclasses.asdict(row) for row in rows]
        print(json.dumps({"groups": groups, "false_alarm_rate": FALSE_ALARMS}))
        return
    names = list(dict.fromkeys(name for row in rows for name in row.settings))
    header = [*names, "Seeds", "Score", "95% interval", "Steps", "Seconds", ""]
    lines = [header, *(_cells(row, names) for row in rows)]
    if any(row.scored_by != comparison.TEST for row in rows):
        for line, cell in zip(lines, ["Scored by", *(row.scored_by for row in rows)], strict=True):
            line.insert(-1, cell)
    print(table(lines))
    meanings = {
        comparison.WORSE: f"below the highest. Equal groups get this at most {FALSE_ALARMS:.0%} "
        "of the time.",
        comparison.UNCLEAR: "too few seeds to tell it from the highest, given how much seeds vary.",
        comparison.TOO_FEW: f"a group needs at least {FEWEST_SEEDS} to be told apart from another.",
        comparison.BEST_EVALUATION: "not a test score. These runs were stored without one, and "
        "the evaluation for which a policy was picked flatters it.",
        comparison.TRAINING: "not a test score. With --eval_episodes=0, the last tenth of the "
        "training episodes stands in.",
    }
    shown = {term for row in rows for term in (row.verdict, row.scored_by)}
    for term in (term for term in meanings if term in shown):
        print(f"{term}: {meanings[term]}")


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
