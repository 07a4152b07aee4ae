"""Settles what a run will do, and refuses what cannot work, before any process starts."""

import dataclasses
from pathlib import Path
from typing import Any

from keras_a3c.algorithms.interface import Algorithm, find_algorithm
from keras_a3c.console import warn
from keras_a3c.envs.check import BEFORE_TRAINING, UNUSED_MASK, Effort, Findings
from keras_a3c.envs.factory import EnvFactory, EnvFn, find_env, for_evaluation, importable_name
from keras_a3c.envs.preprocessing import Preprocessor
from keras_a3c.envs.space_json import same_interface
from keras_a3c.envs.spaces import EnvSpaces
from keras_a3c.errors import ConfigError
from keras_a3c.model.architecture import Architecture
from keras_a3c.settings.config import Config, as_text, given_settings, missing_settings
from keras_a3c.settings.defaults import EnvKind, resolve
from keras_a3c.settings.flagfile import check_storable
from keras_a3c.settings.unused import unused_flags
from keras_a3c.storage.checkpoint import Checkpoint
from keras_a3c.storage.exports import check_export_dir, check_export_name
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.environment import kind_of, one_copy, try_out, try_out_for_evaluation
from keras_a3c.training.memory_estimate import check_memory
from keras_a3c.training.resuming import resumed_config, with_architecture_of


@dataclasses.dataclass(frozen=True)
class Plan:
    config: Config  # resolved
    algorithm: type[Algorithm]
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


def make_plan(
    config: Config,
    env_fn: EnvFn | None,
    folder: RunFolder | None,
    effort: Effort | None = BEFORE_TRAINING,
) -> Plan:
    """`folder` is the run to carry on, if there is one. `effort` is for random play, if any."""
    given = given_settings(config)
    config, resumed, loaded = _settings(config, env_fn, folder)
    algorithm, factory = find_algorithm(config.algorithm), find_env(config, env_fn)
    _check_export_place(config, is_new=not resumed)

    with one_copy(factory, config) as envs:
        env_spaces = envs.description.spaces
        if (earlier := resumed or loaded) and not same_interface(env_spaces, earlier.info.spaces):
            flag = "run_dir" if resumed else "load"
            raise ConfigError(
                f"The spaces of {factory.name} are not those that --{flag} was trained on."
            )
        kind = kind_of(envs.description, config)
        config = resolve(config, kind, algorithm.defaults(kind))
        algorithm.check(config, kind)
        if not resumed:
            check_storable(as_text(config))
        preprocessor = Architecture.of(config).preprocessor(env_spaces)
        check_memory(config, kind, preprocessor.spaces, algorithm)
        findings = try_out(envs, config, effort) if effort else Findings()
    eval_factory = find_env(for_evaluation(config), env_fn)
    random_episodes = findings.episodes
    if effort and config.eval_env_kwargs:
        elsewhere = try_out_for_evaluation(eval_factory, env_spaces, config, effort)
        findings.warnings = elsewhere.warnings | findings.warnings
        random_episodes = elsewhere.episodes

    if given.get("action_mask") is False:  # the user knows of the mask
        findings.warnings.pop(UNUSED_MASK, None)
    unused = unused_flags(given, config, kind, algorithm.flags)
    for sentence in [*unused, *findings.warnings.values()]:
        warn(sentence)
    return Plan(
        config,
        algorithm,
        factory,
        eval_factory,
        kind,
        preprocessor,
        findings,
        [episode.score for episode in random_episodes],
        resumed,
        loaded,
    )


def _settings(
    config: Config, env_fn: EnvFn | None, folder: RunFolder | None
) -> tuple[Config, Checkpoint | None, Checkpoint | None]:
    """Returns the settings so far, the checkpoint that resumes, and the one that `--load` names."""
    given = given_settings(config)
    if env_fn is not None:
        given["env_id"] = importable_name(env_fn)
    resumed = _latest_checkpoint(folder) if folder else None
    # A run that died before its first checkpoint binds nothing, so a mistake can be corrected.
    if folder and (resumed or (config.env_id is None and env_fn is None)):
        config = resumed_config(given, folder, resumed)
        if config.env_id is None and env_fn is None:
            raise ConfigError(
                f"{folder.path} was trained on an env_fn that cannot be imported. Pass it again."
            )
    else:
        config = _new_config(given)
    loaded = None
    if config.load and not resumed:
        loaded = RunFolder(config.load).policy("best", warn)
        config = with_architecture_of(loaded.info.config, config)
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
    if not latest and (folder.best_file.exists() or folder.has_episodes()):
        raise ConfigError(
            f"{folder.path} has a history, but no checkpoint to resume from. Use another --run_dir."
        )
    return latest


def _new_config(given: dict[str, Any]) -> Config:
    config = Config(**given)
    reads_preset = config.preset and missing_settings(given)
    if reads_preset and (tuned := Config(preset=config.preset).algorithm) != config.algorithm:
        warn(f"The preset {config.preset} was tuned for {tuned}, not {config.algorithm}.")
    return config
