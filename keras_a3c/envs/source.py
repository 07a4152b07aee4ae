"""Finds the environment that the settings name, and makes copies of it in any process."""

import contextlib
import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

import gymnasium
from gymnasium import spaces, wrappers
from gymnasium.envs.registration import load_env_creator

from keras_a3c.envs import atari
from keras_a3c.envs.frames import FrameReducer
from keras_a3c.envs.spaces import EnvSpaces
from keras_a3c.envs.watching import quieten_pygame
from keras_a3c.settings.config import Config
from keras_a3c.settings.defaults import EnvKind
from keras_a3c.settings.errors import ConfigError, nearest
from keras_a3c.settings.imports import import_user_module

EnvFn = Callable[..., gymnasium.Env]


@dataclasses.dataclass(frozen=True)
class EnvSource:
    """How to make an environment. Runners get it by cloudpickle."""

    name: str
    create: EnvFn
    kwargs: dict[str, Any]
    registered: bool = False  # `create` is `gymnasium.make`, not the user's factory
    atari: bool = False  # an Atari id, as opposed to a factory, whose wrappers are the user's
    pooled_skip: int | None = None

    def make(self, config: Config, *, reduce: bool = False, render: bool = False) -> gymnasium.Env:
        """Makes one environment.

        Args:
            reduce: observe the model's small frames, not the screens that a client sends.
            render: ask for `rgb_array` rendering.
        """
        reduce = reduce and config.frame_size is not None
        kwargs = dict(self.kwargs)
        if render and _takes_render_mode(self.create):
            quieten_pygame()
            kwargs["render_mode"] = "rgb_array"
        if self.atari and reduce:
            kwargs["obs_type"] = "grayscale"  # the same grey as the reducer's, for less
        if self.registered and config.max_episode_length:
            kwargs["max_episode_steps"] = -1  # drops the registered limit
        env = self.create(**kwargs)
        if not isinstance(env, gymnasium.Env):
            raise ConfigError(f"{self.name} returned {type(env).__name__}, not a gymnasium.Env.")
        if self.pooled_skip:
            env = wrappers.MaxAndSkipObservation(env, self.pooled_skip)
        if self.atari and isinstance(env.action_space, spaces.Discrete):
            env = atari.NoopStart(env, config.noop_max)
        if config.max_episode_length:
            env = wrappers.TimeLimit(env, config.max_episode_length)
        if reduce:
            reducer = FrameReducer(env.observation_space, config)
            env = wrappers.TransformObservation(env, reducer, reducer.space)
        return env

    def probe(self, config: Config, *, render: bool = False) -> tuple[EnvSpaces, EnvKind]:
        """Makes one environment to learn its spaces. Any failure is a `ConfigError`."""
        try:
            env = self.make(config, render=render)
        except ConfigError:
            raise
        except Exception as error:
            raise ConfigError(self._explain(error)) from error
        with contextlib.closing(env):
            if render and env.render_mode != "rgb_array":
                raise ConfigError(
                    f"{self.name} does not render images. It, or its factory, has to take "
                    "render_mode='rgb_array'."
                )
            env_spaces = EnvSpaces(env.observation_space, env.action_space)
            return env_spaces, EnvKind(
                atari=atari.is_atari(env),
                atari_screen=atari.observes_screen(env),
                images=any(leaf.is_image for leaf in env_spaces.inputs),
                vectors=any(not leaf.is_image for leaf in env_spaces.inputs),
                continuous=any(isinstance(leaf.space, spaces.Box) for leaf in env_spaces.actions),
            )

    def _explain(self, error: Exception) -> str:
        if isinstance(error, gymnasium.error.DependencyNotInstalled):
            for extra in ("box2d", "mujoco"):
                if extra in str(error).lower():
                    return (
                        f"{self.name} needs {extra}. Install it with: pip install {_EXTRAS[extra]}"
                    )
        return f"Cannot make {self.name}: {type(error).__name__}: {error}"


_EXTRAS = {"box2d": "box2d", "mujoco": '"gymnasium[mujoco]"'}


def find_env(config: Config, env_fn: EnvFn | None = None) -> EnvSource:
    """Returns the source for `env_fn` if there is one, else for `config.env_id`."""
    source = _find(config, env_fn)
    if config.max_pool and not source.atari:
        raise ConfigError(f"--max_pool needs an Atari id, which {source.name} is not.")
    return source


def importable_name(env_fn: EnvFn) -> str | None:
    """Returns `module:function` if another process could import `env_fn` by that name."""
    module, name = getattr(env_fn, "__module__", ""), getattr(env_fn, "__name__", "")
    found = module != "__main__" and getattr(sys.modules.get(module), name, None) is env_fn
    return f"{module}:{name}" if found else None


def _find(config: Config, env_fn: EnvFn | None) -> EnvSource:
    if env_fn is not None:
        return EnvSource(getattr(env_fn, "__name__", "env_fn"), env_fn, config.env_kwargs)
    if config.env_id is None:
        raise ConfigError("No environment given. Name one, as in `keras-a3c train CartPole-v1`.")
    if game := atari.atari_arguments(config.env_id, config.env_kwargs):
        registered, kwargs = game
        skip = None
        if config.max_pool:
            kwargs, skip = atari.max_pool_arguments(registered, kwargs)
        return EnvSource(
            config.env_id,
            _creator(registered),
            kwargs,
            registered=True,
            atari=True,
            pooled_skip=skip,
        )
    name = config.env_id
    known = [*gymnasium.registry, *atari.retired_ids()]
    if ":" in name:
        module, name = import_user_module("env_id", name)
        if name not in gymnasium.registry and callable(factory := getattr(module, name, None)):
            return EnvSource(config.env_id, factory, config.env_kwargs)
        known = [*gymnasium.registry, *dir(module)]
    if name not in gymnasium.registry:
        hint = nearest(name, known) or " For one of your own, write module:Id or module:function."
        raise ConfigError(f"Unknown environment {config.env_id!r}.{hint}")
    return EnvSource(config.env_id, _creator(name), config.env_kwargs, registered=True)


def _creator(registered_id: str) -> EnvFn:
    """Carries the spec itself, because a runner has not seen what a script registered."""
    spec = gymnasium.spec(registered_id)
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        creator: Any = load_env_creator(spec.entry_point)
        spec = dataclasses.replace(spec, entry_point=creator)
    return functools.partial(gymnasium.make, spec, disable_env_checker=True)


def _takes_render_mode(factory: EnvFn) -> bool:
    parameters = inspect.signature(factory).parameters
    return "render_mode" in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def client_environment(config: Config) -> dict[str, Any]:
    """Returns what a client passes to a plain `gymnasium.make`, and what more it has to do."""
    env_id, kwargs, notes = config.env_id, dict(config.env_kwargs), []
    if env_id is None:
        notes.append(
            "Trained on an env_fn that has no importable name. Make the environment with it."
        )
    elif game := atari.atari_arguments(env_id, kwargs):
        env_id, kwargs = f"ale_py:{game[0]}", game[1]  # the prefix makes gymnasium import ale_py
        if config.max_pool:
            kwargs, skip = atari.max_pool_arguments(*game)
            notes.append(
                f"Wrap the environment in gymnasium.wrappers.MaxAndSkipObservation(env, {skip})."
            )
    elif ":" in env_id and env_id.partition(":")[2].isidentifier():
        notes.append(
            f"Unless {env_id} is a registered id, it is a factory: call it with env_kwargs."
        )
    return {"env_id": env_id, "env_kwargs": kwargs, "client_notes": notes}
