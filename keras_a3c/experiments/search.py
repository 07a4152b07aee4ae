"""The search itself: Optuna proposes settings, prunes hopeless trials, and stores what ended."""

import functools
import re
import shutil
import sqlite3
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import optuna
from optuna.trial import TrialState

from keras_a3c.console import figure, path_argument, say
from keras_a3c.errors import ConfigError, TrainingError
from keras_a3c.experiments.checkups import STAGES, Checkup, share_used
from keras_a3c.experiments.scheduler import Job
from keras_a3c.experiments.search_space import Distributions, point_of
from keras_a3c.experiments.study_folder import StudyFolder
from keras_a3c.experiments.trial import LOG, Outcome
from keras_a3c.redaction import scrubbed
from keras_a3c.seeds import Stream, derive_seeds
from keras_a3c.settings.algorithm_settings import setting_values
from keras_a3c.settings.parsers import to_text
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.storage.reading import DamagedError, reading

START = 0  # the index of the trial that has the settings as given
_STAGES_BEFORE_PRUNING, _TRIALS_BEFORE_PRUNING, _RANDOM_TRIALS = 5, 3, 8
_PERCENT_KEPT = 25.0  # the median would prune few, once the sampler has learned
_WORKED = ("complete", "pruned")
_FAILURES_BEFORE_A_PROBE = 3  # in a row


class Ended(NamedTuple):
    settings: dict[str, Any]  # those that are searched. Empty for the start
    outcome: Outcome


