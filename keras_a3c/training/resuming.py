"""The settings of a run that carries on from stored weights: by resuming, or by `--load`."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from keras_a3c.algorithms.interface import find_algorithm
from keras_a3c.errors import ConfigError
from keras_a3c.model.architecture import Architecture
from keras_a3c.model.backend import import_tensorflow
from keras_a3c.settings.config import FIELDS, Config, chosen_names, given_settings, shareable
from keras_a3c.settings.parsers import to_text
from keras_a3c.settings.presets import preset_values
from keras_a3c.storage.checkpoint import Checkpoint
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.trust import CODE_SETTINGS, check_stored_code

_FIXED = [
    name
    for name, field in FIELDS.items()
    if field.metadata["fixed"] or name in Architecture._fields
]


def resumed_config(
    given: dict[str, Any], folder: RunFolder, resumed: Checkpoint | None, *, trust: bool
) -> Config:
    """Returns the run's stored settings, with what the user has `given` now on top."""
    saved = given_settings(resumed.info.config) if resumed else {}
    if folder.config_file.exists():
        saved |= folder.read_settings()
    saved["max_seconds"] = None
    # The same preset changes nothing, even if a later release has retuned it.
    if (preset := given.get("preset")) and preset != saved.get("preset"):
        saved |= preset_values(preset)
    # Format 1 stored a tuple as a list and a number as a text key. That run goes on as it began.
    given = {
        name: value
        for name, value in given.items()
        if not (isinstance(value, dict) and _same(value, saved.get(name)))
    }
    config = Config(**saved | given)
    stored_code = [name for name in CODE_SETTINGS if name not in given]
    check_code(config, stored_code, folder.path, trust=trust)
    if resumed is not None:
        # A secret may change, as when a key has expired.
        now, before = shareable(config), shareable(resumed.info.config)
        _check_unchanged(_FIXED, now, before, folder)
        _check_unchanged(
            find_algorithm(now.algorithm).fixed_on_resuming(before), now, before, folder
        )
    return config


def check_code(config: Config, stored: Sequence[str], folder: Path, *, trust: bool) -> None:
    """Refuses those of the `stored` settings that name code which needs `trust`."""
    if Architecture.of(config).user_code():
        import_tensorflow()  # in our own way, before the module with the user's layers does
    check_stored_code(vars(config), stored, folder, trust=trust)


def _check_unchanged(names: Sequence[str], now: Config, before: Config, folder: RunFolder) -> None:
    for name in names:
        if getattr(now, name) != getattr(before, name):
            raise ConfigError(
                f"{_misfit(name, now, before, str(folder.path))} Use another --run_dir, with "
                "--load to start from these weights."
            )


def with_architecture_of(donor: Config, config: Config) -> Config:
    """`--load` brings its model along, unless a flag or the preset asks for another."""
    architecture, chosen = Architecture.of(donor)._asdict(), chosen_names(config)
    for name, value in architecture.items():
        if name in chosen and not _same(getattr(config, name), value):
            raise ConfigError(_misfit(name, config, donor, f"--load={config.load}"))
    return dataclasses.replace(config, **architecture)


def _same(value: Any, stored: Any) -> bool:
    return bool(
        value == stored or (isinstance(value, dict) and json.loads(json.dumps(value)) == stored)
    )


def _misfit(name: str, config: Config, stored: Config, place: str) -> str:
    now, before = (f"--{name}={to_text(getattr(side, name))}" for side in (config, stored))
    return f"{now} does not fit {place}, which was trained with {before}."
