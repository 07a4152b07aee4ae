"""Decides what a run will do, and refuses a run that cannot work, before any worker starts."""

import contextlib
import dataclasses
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from keras_a3c.algorithms.interface import Algorithm, Workload, find_algorithm, resolve_run
from keras_a3c.console import warn
from keras_a3c.datasets.comparing import range_warning
from keras_a3c.datasets.log import read_log
from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.envs.checks.probe import BEFORE_TRAINING, UNUSED_MASK, ProbeBudget, ProbeResult
from keras_a3c.envs.factory import EnvFactory, EnvFn, find_env, for_evaluation
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.preprocessing import Preprocessor
from keras_a3c.envs.spaces.space_json import same_interface
from keras_a3c.envs.spaces.validation import InvalidValueError, Warnings
from keras_a3c.errors import ConfigError, nearest
from keras_a3c.model.architecture import Architecture
from keras_a3c.settings.config import Config, chosen_settings, given_settings, names_every_setting
from keras_a3c.settings.defaults import EnvKind
from keras_a3c.settings.flagfile import check_storable
from keras_a3c.settings.limits import limits_of
from keras_a3c.settings.policy_names import PATH_SETTINGS, importable_name
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.settings.unused import unused_flags
from keras_a3c.storage.checkpoint import Checkpoint
from keras_a3c.storage.exports import check_export_dir, check_export_name
from keras_a3c.storage.formats import PolicyInfo
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.goal_process import GoalProcess
from keras_a3c.training.phases import Phases
from keras_a3c.training.planning.automatic_settings import choice_note, effort_to_fit, fitted
from keras_a3c.training.planning.environment import check_trainable, kind_of, rounding_warnings
from keras_a3c.training.planning.game_settings import game_settings, game_warnings
from keras_a3c.training.planning.guides import (
    Guides,
    check_policy,
    find_guides,
    with_data_set_found,
)
from keras_a3c.training.planning.memory_estimate import check_memory
from keras_a3c.training.planning.probe import Probe
from keras_a3c.training.planning.resuming import (
    check_unchanged,
    chooses_set_size,
    has_env_changed,
    resumed_config,
    with_architecture_of,
)


@dataclasses.dataclass(frozen=True)
class Plan:
    """Everything that is known about a run before it starts.

    Attributes:
        findings: what playing the training environment with random actions revealed.
        random_episodes: those of random play in the evaluation environment.
        resumed: the checkpoint that the run continues from, if it resumes.
        loaded: the policy that a new run starts from, if `--load` names one.
        fit_notes: say which settings were chosen for the simulator, and why.
        found_settings: those for a game or for goals, which follow from what random play showed.
        guides: what the run imitates, and what it is compared with.
        goals: computes the rewards of relabelled goals, if the algorithm relabels any.
        unsigned_paths: the stored settings whose paths may be a stranger's. None of them is used.
        sets_may_grow: `max_set_size` is the run's own choice, which it may raise.
        env_has_changed: seeded play shows that the resumed run had another environment.
    """

    config: ResolvedConfig
    algorithm: type[Algorithm]
    workload: Workload
    env_factory: EnvFactory
    eval_env_factory: EnvFactory
    kind: EnvKind
    preprocessor: Preprocessor
    findings: ProbeResult
    random_episodes: list[Episode]
    resumed: Checkpoint | None
    loaded: Checkpoint | None
    goals: GoalProcess | None
    fit_notes: list[str]
    guides: Guides
    found_settings: dict[str, Any]
    env_has_changed: bool
    unsigned_paths: Collection[str]
    sets_may_grow: bool

    @property
    def env_spaces(self) -> EnvSpaces:
        return self.preprocessor.env_spaces

    @property
    def first_step(self) -> int:
        return self.resumed.info.step if self.resumed else 0

    @property
    def usual_steps(self) -> int:
        return self.algorithm.usual_steps(self.kind)

    @property
    def stored_config(self) -> ResolvedConfig:
        """The settings for `config.flags`. Only checkpoints have the room that sets have got."""
        config = self.config.with_absolute_paths()
        return dataclasses.replace(config, max_set_size=None) if self.sets_may_grow else config

    @property
    def fingerprints(self) -> dict[str, Any]:
        """What a checkpoint keeps, for a resumed run to compare with."""
        found = self.findings
        return {
            "env": found.fingerprint.notes if found.seed_repeats is not False else [],
            "log": self.guides.log_digest,
        }

    def policy_info(self, step: int, *, samples: bool = False) -> PolicyInfo:
        """`samples` decides `greedy`, if the run's settings leave it open."""
        config = self.config.with_absolute_paths().with_greedy_decided(samples=samples)
        return PolicyInfo(config, self.env_spaces, step)


