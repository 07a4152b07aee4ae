"""Settles what a run will do, and refuses what cannot work, before any process starts."""

import dataclasses
from pathlib import Path
from typing import Any

from gymnasium import spaces

from keras_a3c.algorithms.interface import Algorithm, find_algorithm
from keras_a3c.console import warn
from keras_a3c.envs.batch import BatchSpec, Description
from keras_a3c.envs.batch_kinds import open_first_batch
from keras_a3c.envs.factory import EnvFactory, EnvFn, find_env, importable_name
from keras_a3c.envs.preprocessing import Preprocessor
from keras_a3c.envs.space_json import same_interface
from keras_a3c.envs.spaces import EnvSpaces
from keras_a3c.envs.video import Window
from keras_a3c.errors import ConfigError
from keras_a3c.model.architecture import Architecture
from keras_a3c.settings.config import Config, given_settings, missing_settings
from keras_a3c.settings.defaults import EnvKind, resolve
from keras_a3c.settings.unused import unused_flags
from keras_a3c.storage.checkpoint import Checkpoint
from keras_a3c.storage.exports import check_export_dir
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.memory_estimate import check_memory
from keras_a3c.training.resuming import resumed_config, with_architecture_of


@dataclasses.dataclass(frozen=True)
class Plan:
    config: Config  # resolved
    algorithm: type[Algorithm]
    env_factory: EnvFactory
    env_spaces: EnvSpaces
    preprocessor: Preprocessor
    resumed: Checkpoint | None
    loaded: Checkpoint | None  # by `--load`

    @property
    def first_step(self) -> int:
        return self.resumed.info.step if self.resumed else 0


def make_plan(config: Config, env_fn: EnvFn | None, folder: RunFolder | None) -> Plan:
    """`folder` is the run to carry on, if there is one."""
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

    env_factory = find_env(config, env_fn)
    description = _describe(env_factory, config)
    env_spaces, kind = description.spaces, _kind_of(description)
    if (earlier := resumed or loaded) and not same_interface(env_spaces, earlier.info.spaces):
        flag = "run_dir" if resumed else "load"
        raise ConfigError(
            f"The spaces of {env_factory.name} are not those that --{flag} was trained on."
        )

    algorithm = find_algorithm(config.algorithm)
    config = resolve(config, kind, algorithm.defaults(kind))
    algorithm.check(config, kind)
    preprocessor = Architecture.of(config).preprocessor(env_spaces)
    check_memory(config, preprocessor.spaces, algorithm.share_in_one_gradient(config))
    if config.export_dir:
        check_export_dir(Path(config.export_dir))
    for sentence in unused_flags(given, config, kind, algorithm.flags):
        warn(sentence)
    return Plan(config, algorithm, env_factory, env_spaces, preprocessor, resumed, loaded)


def _latest_checkpoint(folder: RunFolder) -> Checkpoint | None:
    latest = folder.latest(warn)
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


def _describe(env_factory: EnvFactory, config: Config) -> Description:
    if config.display:
        if config.runtime == "ray":
            raise ConfigError("--display needs --runtime=local. On a cluster, use --monitor.")
        Window(env_factory.name).close()
    with open_first_batch(BatchSpec(env_factory, render=config.display or config.monitor)) as envs:
        return envs.description


def _kind_of(description: Description) -> EnvKind:
    inputs, actions = description.spaces.inputs, description.spaces.actions
    return EnvKind(
        atari=description.atari,
        atari_screen=description.atari_screen,
        images=any(leaf.is_image for leaf in inputs),
        vectors=any(not leaf.is_image for leaf in inputs),
        continuous=any(isinstance(leaf.space, spaces.Box) for leaf in actions),
    )
