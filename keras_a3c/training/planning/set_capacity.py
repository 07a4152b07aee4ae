"""The capacity of a run's sets, in rows. Unless the user limits it, it grows as needed."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from keras_a3c.envs.checks.probe import ProbeResult
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.leaves import Arrays
from keras_a3c.envs.spaces.sets.rows import DEFAULT_SET_SIZE, RowSet, with_rows
from keras_a3c.envs.spaces.validation import InvalidValueError
from keras_a3c.errors import ConfigError
from keras_a3c.settings.config import Config, chosen_settings
from keras_a3c.storage.formats import PolicyInfo
from keras_a3c.storage.run_folder import RunFolder

_MIN_CAPACITY = 32


def may_grow(asked: Config, resumed: RunFolder | None, *, trust: bool) -> bool:
    """Whether neither the user, nor a stored run that this one starts from, set `max_set_size`."""
    if "max_set_size" in (chosen := chosen_settings(asked)):
        return chosen["max_set_size"] is None
    source = resumed or (RunFolder(asked.load, trust=trust) if asked.load else None)
    if source is None:
        return True
    return source.config_file.is_file() and source.read_settings().get("max_set_size") is None


def first_capacity(
    env_spaces: EnvSpaces, probed: ProbeResult, asked: Config
) -> tuple[dict[str, Any], str]:
    """Returns a new run's choice and its reason. Padding costs as much time as real rows."""
    capacities = {each.name: each.capacity or 0 for each in env_spaces.sequences}
    seen = [most for name, (_, most) in probed.first_set_sizes.items() if not capacities[name]]
    if chosen_settings(asked).get("max_set_size") or not seen:
        return {}, ""
    capacity = max(_MIN_CAPACITY, 2 * max(seen), *capacities.values())
    return {"max_set_size": capacity}, f"a set began with {max(seen):,} rows"


def resumed_capacity(
    stored: Mapping[str, Any], given: Mapping[str, Any], before: PolicyInfo, needed: int
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the stored and the given settings, with a capacity that the run chooses itself."""
    if {**stored, **given}["max_set_size"] is not None:
        return dict(stored), dict(given)
    capacity = max(before.config.max_set_size or 0, needed) or None
    return {**stored, "max_set_size": capacity}, {
        k: v for k, v in given.items() if k != "max_set_size"
    }


def loosened_settings(before: PolicyInfo, config: Config) -> set[str]:
    """The weights suit any number of rows, unless the capacity says where other choices begin."""
    picked, size = before.spaces.picking.rows, chosen_settings(config).get("max_set_size") or 0
    divides_choices = picked and picked.is_sequence and not picked.fills_action
    grows = size > (before.config.max_set_size or DEFAULT_SET_SIZE)
    return {"max_set_size"} if grows and not divides_choices else set()


def check_capacity(
    model_spaces: EnvSpaces, probed: ProbeResult, grows: bool, where: str = ""
) -> None:
    for each in model_spaces.sequences:
        try:
            each.padded_size(np.array(probed.set_sizes.get(each.name, ())))
        except InvalidValueError as error:
            if not (grows and error.rows_needed):
                raise ConfigError(f"In random play{where}, {error}.") from None


def repadded(replay: Arrays, sequences: Sequence[RowSet]) -> Arrays:
    """Returns the sets' columns of stored replay, padded to a capacity that may have grown."""
    capacities = {
        f"observations/{x.name}": each.capacity for each in sequences for x in each.features
    }
    return {name: with_rows(replay[name], capacity or 0) for name, capacity in capacities.items()}