def make_plan(
    asked: Config,
    env_fn: EnvFn | None,
    folder: RunFolder | None,
    effort: ProbeBudget | None = BEFORE_TRAINING,
    *,
    trust: bool = False,
    fit: bool = True,
    room: int = 0,
) -> Plan:
    """Inspects the environment, resolves the settings, and warns of likely mistakes.

    Args:
        folder: the existing run to resume, or None for a new run.
        effort: how much to play the environment with random actions. None skips random play.
        trust: import a stored run's `module:name` settings, whatever they lead to.
        fit: choose settings by what random play shows. A resumed run keeps those that it has.
        room: the least `max_set_size` of a resumed run that chooses that itself.

    Raises:
        ConfigError: if the settings, the environment or the stored run cannot be used.
    """
    as_given, given = asked, given_settings(asked)
    asked, resumed, loaded, unsigned = _starting_point(asked, env_fn, folder, room, trust)
    sets_may_grow = chooses_set_size(as_given, folder, trust=trust)
    find_algorithm(asked.algorithm)  # a wrong name is refused before the environment is made
    factory = find_env(asked, env_fn)
    _check_export_path(asked, is_new=not resumed)

    first_effort = effort_to_fit(asked, effort) if effort and fit and not resumed else effort
    with contextlib.closing(Probe(factory, asked, first_effort, shown=True)) as survey:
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
        if resumed and folder:
            check_unchanged(workload.fixed_settings, asked, vars(resumed.info.config), folder)
        else:
            check_trainable(factory.name, survey.description)
            check_storable(config.as_text())
        preprocessor = Architecture.of(config).preprocessor(env_spaces)
        check_memory(config, kind, preprocessor.spaces, workload)
        findings, fit_notes = survey.play(), list[str]()
        if not resumed:
            for reason, settings in game_settings(asked, survey.description, findings).items():
                asked, found_settings = (
                    dataclasses.replace(asked, **settings),
                    found_settings | settings,
                )
                fit_notes.append(choice_note(settings, reason))
            if fit:
                kind = kind_of(survey.description, asked, findings.episodes)
                asked, notes = fitted(asked, kind, env_spaces, findings)
                fit_notes += notes
            for_goals = find_algorithm(asked.algorithm).goal_settings(findings.goal_info)
            for_goals = {k: v for k, v in for_goals.items() if k not in chosen_settings(asked)}
            asked, found_settings = (
                dataclasses.replace(asked, **for_goals),
                found_settings | for_goals,
            )
            kind = kind_of(survey.description, asked, findings.episodes if fit else ())
            config, algorithm, workload = resolve_run(asked, kind)
            preprocessor = Architecture.of(config).preprocessor(env_spaces)
            check_memory(config, kind, preprocessor.spaces, workload)
        if config.envs_per_runner > 1:
            survey.check_two_copies()
    if workload.relabelling_flag and findings.goal_fault:
        raise ConfigError(
            f"The goals of {factory.name} cannot be relabelled: {findings.goal_fault} Or train "
            f"with --no{workload.relabelling_flag}."
        )
    findings.warnings |= game_warnings(asked, config, findings)
    findings.warnings |= rounding_warnings(env_spaces, findings.readings, config)
    eval_factory = find_env(for_evaluation(config), env_fn)
    random_episodes = findings.episodes
    if effort and config.eval_env_kwargs:
        eval_findings = _survey_eval_env(eval_factory, env_spaces, config, effort)
        findings.warnings = eval_findings.warnings | findings.warnings
        random_episodes = eval_findings.episodes
        _check_set_sizes(
            preprocessor.spaces, eval_findings, sets_may_grow, " with --eval_env_kwargs"
        )

    _check_limits(config, findings)
    _check_set_sizes(preprocessor.spaces, findings, sets_may_grow)
    info_names = algorithm.info_columns(config)
    guides = find_guides(
        config,
        Phases.of(config, resumed),
        env_spaces,
        lambda: read_log(config, preprocessor, info_names, kind.episode_limit),
        keeps_log=bool(workload.steps_kept),
        takes_turns=kind.takes_turns,
        trust=trust,
        unsigned=unsigned,
    )
    findings.warnings |= _log_warnings(guides, config, resumed, preprocessor.spaces, findings)
    if effort and guides.teacher:
        check_policy(guides.teacher, factory, env_spaces, config)
    if effort and guides.baseline and guides.baseline is not guides.teacher:
        check_policy(guides.baseline, eval_factory, env_spaces, config)
    if effort and guides.opponent:
        check_policy(guides.opponent, eval_factory, env_spaces, config)

    if given.get("action_mask") is False and config.action_mask:
        warn("--noaction_mask has no effect in a turn-based game, which always uses its mask.")
    if given.get("action_mask") is False:  # the user has turned the mask off on purpose
        findings.warnings.pop(UNUSED_MASK, None)
    has_lives = "lives" in findings.info_names if findings.steps else None
    unused = unused_flags(given, config, kind, has_lives=has_lives)
    for name in sorted({*algorithm.info_names} - findings.info_names) if findings.steps else ():
        findings.warnings[f"info {name}"] = (
            f"--algorithm={config.algorithm} reads info[{name!r}], which no step of random play "
            f"had. It reads 0 wherever that is missing.{nearest(name, findings.info_names)}"
        )
    if env_has_changed := bool(resumed and has_env_changed(resumed, config, findings)):
        findings.warnings["changed"] = (
            f"A seeded episode of {factory.name} differs from when this run last trained, so the "
            "environment has changed. The stored score is dropped, and the policy is tested again. "
            "To train from the start, use another run_dir."
        )
    for warning in [*unused, *findings.warnings.values()]:
        warn(warning)
    return Plan(
        config,
        algorithm,
        workload,
        factory,
        eval_factory,
        kind,
        preprocessor,
        findings,
        random_episodes,
        resumed,
        loaded,
        GoalProcess(factory, config) if workload.relabelling_flag else None,
        fit_notes,
        guides,
        found_settings,
        env_has_changed,
        unsigned.keys(),
        sets_may_grow,
    )


