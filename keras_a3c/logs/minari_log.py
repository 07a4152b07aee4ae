"""Reads a Minari data set as the steps of an environment."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from keras_a3c.algorithms.steps import Steps
from keras_a3c.envs.given_numbers import MisfitError, as_leaf
from keras_a3c.envs.leaves import Leaf
from keras_a3c.envs.preprocessing import Preprocessor
from keras_a3c.errors import ConfigError
from keras_a3c.extras import require
from keras_a3c.progress import reminding
from keras_a3c.user_code import one_line


def data_folder(path: Path) -> Path | None:
    """Returns where a data set's files are, if `path` is the data set's folder or that place."""
    return next(
        (each for each in (path / "data", path) if (each / "metadata.json").is_file()), None
    )


def read_minari_log(folder: Path, preprocessor: Preprocessor, info_names: Collection[str]) -> Steps:
    """Returns the columns `[N, ...]` that `log.read_log` describes."""
    for each in preprocessor.spaces.sequences:
        raise ConfigError(f"Minari cannot store the Sequence {each.name}. Give a CSV log.")
    require("minari", "Reading a Minari data set")
    import minari

    try:
        # Minari would find missing spaces by making the environment that the data set names.
        described = json.loads((folder / "metadata.json").read_bytes())
        if not (described.get("observation_space") and described.get("action_space")):
            raise ConfigError(f"{folder} does not state its observation and action spaces.")
        with reminding("reading the data set"):
            episodes = minari.MinariDataset(folder).iterate_episodes()
            pieces = [_steps(each, preprocessor, info_names, folder).flat() for each in episodes]
    except ConfigError:
        raise
    except Exception as error:
        raise ConfigError(f"Minari cannot read {folder}: {one_line(error)}") from None
    if not pieces:
        raise ConfigError(f"{folder} has no episodes.")
    names = set.intersection(*map(set, pieces))
    return Steps.from_flat({name: np.concatenate([p.pop(name) for p in pieces]) for name in names})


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
    return Steps(
        observations=preprocessor.apply(observations),
        actions=actions,
        first=np.arange(count) == 0,
        rewards=np.asarray(episode.rewards),
        terminated=np.asarray(episode.terminations, bool),
        info={name: np.asarray(infos[name])[-count:] for name in info_names if name in infos},
    )
