"""Resolves and checks a run's settings, and collects those that a new run chooses for itself."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

from keras_a3c.algorithms.interface import Algorithm, Workload, resolve_run
from keras_a3c.envs.batches.interface import Description
from keras_a3c.envs.spaces.preprocessing import Preprocessor
from keras_a3c.model.architecture import Architecture
from keras_a3c.settings.config import Config, chosen_settings
from keras_a3c.settings.defaults import EnvKind
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.training.extensions import built_in_extensions
from keras_a3c.training.planning.environment import kind_of
from keras_a3c.training.planning.memory_estimate import check_memory


class Resolved(NamedTuple):
    config: ResolvedConfig
    algorithm: type[Algorithm]
    workload: Workload
    kind: EnvKind
    preprocessor: Preprocessor


class Choices:
    """What the user `asked`, and the choices `made` on top of that.

    Attributes:
        notes: say what was chosen, and why.
    """

    def __init__(self, asked: Config, description: Description) -> None:
        self._asked, self.description, self.by_user = asked, description, chosen_settings(asked)
        self.made, self.notes = dict[str, Any](), list[str]()

    def config(self, **more: Any) -> Config:
        return dataclasses.replace(self._asked, **self.made | more)

    def resolved(self, **more: Any) -> Resolved:
        """Gives every setting a value. Raises `ConfigError` if no run could be made with them."""
        kind = kind_of(self.description, asked := self.config(**more))
        config, algorithm, workload = resolve_run(asked, kind)
        for each in built_in_extensions():
            each.check(config, kind, workload)
        preprocessor = Architecture.of(config).preprocessor(self.description.spaces)
        check_memory(config, kind, preprocessor.spaces, workload)
        return Resolved(config, algorithm, workload, kind, preprocessor)

    def add(self, settings: Mapping[str, Any], reason: str = "") -> None:
        self.made |= settings
        if settings and reason:
            flags = " ".join(f"--{name}={str(value).lower()}" for name, value in settings.items())
            self.notes.append(f"chosen because {reason}: {flags}")
