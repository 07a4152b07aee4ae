"""Copies observations into batched arrays, and refuses values that would poison a model."""

import contextlib
import copy
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from keras_a3c.envs.spaces import MASK_KEY, Arrays, EnvSpaces

FLOAT32_MAX = float(np.finfo(np.float32).max)


class InvalidValueError(ValueError):
    """A value that is not finite, or does not fit its space. Trying again would not help."""


@contextlib.contextmanager
def blaming(env_name: str, step: int) -> Iterator[None]:
    """Adds to an `InvalidValueError` which environment gave the value, and when."""
    try:
        yield
    except InvalidValueError as error:
        raise InvalidValueError(
            f"{env_name} gave a bad value at its step {step:,}: {error}"
        ) from error


def stack_observations(env_spaces: EnvSpaces, observations: Sequence[Any]) -> Arrays:
    """Returns each leaf of `observations` as a new array `[B, ...]`."""
    batch = {}
    for leaf in env_spaces.observations:
        try:
            array = np.array([leaf.pick(observation) for observation in observations], leaf.dtype)
        except (LookupError, TypeError, ValueError) as error:
            raise InvalidValueError(f"{leaf.name} does not fit {leaf.space}: {error!r}") from error
        if array.shape[1:] != leaf.shape:
            raise InvalidValueError(f"{leaf.name} has shape {array.shape[1:]}, not {leaf.shape}")
        if leaf.dtype.kind == "f" and not float(np.abs(array).max()) <= FLOAT32_MAX:
            raise InvalidValueError(f"{leaf.name} is not finite")
        batch[leaf.name] = array
    return batch


def stack_for_acting(env_spaces: EnvSpaces, observations: Sequence[Any]) -> Arrays:
    """As `stack_observations`, for observations that need an action: final ones do not."""
    batch = stack_observations(env_spaces, observations)
    if env_spaces.mask and not batch[env_spaces.mask.name].any(axis=1).all():
        raise InvalidValueError(f"{MASK_KEY} is all zeros, which allows no action")
    return batch


def checked_reward(reward: Any) -> float:
    value = float(reward.item() if isinstance(reward, np.ndarray) else reward)
    if not abs(value) <= FLOAT32_MAX:
        raise InvalidValueError(f"reward is not finite ({value})")
    return value


def keep(observation: Any) -> Any:
    """Copies an observation. Environments may return one array each time, even a shared one."""
    return observation.copy() if isinstance(observation, np.ndarray) else copy.deepcopy(observation)
