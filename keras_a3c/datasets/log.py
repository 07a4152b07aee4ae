"""Reads the log that `--imitate` names, whether it is a CSV file or a Minari data set."""

import hashlib
from pathlib import Path

import numpy as np

from keras_a3c.algorithms.steps import Steps
from keras_a3c.console import warn
from keras_a3c.datasets.columns import DONE, TERMINATED, TRUNCATED, columns_of
from keras_a3c.datasets.csv_log import read_csv_log
from keras_a3c.datasets.minari_log import data_folder, read_minari_log
from keras_a3c.envs.spaces.leaves import REWARD, Leaf
from keras_a3c.envs.spaces.preprocessing import Preprocessor
from keras_a3c.errors import ConfigError
from keras_a3c.settings.resolved import ResolvedConfig

_MIN_STEPS = 10
# Actions that stay between -1 and 1 are taken to be normalised, if their range is this much wider.
_FAR_WIDER = 20


def is_log(path: Path) -> bool:
    return path.is_file() or data_folder(path) is not None


def digest_of(path: Path) -> str:
    """Returns a hash of a log's content, by which a resumed run notices that it was replaced."""
    folder, digest = data_folder(path), hashlib.sha256()
    for each in filter(Path.is_file, sorted(folder.rglob("*")) if folder else [path]):
        with each.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def read_log(
    config: ResolvedConfig,
    preprocessor: Preprocessor,
    info_names: tuple[str, ...],
    episode_limit: int | None,
    *,
    finds_limit: bool = False,
) -> Steps:
    """Returns a log's steps, one episode after another, as columns `[N, ...]`.

    They are `observations` as the model takes them, the environment's own `actions`, `first` and
    `terminated`. If the log has them, there are also `rewards`, and `info` with `info_names`.
    Where steps are missing, the step after the gap is `first` too, and has `after_gap`.

    Args:
        finds_limit: if `done` is all that marks endings, and several episodes have the greatest
            length, takes that as the time limit.
    """
    path = Path(str(config.imitate))
    if folder := data_folder(path):
        log = read_minari_log(folder, preprocessor, info_names, config.env_id)
    else:
        log = read_csv_log(path, preprocessor, config.imitate_columns, info_names, config.elapsed)
    if len(log.first) < _MIN_STEPS:
        raise ConfigError(f"{path} has {len(log.first)} steps. It needs at least {_MIN_STEPS}.")
    for leaf in preprocessor.env_spaces.actions:
        if leaf.is_bounded_box:
            _check_scale(path, leaf, log.actions[leaf.name].reshape(len(log.first), -1))
    if "rewards" in log:
        log["rewards"] = log.rewards.astype(np.float32)
    terminated = _terminations(log, episode_limit, finds_limit)
    log |= {"first": log.first | (log.skipped > 0), "after_gap": log.skipped > 0}
    if config.previous_reward:
        if "rewards" not in log:
            raise ConfigError(f"--previous_reward needs rewards, which {path} does not have.")
        log.observations[REWARD.name] = np.roll(log.rewards, 1) * ~log.first
    info = {name: column.astype(np.float32) for name, column in log.get("info", {}).items()}
    if config.elapsed in info and (least := info[config.elapsed].min()) < 0:
        raise ConfigError(
            f"{path} has {least:g} as {config.elapsed}, but no step takes less than 0."
        )
    return log.without(DONE, TRUNCATED, "skipped").with_columns(info=info, terminated=terminated)


def _terminations(log: Steps, episode_limit: int | None, finds_limit: bool) -> np.ndarray:
    """Returns the steps after which no reward could have followed. A time-out is not one.

    Logs often mark both alike, as `done`. That counts only if it comes before a known time limit.
    """
    numbers = np.cumsum(1 + log.skipped, dtype=np.int64)
    lengths = 1 + numbers - np.maximum.accumulate(numbers * log.first)
    if finds_limit and not episode_limit and log.keys().isdisjoint({TERMINATED, TRUNCATED}):
        is_shared = np.count_nonzero(lengths == lengths.max()) > 1
        episode_limit = int(lengths.max()) + (not is_shared)
    is_early = lengths < (episode_limit or np.inf)
    if TERMINATED in log:
        return np.asarray(log[TERMINATED] & is_early)
    is_done = log.get(DONE, False) & ~log.get(TRUNCATED, np.False_)
    return np.asarray(is_done & is_early & bool(episode_limit or TRUNCATED in log))


def _check_scale(path: Path, leaf: Leaf, actions: np.ndarray) -> None:
    """Looks for actions that were logged as a network gave them, before they were rescaled."""
    lows, highs = leaf.space.low.ravel(), leaf.space.high.ravel()
    for name, column, low, high in zip(columns_of(leaf), actions.T, lows, highs, strict=True):
        least, most = column.min(), column.max()
        fact = (
            f"In every row of {path}, {name} is from {least:g} to {most:g}, but its range in the "
            f"environment is from {low:g} to {high:g}."
        )
        if -1 <= least < most <= 1 and high - low > 2 * _FAR_WIDER:
            raise ConfigError(
                f"{fact} If the log is on another scale, convert it. If not, narrow the bounds."
            )
        if least in (-1, 0) and most == 1 and high > 1:
            warn(f"{fact} If the log is on another scale, convert it.")
