"""Opens a PATH: a run folder, a SavedModel, or a folder of numbered versions."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from keras_a3c.envs.source import EnvFn, EnvSource, find_env
from keras_a3c.envs.space_json import same_interface
from keras_a3c.model.backend import start_tensorflow
from keras_a3c.serving.policy import Policy
from keras_a3c.settings import values
from keras_a3c.settings.config import Config
from keras_a3c.settings.console import warn
from keras_a3c.settings.errors import ConfigError
from keras_a3c.storage.checkpoint import Checkpoint, DamagedError
from keras_a3c.storage.exports import find_export, read_policy_info
from keras_a3c.storage.formats import PolicyInfo
from keras_a3c.storage.run_folder import RunFolder

PathLike = str | os.PathLike[str]


def load(path: PathLike, *, checkpoint: str = "best") -> Policy:
    """Loads a policy from a run folder, a SavedModel, or a folder of numbered versions.

    Args:
        checkpoint: for a run folder, `best` or `latest`.

    Raises:
        ConfigError: if `path` is none of those, is damaged, or is in a newer format.
    """
    stored = open_policy(path, checkpoint)
    return Policy(stored.load_step(), stored.info.spaces, stored.info.config.greedy)


@dataclasses.dataclass(frozen=True)
class StoredPolicy:
    """A policy that has been found and described, so far without TensorFlow."""

    info: PolicyInfo
    origin: Checkpoint | Path

    def load_step(self) -> Any:
        """Returns its `step_function`."""
        start_tensorflow()
        import tensorflow as tf

        from keras_a3c.serving.graph import raw_step_function, restore_network

        if isinstance(self.origin, Checkpoint):
            return raw_step_function(restore_network(self.origin), self.info)
        try:
            loaded = tf.saved_model.load(str(self.origin))
            loaded.step.owner = loaded  # the function holds its variables only weakly
        except Exception as error:
            cause = " ".join(str(error).split())[:300]
            raise DamagedError(
                f"{self.origin} is damaged ({type(error).__name__}: {cause})."
            ) from error
        return loaded.step

    def environment(
        self, env_fn: EnvFn | None, *, render: bool = False, **overrides: Any
    ) -> tuple[Config, EnvSource]:
        """Returns where to play: its own environment, but for `overrides` that are not None."""
        overrides = {name: value for name, value in overrides.items() if value is not None}
        if overrides.get("env_id", self.info.config.env_id) != self.info.config.env_id:
            overrides.setdefault("env_kwargs", {})
        config = dataclasses.replace(self.info.config, **overrides)
        if config.env_id is None and env_fn is None:
            raise ConfigError(
                "This policy was trained on an env_fn that cannot be imported, so it was not "
                "recorded. "
                "Pass env_fn= again, or --env_id=module:function."
            )
        source = find_env(config, env_fn)
        found, trained = source.probe(config, render=render)[0], self.info.spaces
        if not same_interface(found, trained):
            raise ConfigError(
                f"{source.name} has {found.observation_space} and {found.action_space}, but "
                "the policy "
                f"needs {trained.observation_space} and {trained.action_space}.".replace("\n", "")
            )
        return config, source


def open_policy(path: PathLike, checkpoint: str) -> StoredPolicy:
    which = values.parse_flag("checkpoint", values.choice("best", "latest"), checkpoint)
    folder = RunFolder(Path(path).expanduser())
    if not folder.path.exists():
        raise ConfigError(f"{path} does not exist.")
    if folder.holds_run():
        found = folder.policy(which, warn)
        return StoredPolicy(found.info, found)
    if export := find_export(folder.path):
        return StoredPolicy(read_policy_info(export), export)
    raise ConfigError(f"{path} is not a run folder, a SavedModel or a folder of numbered versions.")
