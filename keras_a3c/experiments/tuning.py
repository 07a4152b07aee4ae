"""`tune`: defines a study, searches, repeats the best trials, and writes `best.flags`."""

from pathlib import Path
from typing import Any

from keras_a3c.console import path_argument, say, warn
from keras_a3c.datasets.minari_log import with_data_set_found
from keras_a3c.errors import ConfigError, TrainingError
from keras_a3c.experiments import DEFAULT_TRIALS
from keras_a3c.experiments.progress import STAGES
from keras_a3c.experiments.repeats import Repeats
from keras_a3c.experiments.scheduler import Job, run_all
from keras_a3c.experiments.search import BASELINE, Search
from keras_a3c.experiments.search_space import distributions
from keras_a3c.experiments.study_folder import Definition, StudyFolder
from keras_a3c.experiments.trial import TrialProcess, TrialRequest
from keras_a3c.machine import available_cores
from keras_a3c.settings.config import Config, given_settings, names_every_setting
from keras_a3c.settings.parsers import json_object, to_text
from keras_a3c.settings.policy_names import PATH_SETTINGS, RANDOM, absolute_paths
from keras_a3c.settings.resolved import GENERAL_OPTIONS, ResolvedConfig
from keras_a3c.settings.unused import warnings_by_flag
from keras_a3c.storage import atomic
from keras_a3c.storage.containment import check_contained, unsigned_paths
from keras_a3c.storage.exports import check_export_name
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.planning.plan import Plan, make_plan
from keras_a3c.trust import CODE_SETTINGS, check_stored_code

# The sampler and the pruner learn only from trials that have ended. So however many cores there
# are, a search runs its trials in about this many rounds or more.
_MIN_ROUNDS = 5


