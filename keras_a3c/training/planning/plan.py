"""Decides what a run will do, and refuses a run that cannot work, before any worker starts."""

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_a3c.algorithms.interface import find_algorithm, resolve_run
from keras_a3c.console import warn
from keras_a3c.datasets.minari_log import with_data_set_found
from keras_a3c.envs.checks.probe import BEFORE_TRAINING, UNUSED_MASK, ProbeBudget, ProbeResult
from keras_a3c.envs.factory import EnvFactory, EnvFn, find_env, for_evaluation
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.space_json import same_interface
from keras_a3c.envs.spaces.validation import InvalidValueError
from keras_a3c.errors import ConfigError, nearest
from keras_a3c.model.architecture import Architecture
from keras_a3c.policies.source import PolicySource
from keras_a3c.settings.config import (
    Config,
    chosen_settings,
    given_settings,
    names_every_setting,
    sources_of,
)
from keras_a3c.settings.flagfile import check_storable
from keras_a3c.settings.policy_names import PATH_SETTINGS, importable_name
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.settings.unused import unused_flags
from keras_a3c.storage.checkpoint import Checkpoint
from keras_a3c.storage.exports import check_export_dir, check_export_name
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.extension import Extension
from keras_a3c.training.extensions import Extensions, built_in_extensions, first_of
from keras_a3c.training.facts import RunFacts
from keras_a3c.training.goal_process import GoalProcess
from keras_a3c.training.planning.automatic_settings import choice_note, fitted
from keras_a3c.training.planning.environment import check_trainable, kind_of, rounding_warnings
from keras_a3c.training.planning.memory_estimate import check_memory
from keras_a3c.training.planning.probe import Probe
from keras_a3c.training.planning.resuming import (
    check_unchanged,
    chooses_set_size,
    has_env_changed,
    resumed_config,
    with_architecture_of,
)
from keras_a3c.training.policy_checks import checked_policy


@dataclasses.dataclass(frozen=True)
class Plan(RunFacts):
    """The facts of a run, with the objects that follow from them.

    Attributes:
        baseline: the policy that the test is compared with, if there is one.
        goals: computes the rewards of relabelled goals, if the algorithm relabels any.
    """

    extensions: Extensions
    baseline: PolicySource | None
    goals: GoalProcess | None

    @property
    def info_names(self) -> tuple[str, ...]:
        """The numbers of `info` that become columns of the steps."""
        return self.extensions.info_columns()