def _log_warnings(
    guides: Guides,
    config: ResolvedConfig,
    resumed: Checkpoint | None,
    model_spaces: EnvSpaces,
    findings: ProbeResult,
) -> Warnings:
    warnings = {}
    before = resumed and (resumed.fingerprints or {}).get("log")
    if before and guides.log_digest not in (None, before):
        effect = "It goes on with the new one" if guides.log else "Its cloning is over"
        warnings["log replaced"] = (
            f"{config.imitate} has changed since this run last read it. {effect}. To clone the new "
            "log from the start, use another --run_dir."
        )
    if guides.log and (
        misfit := range_warning(guides.log, model_spaces, findings.readings, findings.starts)
    ):
        warnings["log ranges"] = misfit
    return warnings


def _check_limits(config: ResolvedConfig, findings: ProbeResult) -> None:
    limits = limits_of(config)
    for name in sorted(limits.keys() - findings.info_names) if findings.steps else ():
        known = ", ".join(map(repr, sorted(findings.info_names))) or "no numbers"
        raise ConfigError(
            f"{limits[name].flag} names {name!r}, but no step of random play had that number in "
            f"its info, which had {known:.300}.{nearest(name, findings.info_names)} Return it at "
            "every step."
        )


def _check_set_sizes(
    model_spaces: EnvSpaces, findings: ProbeResult, may_grow: bool, where: str = ""
) -> None:
    for each in model_spaces.sequences:
        try:
            each.padded_size(np.array(findings.set_sizes.get(each.name, ())))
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
