"""The settings of a run that starts from stored weights, by resuming or by `--load`."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from keras_a3c.envs.checks.probe import ProbeResult
from keras_a3c.envs.spaces.sets import DEFAULT_SET_SIZE
from keras_a3c.errors import ConfigError
from keras_a3c.model.architecture import Architecture
from keras_a3c.model.backend import import_tensorflow
from keras_a3c.redaction import without_secrets
from keras_a3c.settings.algorithm_settings import algorithm_options, setting_values
from keras_a3c.settings.config import Config, chosen_settings, given_settings, with_stored_settings
from keras_a3c.settings.parsers import to_text
from keras_a3c.settings.resolved import GENERAL_OPTIONS, ResolvedConfig
from keras_a3c.storage.checkpoint import Checkpoint
from keras_a3c.storage.formats import PolicyInfo
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.trust import CODE_SETTINGS, check_stored_code


def resumed_config(
    given: Mapping[str, Any],
    folder: RunFolder,
    resumed: Checkpoint | None,
    room: int,
    *,
    trust: bool,
) -> Config:
    """Returns the run's stored settings, with what the user has `given` now on top.

    Args:
        room: the least `max_set_size`, if the run chooses that itself.
    """
    stored: dict[str, Any] = {}
    if resumed:
        stored = vars(resumed.info.config) | resumed.info.config.algorithm_settings
    if folder.config_file.exists():
        stored |= folder.read_settings()
    stored["max_seconds"] = None  # a time limit applies to one call of `train`
    if resumed and {**stored, **given}["max_set_size"] is None:
        stored["max_set_size"] = max(resumed.info.config.max_set_size or 0, room) or None
        given = {name: value for name, value in given.items() if name != "max_set_size"}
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


def chooses_set_size(asked: Config, resumed: RunFolder | None, *, trust: bool) -> bool:
    """Whether neither the user, nor a stored run that this one starts from, set `max_set_size`."""
    if "max_set_size" in (chosen := chosen_settings(asked)):
        return chosen["max_set_size"] is None
    source = resumed or (RunFolder(asked.load, trust=trust) if asked.load else None)
    if source is None:
        return True
    return source.config_file.is_file() and source.read_settings().get("max_set_size") is None


def has_env_changed(resumed: Checkpoint, config: ResolvedConfig, probed: ProbeResult) -> bool:
    """Whether seeded random play differs from the run's. It is False if they cannot be compared."""
    before, notes = resumed.info.config, (resumed.fingerprints or {}).get("env", [])
    if (before.seed, before.max_episode_length) != (config.seed, config.max_episode_length):
        return False
    return probed.seed_repeats is not False and probed.fingerprint.differs_from(notes)


def with_architecture_of(loaded: PolicyInfo, config: Config, *, trust: bool) -> Config:
    """Returns `config` with the model of the run that `--load` names, or refuses another model."""
    architecture, chosen = _kept_architecture(loaded, config), chosen_settings(config)
    for name, value in architecture.items():
        if chosen.get(name, value) != value:
            raise ConfigError(_mismatch(name, chosen[name], value, f"--load={config.load}"))
    not_chosen = [name for name in ("core", "torso") if name not in chosen]
    _check_code(architecture, not_chosen, Path(config.load), trust=trust)
    return with_stored_settings(chosen | architecture, given_settings(config))


def _kept_architecture(before: PolicyInfo, config: Config) -> dict[str, Any]:
    """Returns the stored model's settings that have to stay.

    The weights suit any number of rows, so `max_set_size` may grow unless it divides the choices.
    """
    architecture, picked = Architecture.of(before.config)._asdict(), before.spaces.picked
    size = chosen_settings(config).get("max_set_size") or 0
    divides_choices = picked and picked.is_sequence and not picked.fills_action
    if not divides_choices and size > (before.config.max_set_size or DEFAULT_SET_SIZE):
        del architecture["max_set_size"]
    return architecture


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
