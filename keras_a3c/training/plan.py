"""Settles what a run will do, and refuses what cannot work, before any process starts."""

import contextlib
import dataclasses
from pathlib import Path

from keras_a3c.algorithms.interface import Algorithm, Workload, find_algorithm
from keras_a3c.console import warn
from keras_a3c.envs.check import BEFORE_TRAINING, UNUSED_MASK, Effort, Findings
from keras_a3c.envs.factory import EnvFactory, EnvFn, find_env, for_evaluation, importable_name
from keras_a3c.envs.preprocessing import Preprocessor
from keras_a3c.envs.space_json import same_interface
from keras_a3c.envs.spaces import EnvSpaces
from keras_a3c.errors import ConfigError, nearest
from keras_a3c.model.architecture import Architecture
from keras_a3c.settings.config import Config, given_settings, names_every_setting
from keras_a3c.settings.defaults import EnvKind, resolve
from keras_a3c.settings.flagfile import check_storable
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.settings.unused import unused_flags
from keras_a3c.storage.checkpoint import Checkpoint
from keras_a3c.storage.exports import check_export_dir, check_export_name
from keras_a3c.storage.formats import PolicyInfo
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.environment import check_trainable, kind_of, rounding_warnings
from keras_a3c.training.memory_estimate import check_memory
from keras_a3c.training.resuming import check_unchanged, resumed_config, with_architecture_of
from keras_a3c.training.survey import Survey


@dataclasses.dataclass(frozen=True)
class Plan:
    config: ResolvedConfig
    algorithm: type[Algorithm]
    workload: Workload
    env_factory: EnvFactory
    eval_env_factory: EnvFactory
    kind: EnvKind
    preprocessor: Preprocessor
    findings: Findings  # of random play
    random_scores: list[float]  # in the environment in which policies are scored
    resumed: Checkpoint | None
    loaded: Checkpoint | None  # by `--load`

    @property
    def env_spaces(self) -> EnvSpaces:
        return self.preprocessor.env_spaces

    @property
    def first_step(self) -> int:
        return self.resumed.info.step if self.resumed else 0

    def policy_info(self, step: int) -> PolicyInfo:
        return PolicyInfo(self.config, self.env_spaces, step)


def make_plan(
    asked: Config,
    env_fn: EnvFn | None,
    folder: RunFolder | None,
    effort: Effort | None = BEFORE_TRAINING,
    *,
    trust: bool = False,
) -> Plan:
    """`folder` is the run to carry on, if there is one. `effort` is for random play, if any."""
    given = given_settings(asked)
    asked, resumed, loaded = _settings(asked, env_fn, folder, trust)
    algorithm, factory = find_algorithm(asked.algorithm), find_env(asked, env_fn)
    _check_export_place(asked, is_new=not resumed)

    with contextlib.closing(Survey(factory, asked, effort, shown=True)) as survey:
        env_spaces = survey.description.spaces
        if (earlier := resumed or loaded) and not same_interface(env_spaces, earlier.info.spaces):
            flag = "run_dir" if resumed else "load"
            raise ConfigError(
                f"The spaces of {factory.name} are not those that --{flag} was trained on."
            )
        kind = kind_of(survey.description, asked)
        config = resolve(asked, kind, algorithm.defaults(kind))
        workload = algorithm.workload(config, kind)
        if resumed and folder:
            check_unchanged(workload.fixed_settings, asked, vars(resumed.info.config), folder)
        else:
            check_trainable(factory.name, survey.description)
            check_storable(config.as_text())
        preprocessor = Architecture.of(config).preprocessor(env_spaces)
        check_memory(config, kind, preprocessor.spaces, workload)
        findings = survey.play(side_by_side=config.envs_per_runner > 1)
    findings.warnings |= rounding_warnings(env_spaces, findings.readings, config)
    eval_factory = find_env(for_evaluation(config), env_fn)
    random_episodes = findings.episodes
    if effort and config.eval_env_kwargs:
        elsewhere = _play_for_evaluation(eval_factory, env_spaces, config, effort)
        findings.warnings = elsewhere.warnings | findings.warnings
        random_episodes = elsewhere.episodes

    if given.get("action_mask") is False:  # the user knows of the mask
        findings.warnings.pop(UNUSED_MASK, None)
    has_lives = "lives" in findings.info_names if findings.steps else None
    unused = unused_flags(given, config, kind, has_lives=has_lives)
    for name in sorted({*algorithm.info_names} - findings.info_names) if findings.steps else ():
        findings.warnings[f"info {name}"] = (
            f"--algorithm={config.algorithm} reads info[{name!r}], which no step of random play "
            f"had. It reads 0 wherever that is missing.{nearest(name, findings.info_names)}"
        )
    for sentence in [*unused, *findings.warnings.values()]:
        warn(sentence)
    return Plan(
        config,
        algorithm,
        workload,
        factory,
        eval_factory,
        kind,
        preprocessor,
        findings,
        [episode.score for episode in random_episodes],
        resumed,
        loaded,
    )


def _play_for_evaluation(
    factory: EnvFactory, trained_on: EnvSpaces, config: ResolvedConfig, effort: Effort
) -> Findings:
    """Plays the environment that `eval_env_kwargs` makes."""
    factory = dataclasses.replace(factory, name=f"{factory.name} with --eval_env_kwargs")
    with contextlib.closing(Survey(factory, config, effort)) as survey:
        if not same_interface(found := survey.description.spaces, trained_on):
            raise ConfigError(f"{factory.name} has {found}, but training has {trained_on}.")
        return survey.play(side_by_side=False)


def _settings(
    config: Config, env_fn: EnvFn | None, folder: RunFolder | None, trust: bool
) -> tuple[Config, Checkpoint | None, Checkpoint | None]:
    """Returns the settings so far, the checkpoint that resumes, and the one that `--load` names."""
    given = given_settings(config)
    if env_fn is not None:
        given["env_id"] = importable_name(env_fn)
    resumed = _latest_checkpoint(folder) if folder else None
    # A run that died before its first checkpoint binds nothing, so a mistake can be corrected.
    if folder and (resumed or (config.env_id is None and env_fn is None)):
        config = resumed_config(given, folder, resumed, trust=trust)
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
        loaded = RunFolder(config.load).policy("best", warn)
        config = with_architecture_of(loaded.info.config, config, trust=trust)
    return config, resumed, loaded


def _check_export_place(config: Config, *, is_new: bool) -> None:
    if config.export_dir:
        check_export_dir(Path(config.export_dir))
    if is_new:  # a stored run has to resume, whatever its name
        flag = "export_dir" if config.export_dir else "run_dir"
        check_export_name(flag, getattr(config, flag) or "")


def _latest_checkpoint(folder: RunFolder) -> Checkpoint | None:
    latest = folder.latest(warn)
    if latest:
        folder.check_tables()
    elif folder.best_file.exists() or folder.has_episodes():
        raise ConfigError(
            f"{folder.path} has a history, but no checkpoint to resume from. Use another --run_dir."
        )
    return latest
