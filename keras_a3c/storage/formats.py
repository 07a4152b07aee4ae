"""The format version, and the description that every checkpoint and export carries."""

import dataclasses
from pathlib import Path
from typing import Any

from keras_a3c.envs.space_json import spaces_from_json, spaces_to_json
from keras_a3c.envs.spaces import EnvSpaces
from keras_a3c.settings.config import Config, as_text, shareable, stored_config
from keras_a3c.storage.reading import NewerFormatError

# Raise it when stored files change meaning or layout, migrate older ones where they are read,
# and add a sample to tests/samples/. Version 2 adds settings that shape the model, which a reader
# of version 1 would ignore. Older files get them from `EARLIER_VALUES`. In version 3 a run's
# score is that of test episodes, where before it was the best of the run's evaluations.
FORMAT_VERSION = 3


def check_version(stored: dict[str, Any], path: Path) -> None:
    if stored["format_version"] > FORMAT_VERSION:
        raise NewerFormatError(
            f"{path} has format version {stored['format_version']}, but this keras-a3c reads up to "
            f"{FORMAT_VERSION}. Upgrade keras-a3c."
        )


@dataclasses.dataclass(frozen=True)
class PolicyInfo:
    """All that it takes to rebuild a network and its environment."""

    config: Config
    spaces: EnvSpaces  # the environment's own, before frames are reduced
    step: int

    def shareable(self) -> "PolicyInfo":
        return dataclasses.replace(self, config=shareable(self.config))

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "step": self.step,
            "spaces": spaces_to_json(self.spaces),
            "settings": as_text(self.config),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any], path: Path) -> "PolicyInfo":
        check_version(stored, path)
        config = stored_config(stored["settings"])
        return cls(config, spaces_from_json(stored["spaces"], config.action_mask), stored["step"])
