"""Sums up each group of runs, and says which are truly worse than the best."""

import collections
import dataclasses
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from keras_a3c.console import warn
from keras_a3c.errors import ConfigError
from keras_a3c.evaluation.student import margin
from keras_a3c.experiments.groups import Group, find_groups
from keras_a3c.experiments.significance import FEWEST_SEEDS, any_differ, differ
from keras_a3c.experiments.study_folder import is_trial
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.storage.tables import read_rows

BEST, WORSE, UNCLEAR, TOO_FEW = "highest", "worse", "cannot tell", "too few seeds"
_TASK = ("env_id", "env_kwargs", "eval_env_kwargs", "max_episode_length")


@dataclasses.dataclass
class Row:
    """One group. Its figures are means over its seeds."""

    settings: dict[str, str]  # those in which groups differ
    runs: list[str]
    seeds: int
    scores: list[float]  # by seed
    score: float
    interval: tuple[float, float] | None  # Student's, at 95%
    steps: float
    seconds: float
    verdict: str = ""  # beside the highest group on its environment, if there is another
    labels: dict[str, str] = dataclasses.field(default_factory=dict)  # `settings`, to show


class _Result(NamedTuple):
    score: float
    steps: float
    seconds: float


def compare(paths: Sequence[Path]) -> list[Row]:
    """Returns the groups of each environment in turn, the highest score first."""
    tasks = collections.defaultdict(list)
    for group in find_groups(paths):
        if row := _summed_up(group):
            tasks[tuple(group.settings.get(name) for name in _TASK)].append(row)
    if not tasks:
        raise ConfigError("None of these runs has a score yet.")
    for rows in tasks.values():
        rows.sort(key=lambda row: -row.score)
        if len(rows) > 1:
            judge(rows)
    return [row for rows in tasks.values() for row in rows]


def judge(rows: list[Row]) -> None:
    """`rows` are in falling order. One lucky run is no rival, so only those with seeds compete."""
    rivals = [row for row in rows if row.seeds >= FEWEST_SEEDS]
    for row in rows:
        row.verdict = TOO_FEW
    if rivals:
        rivals[0].verdict = BEST if len(rivals) > 1 or rivals[0] is rows[0] else UNCLEAR
    apart = [differ(rivals[0].scores, row.scores, len(rivals)) for row in rivals[1:]]
    trusted = any(apart) and any_differ([row.scores for row in rivals])
    for row, is_apart in zip(rivals[1:], apart, strict=True):
        row.verdict = WORSE if trusted and is_apart else UNCLEAR


def _summed_up(group: Group) -> Row | None:
    # A trial that was run again was picked for its score, which therefore flatters it.
    runs = [run for run in group.runs if not is_trial(run.path)] or group.runs
    by_seed, results = collections.defaultdict(list), []
    used: list[str] = []
    for run in runs:
        by_seed[run.read_settings().get("seed")].append(run)
    for tries in by_seed.values():  # a seed run twice is one seed, and a try cut short gives way
        whole = [run for run in tries if run.ran_to_its_end()] or tries
        if scored := {str(run.path): result for run in whole if (result := _result(run))}:
            results.append(_mean(list(scored.values())))
            used += scored
    if not used:
        return None
    scores, mean = [result.score for result in results], _mean(results)
    half = margin(scores) if len(scores) > 1 else None
    interval = None if half is None else (mean.score - half, mean.score + half)
    return Row(
        group.own,
        used,
        len(scores),
        scores,
        mean.score,
        interval,
        mean.steps,
        mean.seconds,
        "",
        group.brief,
    )


def _mean(results: list[_Result]) -> _Result:
    return _Result(*map(statistics.fmean, zip(*results, strict=True)))


def _result(run: RunFolder) -> _Result | None:
    status = run.read_status()
    if (score := status.get("best_score")) is None and run.episodes_file.is_file():
        scores = [score for [score] in read_rows(run.episodes_file, ["score"])]
        if status and scores:
            score = statistics.fmean(scores[-max(1, len(scores) // 10) :])
            warn(f"{run.path} has no evaluation, so its last training episodes stand in.")
    if score is None:
        warn(f"{run.path} has no score, and is left out.")
        return None
    if not (run.ran_to_its_end() or is_trial(run.path)):
        warn(f"{run.path} has not run to its end, and counts with its score so far.")
    return _Result(score, status["steps"], status["seconds"])
