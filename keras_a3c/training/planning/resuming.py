"""The settings of a run that starts from stored weights, by resuming or by `--load`."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from keras_a3c.console import warn
from keras_a3c.datasets.minari_log import with_data_set_found
from keras_a3c.envs.checks.probe import ProbeResult
from keras_a3c.envs.factory import EnvFn
from keras_a3c.errors import ConfigError
from keras_a3c.model.architecture import Architecture
from keras_a3c.model.backend import import_tensorflow
from keras_a3c.redaction import without_secrets
from keras_a3c.settings.algorithm_settings import algorithm_options, setting_values
from keras_a3c.settings.config import (
    Config,
    chosen_settings,
    given_settings,
    names_every_setting,
    with_stored_settings,
)
from keras_a3c.settings.parsers import to_text
from keras_a3c.settings.policy_names import PATH_SETTINGS, importable_name
from keras_a3c.settings.resolved import GENERAL_OPTIONS, ResolvedConfig
from keras_a3c.settings.variants import FROM_A_LOG
from keras_a3c.storage.checkpoint import Checkpoint
from keras_a3c.storage.formats import PolicyInfo
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.planning import set_capacity
from keras_a3c.trust import CODE_SETTINGS, check_stored_code


class Start(NamedTuple):
    """The user's settings on top of any stored ones. `RunFacts` describes the other fields."""

    asked: Config
    resumed: Checkpoint | None
    loaded: Checkpoint | None
    unsigned_paths: dict[str, str]


def starting_point(
    config: Config, env_fn: EnvFn | None, folder: RunFolder | None, capacity: int, trust: bool
) -> Start:
    """`capacity` is the least `max_set_size` of a resumed run that chooses that itself."""
    given, unsigned = with_data_set_found(given_settings(config)), dict[str, str]()
    if env_fn is not None:
        given["env_id"] = importable_name(env_fn)
    resumed = _latest_checkpoint(folder) if folder else None
    # If a run died before its first checkpoint, a command that names an environment starts afresh,
    # so that the user can correct the mistake that killed the run.
    if folder and (resumed or not (config.env_id or env_fn or config.imitate)):
        config = _resumed_config(given, folder, resumed, capacity, trust)
        stored = {name: getattr(config, name) for name in PATH_SETTINGS if name not in given}
        unsigned = folder.unsigned_paths(stored)
        for name in unsigned.keys() & ({"export_dir"} if resumed else {"export_dir", "load"}):
            raise ConfigError(unsigned[name])
        if config.algorithm == FROM_A_LOG and "imitate" in unsigned:
            raise ConfigError(unsigned["imitate"])
        if config.env_id is None and env_fn is None and config.algorithm != FROM_A_LOG:
            raise ConfigError(
                f"{folder.path} was trained on an env_fn that cannot be imported. Pass it again."
            )
    else:
        config = Config(**given)
        if config.imitate and config.env_id is None and env_fn is None:
            config = _from_a_log(given)
        reads_preset = config.preset and not names_every_setting(given)
        if reads_preset and (tuned := Config(preset=config.preset).algorithm) != config.algorithm:
            warn(f"The preset {config.preset} was tuned for {tuned}, not {config.algorithm}.")
    loaded = None
    if config.load and not resumed:
        loaded = RunFolder(config.load, trust=trust).policy("best", warn)
        if loaded.info.config.algorithm == FROM_A_LOG:
            return Start(_carried_on(config), resumed, None, unsigned)
        config = _with_architecture_of(loaded.info, config, trust=trust)
    return Start(config, resumed, loaded, unsigned)


def _from_a_log(given: Mapping[str, Any]) -> Config:
    """Returns the settings of a new run that has `--imitate` and no environment."""
    for name in ("algorithm", "load"):
        if given.get(name) not in (None, FROM_A_LOG):
            raise ConfigError(
                f"--{name}={given[name]} needs an environment. Name one, or leave that flag out to "
                "learn from the log alone."
            )
    return Config(**{**given, "algorithm": FROM_A_LOG})


def _carried_on(config: Config) -> Config:
    """Returns the settings with which a policy from a log goes on in an environment.

    Its weights would not do: they stand for the log's range of actions, and have no noise to
    explore with. So the run clones the policy, in the states that it reaches in the environment.
    """
    if config.imitate:
        raise ConfigError(f"--load={config.load} learned from a log, so leave --imitate out.")
    changes: dict[str, Any] = {"load": None, "imitate": config.load}
    return Config(**given_settings(config) | changes)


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


