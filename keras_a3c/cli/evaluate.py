"""Plays whole episodes with a policy, and prints its mean score.

POLICY is a run folder, an export, `random`, or a rule of your own as module:name."""

import dataclasses
import json
from typing import TYPE_CHECKING, Any

from keras_a3c.cli.options import PLAYING, single_path, with_defaults
from keras_a3c.console import figure, say, with_interval
from keras_a3c.settings import parsers
from keras_a3c.settings.option import AUTO, Option
from keras_a3c.settings.resolved import GENERAL_OPTIONS

if TYPE_CHECKING:
    from keras_a3c.evaluation.scores import Evaluation

USAGE = "evaluate POLICY [flags]"
OPTIONS = {
    "episodes": Option(parsers.integer(1), 10, "How many episodes to play."),
    "json": Option(
        parsers.boolean,
        False,
        "Print the mean, its interval, each episode's score and every other result as JSON.",
    ),
    "baseline": Option(
        parsers.optional(parsers.path), None, "Another POLICY to compare with, on the same seeds."
    ),
    "record": Option(parsers.optional(parsers.path), None, "A .csv to write every step to."),
    "constraints": Option(
        GENERAL_OPTIONS["constraints"].parse,
        AUTO,
        'Limits on numbers in info to measure, as JSON: {"lost": 0.25}. auto: those of the run.',
    ),
    "episode_constraints": Option(
        GENERAL_OPTIONS["episode_constraints"].parse,
        AUTO,
        "Likewise, limits on their sums over an episode.",
    ),
} | PLAYING


def run(positional: list[str], flags: dict[str, Any]) -> None:
    path, flags = single_path(positional, USAGE), with_defaults(OPTIONS, flags)
    as_json = flags.pop("json")
    from keras_a3c.evaluation.evaluate import evaluate_and_report
    from keras_a3c.evaluation.scores import describe_repeats

    def report(result: "Evaluation") -> None:
        if result.repeats_after:
            say(describe_repeats(result.repeats_after))
        elif (count := len(result.scores)) < flags["episodes"]:
            say(f"Only {count:,} of {flags['episodes']:,} episodes ended. Their result:")
        _show(result, as_json)

    evaluate_and_report(path, report, **flags)


def _show(result: "Evaluation", as_json: bool) -> None:
    from keras_a3c.evaluation.baseline import describe_baseline, describe_faults
    from keras_a3c.evaluation.limits import describe_limit
    from keras_a3c.evaluation.outcomes import describe_outcomes
    from keras_a3c.evaluation.roles import describe_roles
    from keras_a3c.evaluation.scores import (
        as_score,
        describe_competition,
        describe_cuts,
        describe_lengths,
    )

    count = len(result.scores)
    if as_json:
        summary = {"mean": result.mean, "std": result.std, "interval": result.interval}
        summary = dict.fromkeys(summary) if result.roles_compete else summary
        print(json.dumps(summary | dataclasses.asdict(result)))
        return
    score = as_score(result)
    if result.roles_compete:
        sentence = f"Against {result.opponent} in the other roles:\n{describe_competition(score)}"
    elif count == 1:
        sentence = f"Score {figure(result.mean)} in 1 episode."
    elif result.interval is None:
        sentence = (
            f"Mean score {figure(result.mean)} in {count} episodes, which all scored the same."
        )
    else:
        mean = with_interval(result.mean, result.interval)
        sentence = f"Mean score {mean}, std {figure(result.std)}, {count} episodes."
    by_role = "" if result.roles_compete else describe_roles(score.roles)
    print(f"{sentence}{describe_cuts(score)} {by_role}".rstrip())
    if result.opponent and result.seats:
        print(describe_outcomes(result.seats, result.lengths, result.opponent))
    for name, limit in result.constraints.items():
        print(describe_limit(name, limit))
    if result.baseline:
        print(f"{describe_faults(result.baseline)} {describe_baseline(result.baseline)}".lstrip())
    say(describe_lengths(result))
    if result.info:
        means = ", ".join(f"{name!r} {figure(mean)}" for name, mean in result.info.items())
        print(f"Means of the last info: {means}.")