def make_plan(
    asked: Config,
    env_fn: EnvFn | None,
    folder: RunFolder | None,
    effort: ProbeBudget | None = BEFORE_TRAINING,
    *,
    trust: bool = False,
    fit: bool = True,
    room: int = 0,
    extensions: Sequence[Extension] = (),
) -> Plan:
    """Inspects the environment, resolves the settings, and warns of likely mistakes.

    Args:
        folder: the existing run to resume, or None for a new run.
        effort: how much to play the environment with random actions. None skips random play.
        trust: import a stored run's `module:name` settings, whatever they lead to.
        fit: choose settings by what random play shows. A resumed run keeps those that it has.
        room: the least `max_set_size` of a resumed run that chooses that itself.
        extensions: the user's own, which follow the built-in ones.

    Raises:
        ConfigError: if the settings, the environment or the stored run cannot be used.
    """
    as_given, given = asked, given_settings(asked)
    asked, resumed, loaded, unsigned = _starting_point(asked, env_fn, folder, room, trust)
    before_choices = asked
    sets_may_grow = chooses_set_size(as_given, folder, trust=trust)
    find_algorithm(asked.algorithm)  # a wrong name is refused before the environment is made
    factory = find_env(asked, env_fn)
    _check_export_path(asked, is_new=not resumed)

    with contextlib.closing(Probe(factory, asked, effort, shown=True)) as survey:
        env_spaces = survey.description.spaces
        if (stored := resumed or loaded) and not same_interface(env_spaces, stored.info.spaces):
            flag = "run_dir" if resumed else "load"
            raise ConfigError(
                f"The spaces of {factory.name} are not those that --{flag} was trained on."
            )
        found_settings: dict[str, Any] = {}
        if env_spaces.given_mask and not asked.action_mask:  # a game uses its mask unasked
            found_settings["action_mask"] = True
            asked = dataclasses.replace(asked, **found_settings)
        kind = kind_of(survey.description, asked)
        config, algorithm, workload = resolve_run(asked, kind)
        for each in built_in_extensions():
            each.check(config, kind, workload)
        if resumed and folder:
            check_unchanged(workload.fixed_settings, asked, vars(resumed.info.config), folder)
        else:
            check_trainable(factory.name, survey.description)
            check_storable(config.as_text())
        preprocessor = Architecture.of(config).preprocessor(env_spaces)
        check_memory(config, kind, preprocessor.spaces, workload)
        probed, fit_notes = survey.play(), list[str]()
        if not resumed:
            choices = (
                x.choose_settings(asked, survey.description, probed) for x in built_in_extensions()
            )
            for reason, settings in [pair for each in choices for pair in each.items()]:
                asked, found_settings = (
                    dataclasses.replace(asked, **settings),
                    found_settings | settings,
                )
                fit_notes.append(choice_note(settings, reason))
            if fit:
                kind = kind_of(survey.description, asked)
                asked, notes = fitted(asked, kind, env_spaces, probed)
                fit_notes += notes
            for_goals = find_algorithm(asked.algorithm).goal_settings(probed.goal_info)
            for_goals = {k: v for k, v in for_goals.items() if k not in chosen_settings(asked)}
            asked, found_settings = (
                dataclasses.replace(asked, **for_goals),
                found_settings | for_goals,
            )
            kind = kind_of(survey.description, asked)
            config, algorithm, workload = resolve_run(asked, kind)
            for each in built_in_extensions():
                each.check(config, kind, workload)
            preprocessor = Architecture.of(config).preprocessor(env_spaces)
            check_memory(config, kind, preprocessor.spaces, workload)
        if config.envs_per_runner > 1:
            survey.check_two_copies()
    if workload.relabelling_flag and probed.goal_fault:
        raise ConfigError(
            f"The goals of {factory.name} cannot be relabelled: {probed.goal_fault} Or train "
            f"with --no{workload.relabelling_flag}."
        )
    probed.warnings |= rounding_warnings(env_spaces, probed.readings, config)
    eval_factory = find_env(for_evaluation(config), env_fn)
    random_episodes = probed.episodes
    if effort and config.eval_env_kwargs:
        eval_findings = _survey_eval_env(eval_factory, env_spaces, config, effort)
        probed.warnings = eval_findings.warnings | probed.warnings
        random_episodes = eval_findings.episodes
        _check_set_sizes(
            preprocessor.spaces, eval_findings, sets_may_grow, " with --eval_env_kwargs"
        )

    _check_set_sizes(preprocessor.spaces, probed, sets_may_grow)

    if given.get("action_mask") is False and config.action_mask:
        warn("--noaction_mask has no effect in a turn-based game, which always uses its mask.")
    if given.get("action_mask") is False:  # the user has turned the mask off on purpose
        probed.warnings.pop(UNUSED_MASK, None)
    has_lives = "lives" in probed.info_names if probed.steps else None
    unused = unused_flags(given, config, kind, has_lives=has_lives)
    readers = {name: type(each).__name__ for each in extensions for name in each.info_names}
    readers |= dict.fromkeys(algorithm.info_names, f"--algorithm={config.algorithm}")
    for name in sorted(readers.keys() - probed.info_names) if probed.steps else ():
        probed.warnings[f"info {name}"] = (
            f"{readers[name]} reads info[{name!r}], which no step of random play had. It reads 0 "
            f"wherever that is missing.{nearest(name, probed.info_names)}"
        )
    if env_has_changed := bool(resumed and has_env_changed(resumed, config, probed)):
        probed.warnings["changed"] = (
            f"A seeded episode of {factory.name} differs from when this run last trained, so the "
            "environment has changed. The stored score is dropped, and the policy is tested again. "
            "To train from the start, use another run_dir."
        )
    facts = RunFacts(
        config=config,
        algorithm=algorithm,
        workload=workload,
        env_factory=factory,
        eval_env_factory=eval_factory,
        kind=kind,
        preprocessor=preprocessor,
        probed=probed,
        random_episodes=random_episodes,
        resumed=resumed,
        loaded=loaded,
        fit_notes=fit_notes,
        found_settings=found_settings,
        env_has_changed=env_has_changed,
        unsigned_paths=unsigned,
        trust=trust,
        sets_may_grow=sets_may_grow,
        sources=sources_of(config.as_text(), before_choices, asked),
    )
    plugged_in = Extensions(facts, extensions)
    baseline = checked_policy("baseline", facts) or first_of(each.baseline() for each in plugged_in)
    for warning in [*unused, *probed.warnings.values()]:
        warn(warning)
    return Plan(
        **vars(facts),
        extensions=plugged_in,
        baseline=baseline if config.eval_episodes else None,
        goals=GoalProcess(factory, config) if workload.relabelling_flag else None,
    )


