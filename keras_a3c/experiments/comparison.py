"""Sums up each group of runs, and says which are truly worse than the best."""

import collections
import dataclasses
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from keras_a3c.console import warn
from keras_a3c.errors import ConfigError
from keras_a3c.estimates import Estimate
from keras_a3c.evaluation.scores import describe_cuts
from keras_a3c.experiments.groups import Group, by_seed, find_groups
from keras_a3c.experiments.significance import FEWEST_SEEDS, any_differ, differ
from keras_a3c.experiments.study_folder import is_trial
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.storage.tables import read_rows

BEST, WORSE, UNCLEAR, TOO_FEW = "highest", "worse", "cannot tell", "too few seeds"
# What a score is the mean of. Only scores of one kind are rivals.
TEST, BEST_EVALUATION, TRAINING = "test episodes", "best evaluation", "training episodes"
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
    scored_by: str = TEST


class _Result(NamedTuple):
    score: float
    steps: float
    seconds: float


def compare(paths: Sequence[Path]) -> list[Row]:
    """Returns the groups of each environment in turn, the highest score first."""
    tasks = collections.defaultdict(list)
    for group in find_groups(paths):
        for row in _rows(group):
            tasks[(row.scored_by, *(group.settings.get(name) for name in _TASK))].append(row)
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


def _rows(group: Group) -> list[Row]:
    """Returns a row for each kind of score that the group's runs have. Usually there is one."""
    # A trial that was run again was picked for its score, which therefore flatters it.
    runs = [run for run in group.runs if not is_trial(run.path)] or group.runs
    kinds: dict[str, dict[int, dict[str, _Result]]] = collections.defaultdict(dict)
    for seed, tries in enumerate(by_seed(runs)):
        for run in tries:
            if scored := _result(run):
                kinds[scored[0]].setdefault(seed, {})[str(run.path)] = scored[1]
    return [_row(group, kind, list(seeds.values())) for kind, seeds in kinds.items()]


def _row(group: Group, scored_by: str, seeds: list[dict[str, _Result]]) -> Row:
    """`seeds` has the results of each seed's tries, by their folders."""
    results = [_mean(list(tries.values())) for tries in seeds]
    scores, mean = [result.score for result in results], _mean(results)
    return Row(
        group.own,
        [path for tries in seeds for path in tries],
        len(scores),
        scores,
        mean.score,
        Estimate.of_mean(scores).interval,
        mean.steps,
        mean.seconds,
        labels=group.brief,
        scored_by=scored_by,
    )


def _mean(results: list[_Result]) -> _Result:
    return _Result(*map(statistics.fmean, zip(*results, strict=True)))


def _result(run: RunFolder) -> tuple[str, _Result] | None:
    """Returns what the run is scored by, and its figures."""
    status = run.read_status()
    if score := run.read_score():
        scored_by, mean = TEST if score.episodes else BEST_EVALUATION, score.mean
        if cuts := describe_cuts(score):
            warn(f"Of the test episodes of {run.path},{cuts}")
    elif status and run.read_settings().get("eval_episodes") == 0 and run.has_episodes():
        scores = [each for [each] in read_rows(run.episodes_file, ["score"])]
        scored_by, mean = TRAINING, statistics.fmean(scores[-max(1, len(scores) // 10) :])
    else:
        hint = "" if run.ran_to_its_end() else " It was interrupted before its test, or still runs."
        warn(f"{run.path} has no score, and is left out.{hint}")
        return None
    if not (run.ran_to_its_end() or is_trial(run.path)):
        warn(f"{run.path} has not run to its end, and counts with its score so far.")
    return scored_by, _Result(mean, status["steps"], status["seconds"])
