"""A study's search: Optuna proposes settings, prunes hopeless trials, and stores the outcomes."""

import functools
import sqlite3
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import optuna
from optuna.trial import TrialState

from keras_a3c.console import figure, say
from keras_a3c.errors import ConfigError
from keras_a3c.experiments.progress import STAGES, ProgressReport, budget_used
from keras_a3c.experiments.scheduler import Job
from keras_a3c.experiments.search_space import Distributions, point_in_space
from keras_a3c.experiments.study_folder import StudyFolder
from keras_a3c.experiments.trial import Outcome
from keras_a3c.redaction import scrubbed
from keras_a3c.seeds import Stream, derive_seeds
from keras_a3c.settings.algorithm_settings import setting_values
from keras_a3c.settings.parsers import to_text
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.storage.migrations import counted_trials
from keras_a3c.storage.reading import reading

BASELINE = 0  # the index of the trial that has the settings as the user gave them
RANDOM_TRIALS = 8  # the sampler draws this many at random before it uses their results
_STAGES_BEFORE_PRUNING, _TRIALS_BEFORE_PRUNING = 5, 3
_PERCENT_KEPT = 25.0  # pruning at the median would stop few trials, once the sampler has learned


class TrialResult(NamedTuple):
    """A trial that has ended."""

    overrides: dict[str, Any]  # its values of the searched settings. Empty for the baseline
    outcome: Outcome


class Search:
    """Proposes a study's trials and records their results, beginning from what is stored.

    A trial's index names its run folder and its row in `trials.csv`. Optuna numbers attempts
    instead, so an index that is run again after a crash or a kill has several Optuna trials.

    Attributes:
        results: by index. Crashes from before the study was resumed are left out.
    """

    def __init__(self, folder: StudyFolder, baseline: ResolvedConfig, space: Distributions) -> None:
        self._folder, self._baseline, self._space = folder, baseline, space
        self._baseline_values = setting_values(baseline)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        with reading(folder.database):
            self._study = _open_study(_storage(folder.database))
            self.results = dict(self._stored_results())
        attempts = len(self._study.trials)
        # The seed depends on the attempts so far, or a resumed study would repeat its proposals.
        [seed] = derive_seeds(baseline.seed, Stream.TUNING, 1, 0, attempts)
        # Attempts without a result must not use up the random trials.
        random_trials = RANDOM_TRIALS + attempts - len(self.results)
        self._study.sampler = optuna.samplers.TPESampler(n_startup_trials=random_trials, seed=seed)

    def jobs(self, num_trials: int) -> Iterator[Job]:
        """Yields a job for each index below `num_trials` that has no result."""
        self._write_table()
        for index in sorted(set(range(num_trials)) - self.results.keys()):
            trial = self._ask_for_baseline() if index == BASELINE else self._study.ask(self._space)
            overrides = {} if index == BASELINE else _rounded(trial.params)
            yield Job(
                overrides,
                self._folder.trial_dir(index),
                functools.partial(self._record, trial, index, overrides, num_trials),
                functools.partial(_should_prune, trial, index),
            )

    def searched_flags(self, index: int) -> dict[str, str]:
        """Returns a trial's value of each searched setting, as text without secrets."""
        values = self._baseline_values | self.results[index].overrides
        return {name: scrubbed(to_text(values.get(name))) for name in self._space}

    def pruning_summary(self) -> str:
        """Returns a sentence on how much of the trials' budget was saved by pruning."""
        saved = [
            1 - budget_used(self._baseline, outcome.steps, outcome.seconds)
            for _, outcome in self.results.values()
            if outcome.state == "pruned"
        ]
        return (
            f"Pruning stopped {len(saved)} of {len(self.results)} trials, and saved "
            f"{sum(saved) / len(self.results):.0%} of the search's budget."
        )

    def best_score(self) -> float | None:
        """Returns the highest score so far, or None if no trial has a score."""
        scores = (outcome.score for _, outcome in self.results.values())
        return max((score for score in scores if score is not None), default=None)

    def _stored_results(self) -> Iterator[tuple[int, TrialResult]]:
        for trial in counted_trials(self._study):
            if outcome := _stored_outcome(trial):
                overrides = self._checked(trial.user_attrs["settings"])
                if outcome.state != "failed":
                    yield trial.user_attrs["index"], TrialResult(overrides, outcome)

    def _checked(self, overrides: dict[str, Any]) -> dict[str, Any]:
        """Refuses stored settings from outside the search space, since they could name any code.

        A finalist's settings are run again, and `trust.py` has seen only the space's choices.
        """
        for name, value in overrides.items():
            choices = getattr(self._space.get(name), "choices", ())
            if name not in self._space or (isinstance(value, str) and value not in choices):
                raise ConfigError(f"the study does not search a trial's --{name}={value!r:.200}")
        return overrides

    def _ask_for_baseline(self) -> optuna.Trial:
        """Returns an Optuna trial that has those baseline values that lie within the space."""
        point = point_in_space(self._baseline_values, self._space)
        if not self._study.get_trials(states=[TrialState.WAITING]):
            self._study.enqueue_trial(point)
        return self._study.ask({name: self._space[name] for name in point})

    def _record(
        self, trial: optuna.Trial, index: int, overrides: Any, num_trials: int, outcome: Outcome
    ) -> None:
        self.results[index] = TrialResult(overrides, outcome)
        trial.set_user_attr("index", index)
        trial.set_user_attr("settings", overrides)
        # This comes last, so that a kill cannot leave an outcome without the other attributes.
        trial.set_user_attr("outcome", outcome._asdict())
        _tell(self._study, trial.number, outcome)
        self._write_table()
        detail, best = outcome.cause or f"score {figure(outcome.score or 0)}", self.best_score()
        say(
            f"{len(self.results)}/{num_trials}: trial {index} {outcome.state} at step "
            f"{outcome.steps:,}, {detail.rstrip('.')}."
            + ("" if best is None else f" Best so far {figure(best)}.")
        )

    def _write_table(self) -> None:
        rows = [
            [index, *outcome[:-1], *self.searched_flags(index).values(), outcome.cause]
            for index, (_, outcome) in sorted(self.results.items())
        ]
        self._folder.write_trials(["trial", *Outcome._fields[:-1], *self._space, "cause"], rows)


