"""Searches for better settings, and writes the best to best.flags. An existing study resumes.

It takes the flags of `train`. A flag that you give is the same in every trial, unless --search
names it. --num_timesteps and --max_seconds apply to each trial."""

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
    from keras_a3c.experiments.repeats import Repeats
    from keras_a3c.experiments.search import Search

USAGE = "tune [ENV_ID] --study_dir DIR [flags]"
OPTIONS = {
    "study_dir": Option(parsers.path, None, "The study's folder."),
    "trials": Option(
        parsers.integer(1, 100_000),
        DEFAULT_TRIALS,
        "The number of trials. Raise it to extend a study.",
    ),
    "search": Option(
        parsers.optional(parsers.json_object),
        None,
        'JSON that maps flags to [low, high] or {"choices": [...]}. none: the default space.',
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
    if (study_dir := flags.pop("study_dir", None)) is None:
        raise ConfigError(f"Expected --study_dir. Usage: keras-a3c {USAGE}")
    trials, search = flags.pop("trials", None), flags.pop("search", None)
    trust = flags.pop("trust", False)
    config = training_config(positional, flags)
    extras.require("tune", "tune")
    from keras_a3c.experiments.tuning import tune

    print(_summary(*tune(config, Path(study_dir), trials, search, trust=trust)))
    print(f"Next:\n  keras-a3c train --flagfile={path_argument(Path(study_dir, 'best.flags'))}")
    print(f"  tensorboard --logdir={path_argument(Path(study_dir, 'trials'))}")


def _summary(search: "Search", repeats: "Repeats") -> str:
    """Returns a table of the baseline and the finalists, and a sentence that names the winner."""
    from keras_a3c.experiments.search import BASELINE

    if len(repeats.scores) == 1:
        return "No other trial ran to its end, so best.flags has the baseline."
    header = ["Trial", "In the search", f"On {len(repeats.seeds)} fresh seeds (95%)"]
    rows = [[*header, *search.searched_flags(BASELINE)]]
    for index in repeats.scores:
        label = "baseline" if index == BASELINE else str(index)
        score = search.results[index].outcome.score
        in_search = "failed" if score is None else figure(score)
        on_fresh_seeds = _mean_and_margin(repeats.complete_scores(index))
        rows.append([label, in_search, on_fresh_seeds, *search.searched_flags(index).values()])
    verdict = f"Trial {repeats.winner()} beats the baseline on fresh seeds, and is in best.flags."
    if repeats.winner() == BASELINE:
        verdict = "Nothing clearly beats the baseline on fresh seeds, so best.flags has it."
    if repeats.has_untested_runs:
        verdict += (
            "\nSome of these runs were stored without a test. Each is scored by its best "
            "evaluation, which tends to be too high."
        )
    return f"{table(rows)}\n{verdict}"


def _mean_and_margin(scores: list[float] | None) -> str:
    from keras_a3c.estimates import Estimate

    if scores is None:
        return "failed"
    mean = Estimate.of_mean(scores)
    margin = f" +/- {figure(mean.interval[1] - mean.value)}" if mean.interval else " on each"
    return figure(mean.value) + margin