def tune(
    config: Config,
    path: Path,
    trials: int | None,
    search_space: dict[str, Any] | None,
    *,
    trust: bool = False,
) -> tuple[Search, Repeats]:
    """Starts or resumes the study in `path`, and returns its two phases once they have ended."""
    folder = StudyFolder(path)
    if not trust:
        check_contained(path, path)
    definition = _define(folder, config, trials, search_space, trust)
    flags, plan = _plan_baseline(definition, trust)
    baseline = plan.stored_config
    if not plan.workload.plays:
        raise ConfigError("tune scores trials by playing them, so it needs an environment.")
    if not baseline.eval_episodes:
        raise ConfigError("tune scores trials by their evaluations, but --eval_episodes is 0.")
    if baseline.opponent == RANDOM:
        warn(
            "Trials are ranked by their score against random play, which every good policy beats. "
            "To tell them apart, train once, and pass that run as --opponent."
        )
    # A file with every setting, such as `best.flags`, is only a starting point, as a preset is.
    fixed = set() if names_every_setting(definition.flags) else set(definition.flags)
    space = distributions(definition.search, baseline.algorithm, fixed)
    flags |= _budget_flags(baseline, fixed)
    # Only general flags get a warning: another algorithm's flag has an effect in its own trials.
    for name, warning in warnings_by_flag(baseline, plan.kind).items():
        if definition.search and name in space and name in GENERAL_OPTIONS:
            warn(warning)
    searched = definition.search or {name: plan.algorithm.search_space[name] for name in space}

    def launch(job: Job) -> TrialProcess:
        folder.check_not_moved()  # otherwise the run would create a new folder at the old path
        return TrialProcess(TrialRequest(flags, job.overrides, job.run_dir, trust))

    try:
        with atomic.naming(path), folder.claimed():
            folder.write_definition(definition._replace(search=searched, start=baseline.as_text()))
            search, max_parallel = Search(folder, baseline, space), _max_parallel_runs(plan)
            parallel_trials = min(max_parallel, max(2, definition.trials // _MIN_ROUNDS))
            say(
                f"Searching {', '.join(space)} in {definition.trials} trials of up to "
                f"{baseline.num_timesteps:,} steps, {parallel_trials} at a time"
                + (f". {len(search.results)} have ended." if search.results else ".")
            )
            run_all(search.jobs(definition.trials), launch, parallel_trials)
            if search.best_score() is None:
                cause = search.results[BASELINE].outcome.cause
                raise TrainingError(f"No trial reached a score. The first ended with: {cause}")
            say(search.pruning_summary())
            repeats = Repeats(folder, baseline.seed, search.results)
            run_all(repeats.jobs(), launch, max_parallel)
            folder.write_best(_all_flags(repeats.winner(), folder, baseline))
    except (KeyboardInterrupt, SystemExit):
        say(f"Stopped. To resume the study: keras-a3c tune --study_dir={path_argument(path)}")
        raise
    return search, repeats


def _define(
    folder: StudyFolder,
    config: Config,
    trials: int | None,
    search: dict[str, Any] | None,
    trust: bool,
) -> Definition:
    """Returns a new study's definition, or the stored one if the command agrees with it."""
    given = with_data_set_found(given_settings(config))
    given |= absolute_paths(given)
    if given.pop("run_dir", None):
        raise ConfigError("tune keeps its runs in --study_dir, and takes no --run_dir.")
    if given.pop("export_dir", None):
        warn("--export_dir has no effect with tune, whose trials export nothing.")
    check_export_name("study_dir", str(folder.path))
    flags = {name: to_text(value) for name, value in given.items()}
    requested = Definition(flags, search, trials or DEFAULT_TRIALS, {})
    if (stored := folder.read_definition()) is None:
        return requested
    before = stored.flags | absolute_paths(stored.flags) | {"search": stored.search}
    for name, value in (given if search is None else given | {"search": search}).items():
        if name not in before or not _same_value(value, before[name]):
            had = f"--{name}={to_text(before[name])}" if before.get(name) else f"no --{name}"
            raise ConfigError(
                f"--{name}={to_text(value)} does not fit {folder.path}, which was begun with "
                f"{had}. Use another --study_dir."
            )
    # Code or a path that the stored study names, and the command does not, may be a stranger's.
    for name in dict.fromkeys([*CODE_SETTINGS, *PATH_SETTINGS]):
        for value in stored.possible_values(name):
            accepted = requested.possible_values(name)
            if (
                trust
                or value in accepted
                or absolute_paths({name: value}).get(name, value) in accepted
            ):
                continue
            if name in CODE_SETTINGS:
                settings = stored.flags | stored.start | {name: value}
                check_stored_code(settings, [name], folder.path, trust=False)
            for refusal in unsigned_paths(folder.path, {name: value}).values():
                raise ConfigError(refusal)
    return stored._replace(trials=trials or stored.trials)


def _same_value(value: Any, stored: Any) -> bool:
    """Compares a parsed value with its stored form. The order of JSON keys makes no difference."""
    return bool(value == json_object(stored) if type(value) is dict else to_text(value) == stored)


def _plan_baseline(definition: Definition, trust: bool) -> tuple[dict[str, Any], Plan]:
    """Checks the baseline as `train` would, and returns its flags and its plan.

    If a default has changed since the study began, as it may on another machine, the flags
    include the value that it had then.
    """
    # Trials do not time the environment, so no timing chooses the baseline's settings either.
    plan = make_plan(Config(**definition.flags), None, None, trust=trust, for_trials=True)
    current = plan.stored_config.as_text()
    changed = dict(plan.choices)  # trials skip the random play that these come from
    if plan.config.num_timesteps is None:  # trials are compared at equal steps
        changed["num_timesteps"] = plan.default_budget
    changed |= {
        name: old for name, old in definition.start.items() if current.get(name, old) != old
    }
    flags = definition.flags | changed
    return flags, make_plan(Config(**flags), None, None, None, trust=trust) if changed else plan


def _budget_flags(baseline: ResolvedConfig, fixed: set[str]) -> dict[str, Any]:
    """Returns flags that give every run the baseline's steps, and statistics at every stage."""
    assert baseline.num_timesteps is not None
    stats_interval = min(baseline.stats_interval, max(1, baseline.num_timesteps // STAGES))
    flags = {"num_timesteps": baseline.num_timesteps, "stats_interval": stats_interval}
    if baseline.stop_at_score is not None and "stop_at_score" in fixed:
        warn("With --stop_at_score, trials that reach it score about alike, however fast they are.")
    elif baseline.stop_at_score is not None:
        say(f"Trials go on past --stop_at_score={baseline.stop_at_score:g}, so that scores differ.")
        return flags | {"stop_at_score": None}
    return flags


def _max_parallel_runs(plan: Plan) -> int:
    """Returns how many runs may share the machine."""
    config, cores = plan.config, available_cores()
    # Each run counts `env_index` from 0, so two runs would share a port or a file.
    if plan.env_factory.is_given("env_index") or config.runtime == "ray" or config.display:
        return 1
    # A single run would leave cores idle while it starts and ends.
    return max(min(2, cores), cores // config.num_runners)


def _all_flags(index: int, folder: StudyFolder, baseline: ResolvedConfig) -> dict[str, str]:
    """Returns every setting of a trial, so that `best.flags` does not depend on any default."""
    if index == BASELINE:
        return baseline.as_text()
    settings = RunFolder(folder.trial_dir(index)).read_settings()
    # `_budget_flags` changed these two for the study alone.
    settings |= {"stats_interval": baseline.stats_interval, "stop_at_score": baseline.stop_at_score}
    return {name: to_text(value) for name, value in settings.items()}