class Search:
    """A trial counts once it has `ended`. Optuna also keeps those that were cut off, as failed.

    Attributes:
        ended: by index.
    """

    def __init__(
        self,
        folder: StudyFolder,
        given: Mapping[str, str],
        start: ResolvedConfig,
        space: Distributions,
    ) -> None:
        """`start` is `given`, resolved."""
        self._folder, self._start, self._space = folder, start, space
        self._start_values = setting_values(start)
        often_enough = min(start.stats_interval, max(1, start.num_timesteps // STAGES))
        self._given = {**given, "stats_interval": often_enough}
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        with reading(folder.database):
            self._study = _open(folder, start.seed)
        voided = self._voided()
        self.ended = {
            trial.user_attrs["index"]: Ended(
                self._within_space(trial.user_attrs["settings"]),
                Outcome(**trial.user_attrs["outcome"]),
            )
            for trial in self._study.trials
            if "outcome" in trial.user_attrs and trial.number not in voided
        }
        self._failing: list[int] = []  # Optuna's numbers of the trials that have failed in a row

    def jobs(self, trials: int) -> Iterator[Job]:
        self._write_table()
        for index in sorted(set(range(trials)) - self.ended.keys()):
            if len(self._failing) >= _FAILURES_BEFORE_A_PROBE:
                yield from self._probe()
            trial = self._ask_for_start() if index == START else self._study.ask(self._space)
            settings = {} if index == START else _readable(trial.params)
            yield Job(
                self._given | settings,
                self._folder.trial(index),
                functools.partial(self._tell, trial, index, settings, trials),
                functools.partial(self._is_hopeless, trial, index),
            )

    def shown(self, index: int) -> dict[str, str]:
        """Returns a trial's searched settings, as flag values."""
        own = self.ended[index].settings
        values = {name: own.get(name, self._start_values.get(name)) for name in self._space}
        return {name: scrubbed(to_text(value)) for name, value in values.items()}

    def savings(self) -> str:
        """Says what pruning has saved, of what the trials were allowed."""
        left = [
            1 - share_used(self._start, outcome.steps, outcome.seconds)
            for _, outcome in self.ended.values()
            if outcome.state == "pruned"
        ]
        return (
            f"Pruning stopped {len(left)} of {len(self.ended)} trials, and saved "
            f"{sum(left) / len(self.ended):.0%} of the search's budget."
        )

    def _probe(self) -> Iterator[Job]:
        """Begins settings that have worked again, to see whether the fault is now in any run."""
        failing, self._failing = self._failing, []
        run_dir = self._folder.path / ".probe"

        def on_end(outcome: Outcome) -> None:
            shutil.rmtree(run_dir)
            if outcome.state not in _WORKED:
                self._study.set_user_attr("voided", [*self._voided(), *failing, *self._failing])
                raise TrainingError(
                    f"Settings that had worked now fail too: {outcome.cause.rstrip('.')}. Once "
                    "that is mended, the same command goes on, and runs the failed trials again."
                )

        worked = [settings for settings, outcome in self.ended.values() if outcome.state in _WORKED]
        for settings in worked[:1]:
            yield Job(self._given | settings, run_dir, on_end, lambda _: True)

    def _within_space(self, stored: dict[str, Any]) -> dict[str, Any]:
        """Stored trials are run again, and only the space's choices have been checked for code."""
        for name, value in stored.items():
            choices = getattr(self._space.get(name), "choices", ())
            if name not in self._space or (isinstance(value, str) and value not in choices):
                raise DamagedError(
                    f"{self._folder.database} is damaged (a trial has --{name}={value!r:.200}, "
                    "which the study does not search)."
                )
        return stored

    def _voided(self) -> list[int]:
        return list(self._study.user_attrs.get("voided", []))

    def _ask_for_start(self) -> optuna.Trial:
        point = point_of(self._start_values, self._space)
        if not self._study.get_trials(states=[TrialState.WAITING]):
            self._study.enqueue_trial(point)
        return self._study.ask({name: self._space[name] for name in point})

    def _is_hopeless(self, trial: optuna.Trial, index: int, checkup: Checkup) -> bool:
        trial.report(checkup.score, checkup.stage)
        # Near the end there is little to save.
        return index != START and checkup.stage < 0.8 * STAGES and trial.should_prune()

    def _tell(
        self, trial: optuna.Trial, index: int, settings: Any, trials: int, outcome: Outcome
    ) -> None:
        self.ended[index] = Ended(settings, outcome)
        self._stop_if_all_would_fail()
        self._failing = [] if outcome.state in _WORKED else [*self._failing, trial.number]
        trial.set_user_attr("index", index)
        trial.set_user_attr("settings", settings)
        trial.set_user_attr("outcome", outcome._asdict())  # from here on it counts
        _close(self._study, trial.number, outcome)
        self._write_table()
        result = outcome.cause or f"score {figure(outcome.score or 0)}"
        best = max((s for _, o in self.ended.values() if (s := o.score) is not None), default=None)
        say(
            f"{len(self.ended)}/{trials}: trial {index} {outcome.state} at step {outcome.steps:,}, "
            f"{result.rstrip('.')}.{'' if best is None else f' Best so far {figure(best)}.'}"
        )

    def _stop_if_all_would_fail(self) -> None:
        """That is so if the start is refused, or if it and another fail alike while none works."""
        outcomes = {index: ended.outcome for index, ended in self.ended.items()}
        if START not in outcomes or any(each.state in _WORKED for each in outcomes.values()):
            return
        start, log = outcomes.pop(START), path_argument(self._folder.trial(START) / LOG)
        if start.state == "refused":
            raise ConfigError(start.cause)
        causes = {_without_numbers(each.cause) for each in outcomes.values()}
        if start.state == "failed" and _without_numbers(start.cause) in causes:
            raise TrainingError(f"Every trial fails alike (see {log}): {start.cause}")

    def _write_table(self) -> None:
        rows = [
            [index, *outcome[:-1], *self.shown(index).values(), outcome.cause]
            for index, (_, outcome) in sorted(self.ended.items())
        ]
        self._folder.write_trials(["trial", *Outcome._fields[:-1], *self._space, "cause"], rows)


def _open(folder: StudyFolder, seed: int) -> optuna.Study:
    """Closes what a kill left open. Where no trial has worked, it begins again."""
    connect = functools.partial(sqlite3.connect, folder.database)  # a URL could not hold any path
    storage = optuna.storages.RDBStorage("sqlite://", engine_kwargs={"creator": connect})
    pruner = optuna.pruners.PercentilePruner(
        _PERCENT_KEPT, _TRIALS_BEFORE_PRUNING, _STAGES_BEFORE_PRUNING
    )
    create = functools.partial(
        optuna.create_study, storage=storage, study_name="tune", direction="maximize", pruner=pruner
    )
    study = create(load_if_exists=True)
    for trial in study.get_trials(states=[TrialState.RUNNING]):
        _close(study, trial.number, Outcome(**trial.user_attrs.get("outcome", {"state": "lost"})))
    states = {trial.user_attrs.get("outcome", {}).get("state") for trial in study.trials}
    if states and states.isdisjoint(_WORKED):
        optuna.delete_study(study_name="tune", storage=storage)
        study = create()
    # By the count of trials, or a resumed study would propose the same settings again.
    [own_seed] = derive_seeds(seed, Stream.TUNING, 1, 0, len(study.trials))
    study.sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=own_seed)
    return study


def _close(study: optuna.Study, number: int, outcome: Outcome) -> None:
    """The sampler would not learn to avoid a trial that it is told has failed."""
    if outcome.state == "complete":
        study.tell(number, outcome.score)
    else:
        study.tell(number, state=TrialState.FAIL if outcome.state == "lost" else TrialState.PRUNED)


def _readable(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {k: float(f"{v:.4g}") if isinstance(v, float) else v for k, v in settings.items()}


def _without_numbers(cause: str) -> str:
    return re.sub(r"[\d,.]+|runner|the evaluator|\s", "", cause)
