"""`compare`: summarises each group of runs, and tests which are worse than the highest."""

import collections
import dataclasses
import statistics
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from keras_a3c.console import warn
from keras_a3c.errors import ConfigError
from keras_a3c.estimates import Estimate
from keras_a3c.evaluation.scores import describe_cuts
from keras_a3c.experiments.groups import Group, by_seed, find_groups
from keras_a3c.experiments.significance import MIN_SEEDS, any_differ, differ
from keras_a3c.experiments.study_folder import is_trial
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.storage.tables import read_rows

BEST, WORSE, UNCLEAR, TOO_FEW = "highest", "worse", "cannot tell", "too few seeds"
# The kinds of score. Groups are compared only if their scores are of the same kind.
TEST, BEST_EVALUATION, TRAINING = "test episodes", "best evaluation", "training episodes"
# Groups are also compared only if they agree in these settings, which define the task.
_TASK_SETTINGS = (
    "env_id",
    "env_kwargs",
    "eval_env_kwargs",
    "max_episode_length",
    "constraints",
    "episode_constraints",
)

_Result = tuple[float, float, float]  # a run's score, steps and seconds


@dataclasses.dataclass
class Row:
    """The summary of one group. Its score, steps and seconds are means over its seeds."""

    settings: dict[str, str]  # only the settings that not all groups share
    runs: list[str]
    seeds: int
    scores: list[float]  # by seed
    score: float
    interval: tuple[float, float] | None  # the 95% t interval of `score`
    steps: float
    seconds: float
    verdict: str = ""  # empty if no other group has the same task and kind of score
    labels: dict[str, str] = dataclasses.field(default_factory=dict)  # `settings`, shortened
    scored_by: str = TEST


def compare(paths: Sequence[Path]) -> list[Row]:
    """Returns a row for each group, ordered by task and then by falling score."""
    tasks = collections.defaultdict(list)
    for group in find_groups(paths):
        for row in _rows(group):
            tasks[(row.scored_by, *map(group.settings.get, _TASK_SETTINGS))].append(row)
    if not tasks:
        raise ConfigError("None of these runs has a score yet.")
    for rows in tasks.values():
        rows.sort(key=lambda row: -row.score)
        if len(rows) > 1:
            judge(rows)
    return [row for rows in tasks.values() for row in rows]


def judge(rows: list[Row]) -> None:
    """Sets the verdict of each row. The rows have to be ordered by falling score.

    A group with too few seeds may just be lucky, so no other group is tested against it.
    """
    eligible = [row for row in rows if row.seeds >= MIN_SEEDS]
    for row in rows:
        row.verdict = TOO_FEW
    if eligible:
        eligible[0].verdict = BEST if len(eligible) > 1 or eligible[0] is rows[0] else UNCLEAR
    differs = [differ(eligible[0].scores, row.scores, len(eligible)) for row in eligible[1:]]
    confirmed = any(differs) and any_differ([row.scores for row in eligible])
    for row, is_different in zip(eligible[1:], differs, strict=True):
        row.verdict = WORSE if confirmed and is_different else UNCLEAR


def _rows(group: Group) -> list[Row]:
    """Returns a row for each kind of score that the group's runs have. Usually there is one."""
    # A finalist's trial was picked for its high score, so only its runs on fresh seeds count.
    runs = [run for run in group.runs if not is_trial(run.path)] or group.runs
    kinds: dict[str, dict[int, dict[str, _Result]]] = collections.defaultdict(dict)
    for seed, attempts in enumerate(by_seed(runs)):
        for run in attempts:
            if scored := _result(run):
                kinds[scored[0]].setdefault(seed, {})[str(run.path)] = scored[1]
    return [_row(group, kind, list(seeds.values())) for kind, seeds in kinds.items()]


def _row(group: Group, scored_by: str, seeds: list[dict[str, _Result]]) -> Row:
    """Summarises a group. For each seed, `seeds` maps the folders of its runs to their results."""
    means = [np.mean(list(attempts.values()), axis=0) for attempts in seeds]
    scores, steps, seconds = np.transpose(means).tolist()
    return Row(
        group.differences,
        [path for attempts in seeds for path in attempts],
        len(scores),
        scores,
        statistics.fmean(scores),
        Estimate.of_mean(scores).interval,
        statistics.fmean(steps),
        statistics.fmean(seconds),
        labels=group.labels,
        scored_by=scored_by,
    )


def _result(run: RunFolder) -> tuple[str, _Result] | None:
    """Returns the kind of score that a run has and its figures, or None if it has no score."""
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
    return scored_by, (mean, status["steps"], status["seconds"])
