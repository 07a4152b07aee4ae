"""Plays whole episodes with a trained policy, and prints its mean score."""

import dataclasses
import itertools
import json
from typing import TYPE_CHECKING, Any

from keras_a3c.cli.options import PLAYING, single_path, with_defaults
from keras_a3c.console import figure, say
from keras_a3c.settings import parsers
from keras_a3c.settings.option import Option

if TYPE_CHECKING:
    from keras_a3c.evaluation.scores import Evaluation

USAGE = "evaluate PATH [flags]"
OPTIONS = {
    "episodes": Option(parsers.integer(1), 10, "How many episodes to play."),
    "json": Option(
        parsers.boolean,
        False,
        "Print mean, std, interval, scores, lengths, truncated, info, seeds and cut as JSON.",
    ),
} | PLAYING


def run(positional: list[str], flags: dict[str, Any]) -> None:
    path, flags = single_path(positional, USAGE), with_defaults(OPTIONS, flags)
    as_json = flags.pop("json")
    from keras_a3c.evaluation.evaluate import play_stored
    from keras_a3c.evaluation.scores import collect

    played = []
    try:
        for episode in play_stored(path, **flags):
            played.append(episode)
    finally:  # after an error or Ctrl-C, the episodes that did end are still shown
        if 0 < len(played) < flags["episodes"]:
            say(f"Only {len(played):,} of {flags['episodes']:,} episodes ended. Their result:")
        if played:
            _show(collect(played), as_json)


def _show(result: "Evaluation", as_json: bool) -> None:
    from keras_a3c.evaluation.scores import as_score, describe_cuts

    count = len(result.scores)
    if truncated_lengths := list(itertools.compress(result.lengths, result.truncated)):
        say(
            f"{len(truncated_lengths)} of {count} episodes were cut off at the cap on their "
            f"length, {max(truncated_lengths):,} steps."
        )
    if as_json:
        summary = {"mean": result.mean, "std": result.std, "interval": result.interval}
        print(json.dumps(summary | dataclasses.asdict(result)))
        return
    if count == 1:
        sentence = f"Score {figure(result.mean)} in 1 episode."
    elif result.interval is None:
        sentence = (
            f"Mean score {figure(result.mean)} in {count} episodes, which all scored the same."
        )
    else:
        low, high = map(figure, result.interval)
        sentence = (
            f"Mean score {figure(result.mean)} (95% interval {low} to {high}), std "
            f"{figure(result.std)}, {count} episodes."
        )
    print(sentence + describe_cuts(as_score(result)))
    if result.info:
        means = ", ".join(f"{name!r} {figure(mean)}" for name, mean in result.info.items())
        print(f"Means of the last info: {means}.")