def _resumed_config(
    given: Mapping[str, Any],
    folder: RunFolder,
    resumed: Checkpoint | None,
    capacity: int,
    trust: bool,
) -> Config:
    """Returns the run's stored settings, with what the user has `given` now on top."""
    stored: dict[str, Any] = {}
    if resumed:
        stored = vars(resumed.info.config) | resumed.info.config.algorithm_settings
    if folder.config_file.exists():
        stored |= folder.read_settings()
    stored["max_seconds"] = None  # a time limit applies to one call of `train`
    if resumed:
        stored, given = set_capacity.resumed_capacity(stored, given, resumed.info, capacity)
    # This check has to precede `with_stored_settings`, which imports the stored algorithm.
    not_given = [name for name in CODE_SETTINGS if name not in given]
    _check_code({**stored, **given}, not_given, folder.path, trust=trust)
    config = with_stored_settings(stored, given)
    if resumed:
        before = resumed.info.config
        fixed = [name for name, option in GENERAL_OPTIONS.items() if option.fixed]
        check_unchanged(
            [*fixed, *_kept_architecture(resumed.info, config)], config, vars(before), folder
        )
        # `setting_values` imports the checkpoint's algorithm. That is safe only now that it is
        # known to be the same as `config.algorithm`, which the user gave or `trust.py` passed.
        own = [name for name, option in algorithm_options(config.algorithm).items() if option.fixed]
        check_unchanged(own, config, setting_values(before), folder)
    return config


def check_unchanged(
    names: Iterable[str], config: Config, stored: Mapping[str, Any], folder: RunFolder
) -> None:
    """Refuses to resume if any of the named settings differs from its `stored` value."""
    # A secret may change, as when a key has expired.
    now, before = without_secrets([chosen_settings(config), stored])
    for name in names:
        if name in now and name in before and now[name] != before[name]:
            raise ConfigError(
                f"{_mismatch(name, now[name], before[name], str(folder.path))} Use another "
                "--run_dir, with --load to start from these weights."
            )


def has_env_changed(resumed: Checkpoint, config: ResolvedConfig, probed: ProbeResult) -> bool:
    """Whether seeded random play differs from the run's. It is False if they cannot be compared."""
    before, notes = resumed.info.config, (resumed.fingerprints or {}).get("env", [])
    if (before.seed, before.max_episode_length) != (config.seed, config.max_episode_length):
        return False
    return probed.seed_repeats is not False and probed.fingerprint.differs_from(notes)


def _with_architecture_of(loaded: PolicyInfo, config: Config, *, trust: bool) -> Config:
    """Returns `config` with the model of the run that `--load` names, or refuses another model."""
    architecture, chosen = _kept_architecture(loaded, config), chosen_settings(config)
    for name, value in architecture.items():
        if chosen.get(name, value) != value:
            raise ConfigError(_mismatch(name, chosen[name], value, f"--load={config.load}"))
    not_chosen = [name for name in ("core", "torso") if name not in chosen]
    _check_code(architecture, not_chosen, Path(config.load), trust=trust)
    return with_stored_settings(chosen | architecture, given_settings(config))


def _kept_architecture(before: PolicyInfo, config: Config) -> dict[str, Any]:
    """Returns the stored model's settings that have to stay."""
    architecture = Architecture.of(before.config)._asdict()
    loosened = set_capacity.loosened_settings(before, config)
    return {name: value for name, value in architecture.items() if name not in loosened}


def _check_code(
    settings: Mapping[str, Any], names: list[str], folder: Path, *, trust: bool
) -> None:
    """Raises `ConfigError` if one of the named settings leads to code that needs `trust`."""
    if any(":" in settings.get(name, "") for name in ("core", "torso")):
        # The check imports the user's layers, and TensorFlow has to be configured before that.
        import_tensorflow()
    check_stored_code(settings, names, folder, trust=trust)


def _mismatch(name: str, now: Any, before: Any, place: str) -> str:
    return (
        f"--{name}={to_text(now)} does not fit {place}, which was trained with "
        f"--{name}={to_text(before)}."
    )
