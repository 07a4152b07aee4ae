"""Compares the scores of runs, and says which differences are significant.

Runs that differ only by seed form one group. A RUN_DIR may also be a folder of runs, or a study's
folder."""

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
    from keras_a3c.experiments.significance import ALPHA, MIN_SEEDS

    rows = comparison.compare([Path(path).expanduser() for path in positional])
    if flags.get("json"):
        groups = [dataclasses.asdict(row) for row in rows]
        print(json.dumps({"groups": groups, "false_alarm_rate": ALPHA}))
        return
    names = list(dict.fromkeys(name for row in rows for name in row.settings))
    header = [*names, "Seeds", "Score", "95% interval", "Steps", "Seconds", ""]
    lines = [header, *(_cells(row, names) for row in rows)]
    if any(row.scored_by != comparison.TEST for row in rows):
        for line, cell in zip(lines, ["Scored by", *(row.scored_by for row in rows)], strict=True):
            line.insert(-1, cell)
    print(table(lines))
    legend = {
        comparison.WORSE: f"below the highest group, at a significance level of {ALPHA:.0%}.",
        comparison.UNCLEAR: "too few seeds to tell it from the highest, given how much seeds vary.",
        comparison.TOO_FEW: f"a group needs at least {MIN_SEEDS} to be told apart from another.",
        comparison.BEST_EVALUATION: "not a test score, since these runs were stored without one. "
        "It tends to be too high, because the policy was picked for it.",
        comparison.TRAINING: "not a test score. With --eval_episodes=0, the score is the mean of "
        "the last tenth of the training episodes.",
    }
    for term, meaning in legend.items():
        if any(term in (row.verdict, row.scored_by) for row in rows):
            print(f"{term}: {meaning}")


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
