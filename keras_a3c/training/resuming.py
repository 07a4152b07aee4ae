"""The settings of a run that carries on from stored weights: by resuming, or by `--load`."""

import dataclasses
import json
from typing import Any

from keras_a3c.algorithms.interface import find_algorithm
from keras_a3c.errors import ConfigError
from keras_a3c.model.architecture import Architecture
from keras_a3c.settings.config import FIELDS, Config, chosen_names, given_settings
from keras_a3c.settings.parsers import to_text
from keras_a3c.settings.presets import preset_values
from keras_a3c.storage.checkpoint import Checkpoint
from keras_a3c.storage.run_folder import RunFolder

_FIXED = [
    name
    for name, field in FIELDS.items()
    if field.metadata["fixed"] or name in Architecture._fields
]


def resumed_config(given: dict[str, Any], folder: RunFolder, resumed: Checkpoint | None) -> Config:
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
    if resumed is None:
        return config
    algorithm = find_algorithm(resumed.info.config.algorithm)
    for name in (*_FIXED, *algorithm.fixed_on_resuming(resumed.info.config)):
        if getattr(config, name) != getattr(resumed.info.config, name):
            raise ConfigError(
                f"{_misfit(name, config, resumed.info.config, str(folder.path))} Use another "
                "--run_dir, with --load to start from these weights."
            )
    return config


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
