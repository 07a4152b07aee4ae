"""`tune`: settles what a study is, searches, runs the best again, and writes `best.flags`."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from keras_a3c.console import path_argument, say, warn
from keras_a3c.errors import ConfigError, TrainingError
from keras_a3c.experiments import DEFAULT_TRIALS
from keras_a3c.experiments.repeats import Repeats
from keras_a3c.experiments.scheduler import Job, run_all
from keras_a3c.experiments.search import START, Search
from keras_a3c.experiments.search_space import distributions
from keras_a3c.experiments.study_folder import Definition, StudyFolder
from keras_a3c.machine import available_cores
from keras_a3c.settings.config import Config, given_settings, names_every_setting
from keras_a3c.settings.parsers import json_object, to_text
from keras_a3c.settings.resolved import GENERAL_OPTIONS, ResolvedConfig
from keras_a3c.settings.unused import warnings_by_flag
from keras_a3c.storage.exports import check_export_name
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.plan import Plan, make_plan
from keras_a3c.trust import CODE_SETTINGS, check_stored_code

_FEWEST_ROUNDS = 5


class Findings(NamedTuple):
    search: Search
    repeats: Repeats
    best_flags: Path


def tune(
    config: Config,
    path: Path,
    trials: int | None,
    search_space: dict[str, Any] | None,
    *,
    trust: bool = False,
) -> Findings:
    """Begins the study in `path`, or carries it on."""
    folder = StudyFolder(path)
    definition = _define(folder, config, trials, search_space, trust)
    given, plan = _plan(definition, trust)
    if not plan.config.eval_episodes:
        raise ConfigError("tune scores trials by their evaluations, but --eval_episodes is 0.")
    fixed = _fixed_flags(definition)
    space = distributions(definition.search, plan.config.algorithm, fixed)
    given |= _same_budget(plan.config, fixed)
    # A flag of another algorithm has its effect in the trials that search that algorithm.
    for name, warning in warnings_by_flag(plan.config, plan.kind).items():
        if definition.search and name in space and name in GENERAL_OPTIONS:
            warn(warning)
    searched = definition.search or {name: plan.algorithm.search_space[name] for name in space}

    def prepared(jobs: Iterator[Job]) -> Iterator[Job]:
        for job in jobs:
            folder.check_in_place()  # or the job would make a new folder in its place
            yield job._replace(trust=trust)

    with folder.claimed(), _saying_how_to_resume(path):
        folder.write_definition(definition._replace(search=searched, start=plan.config.as_text()))
        search, room = Search(folder, given, plan.config, space), _runs_at_once(plan)
        # The sampler and the pruner learn only from trials that have ended.
        at_once = min(room, max(2, definition.trials // _FEWEST_ROUNDS))
        say(
            f"Searching {', '.join(space)} in {definition.trials} trials of up to "
            f"{plan.config.num_timesteps:,} steps, {at_once} at a time"
            + (f". {len(search.ended)} have ended." if search.ended else ".")
        )
        run_all(prepared(search.jobs(definition.trials)), at_once)
        if all(ended.outcome.score is None for ended in search.ended.values()):
            raise TrainingError(f"No trial worked. The first: {search.ended[START].outcome.cause}")
        say(search.savings())
        repeats = Repeats(folder, given, plan.config.seed, search.ended)
        run_all(prepared(repeats.jobs()), room)
        again = [score for scores in repeats.scores.values() for score in scores.values()]
        if again and set(again) == {None}:
            raise TrainingError("Every run on a fresh seed failed. The same command tries again.")
        folder.write_best(_flags_of(repeats.winner(), folder, plan.config))
    return Findings(search, repeats, folder.best_flags)


@contextlib.contextmanager
def _saying_how_to_resume(path: Path) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        say(f"Stopped. To resume the study: keras-a3c tune --study_dir={path_argument(path)}")
        raise


def _define(
    folder: StudyFolder,
    config: Config,
    trials: int | None,
    search: dict[str, Any] | None,
    trust: bool,
) -> Definition:
    flags = {name: to_text(value) for name, value in given_settings(config).items()}
    if flags.pop("run_dir", None):
        raise ConfigError("tune keeps its runs in --study_dir, and takes no --run_dir.")
    if flags.pop("export_dir", "none") != "none":
        warn("--export_dir has no effect with tune, whose trials export nothing.")
    check_export_name("study_dir", str(folder.path))
    if (stored := folder.read_definition()) is None:
        return Definition(flags, search, trials or DEFAULT_TRIALS, {})
    now: Mapping[str, Any] = flags | ({} if search is None else {"search": search})
    before = stored.flags | {"search": stored.search}
    for name in now:
        if name not in before or _value(name, now[name]) != _value(name, before[name]):
            had = f"--{name}={to_text(before[name])}" if before.get(name) else f"no --{name}"
            raise ConfigError(
                f"--{name}={to_text(now[name])} does not fit {folder.path}, which was begun with "
                f"{had}. Use another --study_dir."
            )
    given_now = Definition(flags, search, 0, {})
    for name in CODE_SETTINGS:
        for value in stored.values_of(name):
            if value not in given_now.values_of(name):
                settings = stored.flags | stored.start | {name: value}
                check_stored_code(settings, [name], folder.path, trust=trust)
    return stored._replace(trials=trials or stored.trials)


def _value(name: str, given: Any) -> Any:
    """Parses JSON, so that the order of its keys makes no difference."""
    is_json = name in GENERAL_OPTIONS and GENERAL_OPTIONS[name].parse is json_object
    return json_object(given) if is_json else given


def _plan(definition: Definition, trust: bool) -> tuple[dict[str, Any], Plan]:
    """Finds any fault that every trial would have. Returns the flags for trials, and the start.

    Defaults that have changed since the study began, as on another machine, are put back.
    """
    plan = make_plan(Config(**definition.flags), None, None, trust=trust)
    now = plan.config.as_text()
    changed = {
        name: value for name, value in definition.start.items() if now.get(name, value) != value
    }
    given: dict[str, Any] = definition.flags | changed
    return given, make_plan(Config(**given), None, None, None, trust=trust) if changed else plan


def _fixed_flags(definition: Definition) -> set[str]:
    """A file with every setting, such as `best.flags`, is only the start, as a preset is."""
    return set() if names_every_setting(definition.flags) else set(definition.flags)


def _same_budget(start: ResolvedConfig, fixed: set[str]) -> dict[str, str]:
    """Returns the flags with which every run has the start's steps, and uses them."""
    flags = {"num_timesteps": to_text(start.num_timesteps)}
    if start.stop_at_score is not None and "stop_at_score" in fixed:
        warn("With --stop_at_score, trials that reach it score about alike, however fast they are.")
    elif start.stop_at_score is not None:
        say(f"Trials go on past --stop_at_score={start.stop_at_score:g}, so that scores differ.")
        flags["stop_at_score"] = to_text(None)
    return flags


def _runs_at_once(plan: Plan) -> int:
    """Two at least, since one leaves cores idle as it starts and ends."""
    config, cores = plan.config, available_cores()
    # Each run counts `env_index` from 0, so two would share a port or a file.
    if plan.env_factory.is_given("env_index") or config.runtime == "ray" or config.display:
        return 1
    return max(min(2, cores), cores // config.num_runners)


def _flags_of(index: int, folder: StudyFolder, start: ResolvedConfig) -> dict[str, str]:
    """Returns every setting, so that the file means the same whatever becomes of the defaults."""
    if index == START:
        return start.as_text()
    settings = RunFolder(folder.trial(index)).read_settings()
    settings |= {"stats_interval": start.stats_interval, "stop_at_score": start.stop_at_score}
    return {name: to_text(value) for name, value in settings.items()}