def _check_set_sizes(
    model_spaces: EnvSpaces, probed: ProbeResult, may_grow: bool, where: str = ""
) -> None:
    for each in model_spaces.sequences:
        try:
            each.padded_size(np.array(probed.set_sizes.get(each.name, ())))
        except InvalidValueError as error:
            if not (may_grow and error.rows_needed):
                raise ConfigError(f"In random play{where}, {error}.") from None


def _survey_eval_env(
    factory: EnvFactory, trained_on: EnvSpaces, config: ResolvedConfig, effort: ProbeBudget
) -> ProbeResult:
    """Checks the spaces of the environment that `eval_env_kwargs` makes, and plays it randomly."""
    factory = dataclasses.replace(factory, name=f"{factory.name} with --eval_env_kwargs")
    with contextlib.closing(Probe(factory, config, effort)) as survey:
        if not same_interface(found := survey.description.spaces, trained_on):
            raise ConfigError(f"{factory.name} has {found}, but training has {trained_on}.")
        return survey.play()


def _starting_point(
    config: Config, env_fn: EnvFn | None, folder: RunFolder | None, room: int, trust: bool
) -> tuple[Config, Checkpoint | None, Checkpoint | None, dict[str, str]]:
    """Returns the settings merged with any stored ones, then `Plan.resumed` and `Plan.loaded`.

    The last result has a refusal for each stored path that may not be used.
    """
    given, unsigned = with_data_set_found(given_settings(config)), dict[str, str]()
    if env_fn is not None:
        given["env_id"] = importable_name(env_fn)
    resumed = _latest_checkpoint(folder) if folder else None
    # If a run died before its first checkpoint, a command that names an environment starts afresh,
    # so that the user can correct the mistake that killed the run.
    if folder and (resumed or (config.env_id is None and env_fn is None)):
        config = resumed_config(given, folder, resumed, room, trust=trust)
        stored = {name: getattr(config, name) for name in PATH_SETTINGS if name not in given}
        unsigned = folder.unsigned_paths(stored)
        for name in unsigned.keys() & ({"export_dir"} if resumed else {"export_dir", "load"}):
            raise ConfigError(unsigned[name])
        if config.env_id is None and env_fn is None:
            raise ConfigError(
                f"{folder.path} was trained on an env_fn that cannot be imported. Pass it again."
            )
    else:
        config = Config(**given)
        reads_preset = config.preset and not names_every_setting(given)
        if reads_preset and (tuned := Config(preset=config.preset).algorithm) != config.algorithm:
            warn(f"The preset {config.preset} was tuned for {tuned}, not {config.algorithm}.")
    loaded = None
    if config.load and not resumed:
        loaded = RunFolder(config.load, trust=trust).policy("best", warn)
        config = with_architecture_of(loaded.info, config, trust=trust)
    return config, resumed, loaded, unsigned


def _check_export_path(config: Config, *, is_new: bool) -> None:
    if config.export_dir:
        check_export_dir(Path(config.export_dir))
    if is_new:  # an existing run must still resume if TensorFlow cannot use its path
        flag = "export_dir" if config.export_dir else "run_dir"
        check_export_name(flag, getattr(config, flag) or "")


def _latest_checkpoint(folder: RunFolder) -> Checkpoint | None:
    """Returns the checkpoint to resume from. Refuses a folder whose history would be lost."""
    latest = folder.latest(warn)
    if latest:
        folder.check_tables()
    elif folder.best_file.exists() or folder.has_episodes():
        raise ConfigError(
            f"{folder.path} has a history, but no checkpoint to resume from. Use another --run_dir."
        )
    return latest
