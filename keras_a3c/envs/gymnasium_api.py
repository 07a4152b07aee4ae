"""Calls and inspects environments, and explains the mistake if one uses an older Gym API."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv

from keras_a3c.envs.spaces.leaves import MASK_KEY
from keras_a3c.envs.spaces.validation import InvalidValueError
from keras_a3c.user_code import raised_by_user

MASK_METHOD, MASK_IN_INFO = "action_masks()", f"info['{MASK_KEY}']"
CURRICULUM_METHOD = "set_training_step"
RUNNING_ATTRIBUTE = "update_running_mean"  # true in a normalising wrapper that is not frozen
_BAD_STEP_RESULT = (
    "step has to return five values: (observation, reward, terminated, truncated, info), where "
    "info is a dict. In place of an older `done`, return `terminated, truncated`"
)
_BAD_RESET_RESULT = (
    "reset has to return two values: (observation, info), where info is a dict such as {}"
)
_INFO_IS_A_LIST = (
    "a VectorEnv's info has to be one dict of arrays, not a list. If the DictInfoToList wrapper "
    "makes it a list, leave that out"
)
_BAD_RESET_SIGNATURE = (
    "reset has to take a seed and options: write `def reset(self, *, seed=None, options=None)`, "
    "begin it with `super().reset(seed=seed)`, and return (observation, info)"
)


def step(env: Any, action: Any) -> Any:
    """Calls `env.step`, and checks that the result has Gymnasium's form."""
    try:
        result = env.step(action)
    except (TypeError, ValueError) as error:
        _refuse_if_unpacking(error, _BAD_STEP_RESULT)
        raise
    if not _ends_in_info(result, 5):
        raise InvalidValueError(_BAD_STEP_RESULT)
    return result


def reset(env: Any, seed: int | None) -> Any:
    """Calls `env.reset`, and checks that the result has Gymnasium's form."""
    try:
        result = env.reset(seed=seed)
    except (TypeError, ValueError) as error:
        if re.search(r"reset\(\) got an unexpected keyword argument '(seed|options)'", str(error)):
            raise InvalidValueError(_BAD_RESET_SIGNATURE) from None
        _refuse_if_unpacking(error, _BAD_RESET_RESULT)
        raise
    if not _ends_in_info(result, 2):
        if isinstance(env, VectorEnv) and _ends_in_info(result, 2, list):
            raise InvalidValueError(_INFO_IS_A_LIST)
        raise InvalidValueError(_BAD_RESET_RESULT)
    return result


def mask(env: gymnasium.Env, info: Mapping[Any, Any], source: str | None) -> Any:
    """Returns the current action mask, from the method if `source` says so, else from `info`."""
    found = env.get_wrapper_attr("action_masks") if source == MASK_METHOD else info.get(MASK_KEY)
    if found is None and getattr(env.unwrapped, "mask_is_optional", False):
        return None
    return required_mask(found() if callable(found) else found)


def required_mask(found: Any) -> Any:
    if found is None:
        raise InvalidValueError(
            f"--action_mask needs a mask from {MASK_METHOD}, or else {MASK_IN_INFO} from both "
            "reset and step, and there is none"
        )
    return found


def time_limit(env: gymnasium.Env) -> int | None:
    """Returns the tightest `TimeLimit` among an environment's wrappers."""
    wrappers = (each for each in _layers([env]) if isinstance(each, gymnasium.wrappers.TimeLimit))
    return min((wrapper._max_episode_steps for wrapper in wrappers), default=None)


def methods_named(name: str, envs: Iterable[Any]) -> list[Callable[..., Any]]:
    """Returns each such method of the environments, of any kind, and of their wrappers."""
    # PettingZoo's wrappers forward attributes, so one method may be found more than once.
    methods = dict.fromkeys(getattr(layer, name, None) for layer in _layers(envs))
    return [method for method in methods if callable(method)]


def running_normalizer(envs: Iterable[Any]) -> str | None:
    """Names a wrapper such as `NormalizeObservation`, if there is one whose statistics change."""
    running = (layer for layer in _layers(envs) if getattr(layer, RUNNING_ATTRIBUTE, False))
    return next((type(layer).__name__ for layer in running), None)


def _layers(envs: Iterable[Any]) -> Iterator[Any]:
    """Yields each environment's wrappers, and then the environment itself."""
    for env in envs:
        innermost = env.unwrapped
        while env is not innermost and env is not None:
            yield env
            env = getattr(env, "env", None)
        yield innermost


def _ends_in_info(result: Any, length: int, kind: Any = (dict, Mapping)) -> bool:
    is_sequence = isinstance(result, (tuple, list))
    return is_sequence and len(result) == length and isinstance(result[-1], kind)


def _refuse_if_unpacking(error: Exception, expected: str) -> None:
    """Explains the error of a Gymnasium wrapper that failed to unpack an older API's result."""
    if "unpack" in str(error) and not raised_by_user(error):
        raise InvalidValueError(expected) from None