def _storage(file: Path) -> optuna.storages.BaseStorage:
    connect = functools.partial(sqlite3.connect, file)  # a URL cannot hold every path
    return optuna.storages.RDBStorage("sqlite://", engine_kwargs={"creator": connect})


def _open_study(storage: optuna.storages.BaseStorage) -> optuna.Study:
    """Opens or creates the Optuna study, and ends any trials that a kill left marked as running."""
    pruner = optuna.pruners.PercentilePruner(
        _PERCENT_KEPT, _TRIALS_BEFORE_PRUNING, _STAGES_BEFORE_PRUNING
    )
    study = optuna.create_study(
        storage=storage, study_name="tune", direction="maximize", pruner=pruner, load_if_exists=True
    )
    for trial in study.get_trials(states=[TrialState.RUNNING]):
        _tell(study, trial.number, _stored_outcome(trial))
    return study


def _stored_outcome(trial: optuna.trial.FrozenTrial) -> Outcome | None:
    return Outcome(**trial.user_attrs["outcome"]) if "outcome" in trial.user_attrs else None


def _tell(study: optuna.Study, number: int, outcome: Outcome | None) -> None:
    """Ends an Optuna trial. `outcome` is None for a trial that was interrupted.

    The sampler ignores trials that Optuna calls failed. A trial that diverged, was refused or
    crashed is therefore told as pruned, so that the sampler learns to avoid its settings.
    """
    if outcome and outcome.state == "complete":
        study.tell(number, outcome.score)
    else:
        study.tell(number, state=TrialState.PRUNED if outcome else TrialState.FAIL)


def _should_prune(trial: optuna.Trial, index: int, report: ProgressReport) -> bool:
    trial.report(report.score, report.stage)
    # Near the end of a trial, pruning would save little.
    return index != BASELINE and report.stage < 0.8 * STAGES and trial.should_prune()


def _rounded(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Rounds floats to four significant digits, which keeps flags readable."""
    return {k: float(f"{v:.4g}") if isinstance(v, float) else v for k, v in settings.items()}
