"""Reads a Minari data set as the steps of an environment."""

import contextlib
import json
import os
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete, MultiBinary, MultiDiscrete, flatdim

from keras_a3c.algorithms.steps import Steps
from keras_a3c.console import warn
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.given_numbers import MisfitError, as_leaf
from keras_a3c.envs.spaces.leaves import Leaf
from keras_a3c.envs.spaces.preprocessing import Preprocessor
from keras_a3c.envs.spaces.validation import FLOAT32_MAX
from keras_a3c.errors import ConfigError
from keras_a3c.extras import require
from keras_a3c.progress_line import reminding
from keras_a3c.settings.policy_names import names_path
from keras_a3c.user_code import one_line


def data_folder(path: Path) -> Path | None:
    """Returns where a data set's files are, if `path` is the data set's folder or that place."""
    return next(
        (each for each in (path / "data", path) if (each / "metadata.json").is_file()), None
    )


def local_data_set(name: str) -> Path | None:
    """Returns the folder of the data set with this id, if Minari has it on this machine."""
    root = Path(os.environ.get("MINARI_DATASETS_PATH") or "~/.minari/datasets").expanduser()
    return root / name if data_folder(root / name) else None


def with_data_set_found(given: Mapping[str, Any]) -> dict[str, Any]:
    """Replaces the id of a Minari data set by its folder, if `imitate` is one and no path."""
    if names_path("imitate", source := given.get("imitate")) and not os.path.exists(str(source)):
        return {**given, "imitate": str(local_data_set(str(source)) or source)}
    return dict(given)


def stated_spaces(folder: Path) -> tuple[Any, Any]:
    """Returns a data set's observation space and action space."""
    with _opened(folder) as data_set:
        return data_set.observation_space, data_set.action_space


@contextlib.contextmanager
def _opened(folder: Path) -> Iterator[Any]:
    require("minari", "Reading a Minari data set")
    import minari

    try:
        # Minari would find missing spaces by making the environment that the data set names.
        described = json.loads((folder / "metadata.json").read_bytes())
        if not (described.get("observation_space") and described.get("action_space")):
            raise ConfigError(f"{folder} does not state its observation and action spaces.")
        with reminding("reading the data set"):
            yield minari.MinariDataset(folder)
    except ConfigError:
        raise
    except Exception as error:
        raise ConfigError(f"Minari cannot read {folder}: {one_line(error)}") from None


def read_minari_log(
    folder: Path, preprocessor: Preprocessor, info_names: Collection[str], env_id: str | None
) -> Steps:
    """Returns the columns `[N, ...]` that `log.read_log` describes."""
    for each in preprocessor.spaces.sequences:
        raise ConfigError(f"Minari cannot store the Sequence {each.name}. Give a CSV log.")
    with _opened(folder) as data_set:
        _check_origin(data_set, preprocessor.env_spaces, env_id, folder)
        episodes = data_set.iterate_episodes()
        pieces = [_steps(each, preprocessor, info_names, folder).flat() for each in episodes]
    if not pieces:
        raise ConfigError(f"{folder} has no episodes.")
    names = set.intersection(*map(set, pieces))
    return Steps.from_flat({name: np.concatenate([p.pop(name) for p in pieces]) for name in names})


def _check_origin(data_set: Any, spaces: EnvSpaces, env_id: str | None, folder: Path) -> None:
    """Refuses another environment's data, and warns if pictures have been stored with loss."""
    from minari.dataset.minari_storage import is_image_space

    recorded, own = getattr(data_set.env_spec, "id", None), (env_id or "").rpartition(":")[2]
    if recorded and own in gymnasium.registry and _task_of(recorded) != _task_of(own):
        raise ConfigError(f"{folder} was recorded in {recorded}, and not in {own}.")
    for role in ("observation", "action"):
        stored, needed = (getattr(each, f"{role}_space") for each in (data_set, spaces))
        # A Box's numbers are checked one by one, and a Dict may have entries that are not read.
        is_discrete = isinstance(needed, Discrete | MultiDiscrete | MultiBinary)
        if type(stored) is not type(needed) or (is_discrete and flatdim(stored) != flatdim(needed)):
            raise ConfigError(f"{folder} has the {role} space {stored}, but this run has {needed}.")
    for leaf in spaces.inputs if data_set.storage.jpeg_encoding else ():
        if is_image_space(leaf.space):
            warn(
                f"{folder} stores {leaf.name} as JPEG, which changes its values. That may do for a "
                "photograph, but not for a grid of codes. Record it with jpeg_encoding=False."
            )


def _task_of(env_id: str) -> str:
    """Returns an id without its namespace, its version and Atari's variants."""
    return re.sub(r".*/|(NoFrameskip|Deterministic)?(-v\d+)?$", "", env_id)


def _steps(
    episode: Any, preprocessor: Preprocessor, info_names: Collection[str], folder: Path
) -> Steps:
    """An episode has one more observation and `info` than steps, from its reset."""
    spaces, count, infos = preprocessor.env_spaces, len(episode.rewards), episode.infos or {}
    where = f"{folder}, episode {episode.id}"

    def read(leaf: Leaf, whole: Any, *, is_action: bool = False) -> np.ndarray:
        if leaf is spaces.given_mask and whole is None:
            return np.ones((count, leaf.size), bool)
        try:
            values = np.asarray(leaf.pick(whole))[:count]
        except (LookupError, TypeError):
            raise ConfigError(f"{where} has no {leaf.name}.") from None
        if values.shape[1:] != leaf.shape:
            raise ConfigError(
                f"{where}: {leaf.name} has shape {values.shape[1:]}, not {leaf.shape}."
            )
        if leaf.looks_like_picture and values.dtype == leaf.dtype == np.uint8:
            return values
        try:
            return as_leaf(leaf, values.reshape(count, -1).astype(float), keeps_bounds=is_action)
        except MisfitError as error:
            raise ConfigError(f"{where}, step {error.row}: {leaf.name} has {error}.") from None

    observations = {
        leaf.name: read(
            leaf, infos.get(leaf.name) if leaf is spaces.given_mask else episode.observations
        )
        for leaf in spaces.observations
    }
    actions = {leaf.name: read(leaf, episode.actions, is_action=True) for leaf in spaces.actions}
    for step in spaces.forbidden_rows(observations, actions):
        raise ConfigError(f"{where}, step {step} has an action which {spaces.why_forbidden}.")
    rewards = np.asarray(episode.rewards)
    info = {name: np.asarray(infos[name])[-count:] for name in info_names if name in infos}
    for name, values in [("the reward", rewards), *((f"info[{k!r}]", x) for k, x in info.items())]:
        for step in np.flatnonzero(~(np.abs(values) <= FLOAT32_MAX)):
            raise ConfigError(
                f"{where}, step {step}: {name} is {values[step]}, which is not finite."
            )
    return Steps(
        observations=preprocessor.apply(observations),
        actions=actions,
        first=np.arange(count) == 0,
        skipped=np.zeros(count, np.int32),
        rewards=rewards,
        terminated=np.asarray(episode.terminations, bool),
        info=info,
    )
