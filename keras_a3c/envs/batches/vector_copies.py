"""Inspects and seeds the copies inside a `VectorEnv`, which may run in processes of their own."""

import functools
from collections.abc import Callable
from typing import Any

from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from keras_a3c.envs import gymnasium_api
from keras_a3c.seeds import seed_globals

_SEEDING_METHOD = "keras_a3c_seed_globals"


def episode_limit(env: VectorEnv) -> int | None:
    """Returns the length at which a copy's episode is truncated, if that is known."""
    inner = env.unwrapped
    if copies := local_copies(env):
        return gymnasium_api.time_limit(copies[0])
    if isinstance(inner, AsyncVectorEnv):  # its `spec` misses a limit given as an argument
        limited = _copies_have(inner, "_max_episode_steps")  # an attribute of `TimeLimit`
        return inner.get_attr("_max_episode_steps")[0] if limited else None
    limits = (getattr(each, "max_episode_steps", None) for each in (inner, env.spec))
    return next(filter(None, limits), None)


def methods_named(name: str, env: VectorEnv) -> list[Callable[..., Any]]:
    """Returns each such method of the environment, its wrappers and its copies.

    Copies in other processes share one entry, which calls them all and returns the first's result.
    """
    methods = gymnasium_api.methods_named(name, [env, *local_copies(env)])
    if isinstance(inner := env.unwrapped, AsyncVectorEnv) and _copies_have(inner, name):
        methods.append(lambda *arguments: inner.call(name, *arguments)[0])
    return methods


def running_normalizer(env: VectorEnv) -> str | None:
    """Names a wrapper with changing statistics, around the environment or around its copies."""
    inner, name = env.unwrapped, gymnasium_api.RUNNING_ATTRIBUTE
    if isinstance(inner, AsyncVectorEnv) and _copies_have(inner, name) and inner.get_attr(name)[0]:
        return "NormalizeObservation or NormalizeReward"
    return gymnasium_api.running_normalizer([env, *local_copies(env)])


def seed_of_copy(env: VectorEnv, seed: int, index: int) -> int:
    """Returns the seed that a copy gets when the `VectorEnv` is reset with `seed`."""
    return seed + index if isinstance(env.unwrapped, SyncVectorEnv | AsyncVectorEnv) else seed


def seed_processes(env: VectorEnv, seed: int) -> None:
    """Seeds `random` and `np.random` in each copy's process, if the copies have processes.

    Those processes are forks of one parent, and would all draw the same numbers.
    """
    if isinstance(inner := env.unwrapped, AsyncVectorEnv):
        seeds = (seed_of_copy(env, seed, index) for index in range(inner.num_envs))
        inner.set_attr(_SEEDING_METHOD, [functools.partial(seed_globals, each) for each in seeds])
        inner.call(_SEEDING_METHOD)


def mask_method(env: Any) -> Any:
    """Returns a function that gives all the copies' action masks, or None if there is none."""
    while not hasattr(env, "action_masks") and env is not env.unwrapped:
        env = env.env
    if hasattr(env, "action_masks"):
        return env.action_masks
    if hasattr(env, "call") and _copies_have(env, "action_masks"):
        return lambda: env.call("action_masks")
    return None


def local_copies(env: VectorEnv) -> list[Any]:
    """Returns the copies if they are objects in this process, and otherwise an empty list."""
    copies = getattr(env.unwrapped, "envs", None)
    return copies if isinstance(copies, list) else []


def _copies_have(env: Any, attribute: str) -> bool:
    return all(env.call("has_wrapper_attr", attribute))
