"""Searches for better settings, and writes the best to best.flags. An existing study resumes.

It takes the flags of `train`, and holds those that are given fixed, unless --search names them.
--num_timesteps and --max_seconds are for each trial."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_a3c import extras
from keras_a3c.cli.options import TRUST, training_config
from keras_a3c.console import figure, path_argument, table
from keras_a3c.errors import ConfigError
from keras_a3c.experiments import DEFAULT_TRIALS
from keras_a3c.settings import parsers
from keras_a3c.settings.algorithm_settings import built_in_options
from keras_a3c.settings.option import Option

if TYPE_CHECKING:
    from keras_a3c.experiments.tuning import Findings

USAGE = "tune [ENV_ID] --study_dir DIR [flags]"
OPTIONS = {
    "study_dir": Option(parsers.path, None, "The study's folder."),
    "trials": Option(
        parsers.integer(1, 100_000), DEFAULT_TRIALS, "Trials in all. More extend a study."
    ),
    "search": Option(
        parsers.optional(parsers.json_object),
        None,
        'JSON from flags to [low, high] or {"choices": [...]}. None: the algorithm\'s own.',
    ),
} | {**built_in_options(), **TRUST}
COMMON_FLAGS = (
    "study_dir",
    "trials",
    "search",
    "num_timesteps",
    "max_seconds",
    "preset",
    "algorithm",
)


def run(positional: list[str], flags: dict[str, Any]) -> None:
    study_dir, trials, search = (
        flags.pop(name, None) for name in ("study_dir", "trials", "search")
    )
    if study_dir is None:
        raise ConfigError(f"Expected --study_dir. Usage: keras-a3c {USAGE}")
    trust = flags.pop("trust", False)
    config = training_config(positional, flags)
    extras.require("tune", "tune")
    from keras_a3c.experiments.tuning import tune

    findings = tune(config, Path(study_dir), trials, search, trust=trust)
    print(_in_words(findings))
    print(f"Next:\n  keras-a3c train --flagfile={path_argument(findings.best_flags)}")
    print(f"  tensorboard --logdir={path_argument(Path(study_dir, 'trials'))}")


def _in_words(findings: "Findings") -> str:
    from keras_a3c.experiments.search import START

    search, repeats, _ = findings
    if len(repeats.scores) == 1:
        return "No other trial ran to its end, so nothing beats the start. best.flags is the start."
    header = ["Trial", "In the search", f"On {len(repeats.seeds)} fresh seeds (95%)"]
    rows = [[*header, *search.shown(START)]]
    for index in repeats.scores:
        once, scores = search.ended[index].outcome.score, repeats.whole(index)
        rows.append(
            [
                "start" if index == START else str(index),
                "failed" if once is None else figure(once),
                _mean_and_margin(scores) if scores else "failed",
                *search.shown(index).values(),
            ]
        )
    ending = f"Trial {repeats.winner()} beats the start on fresh seeds, and is in best.flags."
    if repeats.winner() == START:
        ending = "Nothing clearly beats the start on fresh seeds, so best.flags is the start."
    if repeats.has_untested_runs:
        ending += (
            "\nSome of these runs were stored without a test. Their scores are best evaluations, "
            "which flatter them."
        )
    return f"{table(rows)}\n{ending}"


def _mean_and_margin(scores: list[float]) -> str:
    from keras_a3c.estimates import Estimate

    mean = Estimate.of_mean(scores)
    margin = f" +/- {figure(mean.interval[1] - mean.value)}" if mean.interval else " on each"
    return figure(mean.value) + margin
