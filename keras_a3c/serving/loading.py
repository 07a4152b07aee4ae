"""Opens a stored policy: a run folder, a SavedModel, or a folder of numbered versions."""

import dataclasses
import functools
import os
from pathlib import Path
from typing import Any

from keras_a3c.console import warn
from keras_a3c.errors import ConfigError
from keras_a3c.model.backend import start_tensorflow, tf
from keras_a3c.redaction import PLACEHOLDER
from keras_a3c.serving.policy import Policy
from keras_a3c.settings import parsers
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.storage import exports
from keras_a3c.storage.checkpoint import Checkpoint, Score
from keras_a3c.storage.containment import check_contained
from keras_a3c.storage.formats import PolicyInfo
from keras_a3c.storage.reading import reading
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.trust import check_stored_code

PathLike = str | os.PathLike[str]


def load(
    path: PathLike, *, checkpoint: str = "best", role: str | None = None, trust: bool = False
) -> Policy:
    """Loads a policy from a run folder, a SavedModel, or a folder of numbered versions.

    Args:
        checkpoint: for a run folder, `best` or `latest`.
        role: whose policy, if it was trained on agents with several roles.
        trust: import and call whatever code the stored `module:name` settings name, run any
            operation of a SavedModel, and follow links that lead out of the folder.

    Raises:
        ConfigError: if `path` is none of those, is damaged, is in a newer format, or names
            code that needs `trust`.
    """
    stored = open_policy(path, checkpoint, trust=trust)
    info = stored.info.for_role(role)
    return Policy(stored.load_step(info.role), info.served_spaces, info.greedy)


@dataclasses.dataclass(frozen=True)
class StoredPolicy:
    """A stored policy whose description has been read. Only loading it imports TensorFlow.

    Attributes:
        origin: the checkpoint, or the path of the SavedModel.
        folder: the folder that the policy came in. Code inside this folder is not trusted.
        trust: whether the user has allowed the stored settings to name any code.
        own_settings: those that came from this user's own record of an export, and not from it.
    """

    info: PolicyInfo
    origin: Checkpoint | Path
    folder: Path
    trust: bool
    own_settings: frozenset[str] = frozenset()

    @property
    def score(self) -> Score | None:
        if isinstance(self.origin, Path):
            return exports.read_policy_score(self.origin)
        return self.origin.score

    def check_code(self, config: ResolvedConfig, *names: str) -> None:
        """Raises `ConfigError` if one of these settings names code or a path that needs `trust`.

        Call this before using a setting of `config` that may have come from the stored policy.
        """
        check_stored_code(vars(config), names, self.folder, trust=self.trust)
        paths = {name: getattr(config, name) for name in set(names) - self.own_settings}
        for refusal in RunFolder(self.folder, trust=self.trust).unsigned_paths(paths).values():
            raise ConfigError(refusal)

    def load_step(self, role: str | None = None) -> Any:
        """Returns the `step_function` of the policy or of one role. It takes raw observations."""
        info = dataclasses.replace(self.info, role=role or self.info.role)
        if isinstance(self.origin, Path):
            step = self._saved_model.step
            from keras_a3c.serving.roles import role_step

            return step if info.role == self.info.role else role_step(step, info)
        network = self.load_network()
        from keras_a3c.serving.graph import raw_step_function

        return raw_step_function(network, info)

    def load_network(self) -> Any:
        """Rebuilds the `ActorCritic`. This imports a user's torso or core, even for an export."""
        if PLACEHOLDER in str(self.info.config.torso_kwargs):
            raise ConfigError(
                f"The --torso_kwargs of {self.folder} may hold a secret, which an export leaves "
                "out. Give the run folder instead."
            )
        start_tensorflow()
        self.check_code(self.info.config, "torso", "core")
        from keras_a3c.serving.graph import restore_network

        if isinstance(self.origin, Checkpoint):
            return restore_network(self.info, self.origin.weights)
        return restore_network(self.info, [v.numpy() for v in self._saved_model.model_variables])

    @functools.cached_property
    def _saved_model(self) -> Any:
        assert isinstance(self.origin, Path)
        start_tensorflow()
        if not self.trust:
            from keras_a3c.serving.operations import check_operations

            check_operations(self.origin)
        with reading(self.origin), exports.loadable_path(self.origin) as path:
            loaded = tf.saved_model.load(str(path))
            # The function has only weak references to its variables, which `loaded` owns.
            loaded.step.owner = loaded
        return loaded


def open_policy(path: PathLike, checkpoint: str, *, trust: bool = False) -> StoredPolicy:
    """Finds the policy at `path`, and reads its description without importing TensorFlow."""
    which = parsers.parse_flag("checkpoint", parsers.choice("best", "latest"), checkpoint)
    folder = RunFolder(Path(path).expanduser(), trust=trust)
    if not folder.path.exists():
        raise ConfigError(f"{path} does not exist.")
    if folder.holds_run():
        found = folder.policy(which, warn)
        return StoredPolicy(found.info, found, folder.path, trust)
    if export := exports.find_export(folder.path):
        if not trust:
            check_contained(export, export)
        info, own = exports.read_policy_info(export)
        return StoredPolicy(info, export, _enclosing_folder(export, folder.path), trust, own)
    raise ConfigError(f"{path} is not a run folder, a SavedModel or a folder of numbered versions.")


def _enclosing_folder(export: Path, opened: Path) -> Path:
    """Returns the run folder that contains `export`, or `opened` if there is none.

    An export inside a run folder came with that whole folder, so none of the folder is trusted.
    """
    parents = export.absolute().parents[:2]
    return next((folder for folder in parents if RunFolder(folder, trust=True).holds_run()), opened)
