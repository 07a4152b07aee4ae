"""Finds the environment that the settings name, and makes copies of it in any process."""

import dataclasses
import functools
import importlib.util
import inspect
import json
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from keras_a3c.envs import atari
from keras_a3c.envs.simulations.program import Program, words_of
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.sets.rows import SetOptions
from keras_a3c.envs.spaces.team import Team
from keras_a3c.envs.video import opengl_advice, prepare_to_render
from keras_a3c.errors import ConfigError, nearest
from keras_a3c.redaction import PLACEHOLDER, without_secrets
from keras_a3c.settings.config import Config
from keras_a3c.settings.option import AUTO
from keras_a3c.settings.parsers import to_text
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.settings.variants import FROM_A_LOG
from keras_a3c.user_code import exits_as_errors, import_user_module, is_command, one_line

EnvFn = Callable[..., Any]  # returns one of the kinds of environment in `batch_kinds.py`
OLD_GYM = (
    "Convert an environment of the old gym package with Shimmy: `pip install shimmy`, and return "
    "shimmy.GymV21CompatibilityV0(env=env) from a factory, or GymV26CompatibilityV0 from gym 0.26."
)


@dataclasses.dataclass(frozen=True)
class EnvFactory:
    """A recipe for making an environment, which is sent to the runners with cloudpickle.

    `noop_max` and `pooled_skip` are set only for an Atari id. A game that the user's own function
    makes has the user's wrappers, and none of ours.
    """

    name: str
    function: EnvFn
    kwargs: dict[str, Any]
    max_episode_length: int | None = None
    action_mask: bool = False
    set_options: SetOptions | None = None
    roles: Any = AUTO  # the value of that flag
    noop_max: int | None = None
    pooled_skip: int | None = None  # the frame skip, with `--max_pool`

    @property
    def is_atari_id(self) -> bool:
        return self.noop_max is not None

    @property
    def _spec(self) -> Any:
        """Gymnasium's `EnvSpec` if the environment is a registered id, and otherwise None."""
        function = self.function
        if isinstance(function, functools.partial) and function.func is gymnasium.make:
            return next((spec for spec in function.args if isinstance(spec, EnvSpec)), None)
        return None

    @property
    def is_built_in(self) -> bool:
        """Whether the environment comes with Gymnasium or ale-py, and so is known to work."""
        return str(getattr(self._spec, "entry_point", "")).startswith(("gymnasium.", "ale_py."))

    @property
    def takes_render_mode(self) -> bool:
        parameters = _parameters(self.function).values()
        return any(
            each.name == "render_mode" or each.kind is each.VAR_KEYWORD for each in parameters
        )

    def spaces(
        self, observation: gymnasium.Space, action: gymnasium.Space, team: Team | None = None
    ) -> EnvSpaces:
        """Returns an environment's spaces, read as the settings say."""
        return EnvSpaces(observation, action, self.action_mask, self.set_options, team)

    def is_given(self, parameter: str) -> bool:
        """Whether we pass `parameter`: the function takes it, and the user has not set it."""
        user_kwargs = self.kwargs | (self._spec.kwargs if self._spec else {})
        return parameter in _parameters(self.creator()) and parameter not in user_kwargs

    def creator(self) -> Any:
        """Returns the function, or for a registered id the class or function behind it."""
        if self._spec is None:
            return self.function
        entry_point = self._spec.entry_point
        return load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point

    def create(
        self,
        index: int = 0,
        *,
        copies: int = 1,
        render: bool = False,
        to_be_made_grey: tuple[int, ...] | None = None,
    ) -> Any:
        """Calls the function once, and returns the environment that it makes.

        Args:
            index: the copy's number in the run, for a function that takes `env_index`.
            copies: the number of copies, for a function that takes `num_envs`.
            render: whether to ask for `rgb_array` rendering.
            to_be_made_grey: the screen's shape, if preprocessing will convert it to grey. The
                Atari emulator is then asked for grey screens, if its faster conversion gives the
                same pixels as ours.
        """
        kwargs = dict(self.kwargs)
        if render:
            prepare_to_render()
        spec = self._spec
        if self.is_given("env_index"):
            kwargs["env_index"] = index
        if self.is_given("num_envs") and not spec:
            kwargs["num_envs"] = copies
        if spec and self.max_episode_length:
            kwargs["max_episode_steps"] = -1  # `max_episode_length` replaces the registered limit
        if render and self.takes_render_mode:
            kwargs["render_mode"] = "rgb_array"
        if self.is_atari_id and to_be_made_grey == atari.EXACT_GREY_SCREEN:
            kwargs["obs_type"] = "grayscale"
        with atari.unclipped_rewards(), exits_as_errors():
            return self.function(**kwargs)

    def explain(self, error: Exception) -> str:
        """Returns the message for an error that making the environment raised."""
        if isinstance(error, gymnasium.error.DependencyNotInstalled):
            for extra, package in {"box2d": "box2d", "mujoco": '"gymnasium[mujoco]"'}.items():
                if extra in str(error).lower():
                    return f"{self.name} needs {extra}. Install it with: pip install {package}"
        advice = f" {OLD_GYM}" if "Gym is incompatible" in str(error) else opengl_advice(error)
        return f"Cannot make {self.name}: {one_line(error)}{advice}"


def find_env(config: Config | ResolvedConfig, env_fn: EnvFn | None = None) -> EnvFactory:
    """Returns the factory for `env_fn` if there is one, else for `config.env_id`."""
    factory = _find(config, env_fn)
    if config.max_pool and not factory.is_atari_id:
        raise ConfigError(f"--max_pool needs an Atari id, which {factory.name} is not.")
    return dataclasses.replace(
        factory,
        max_episode_length=config.max_episode_length,
        action_mask=config.action_mask,
        set_options=SetOptions.of(config),
        roles=config.roles,
    )


def for_evaluation(config: ResolvedConfig) -> ResolvedConfig:
    """Returns the settings of the environment in which policies are scored."""
    return dataclasses.replace(config, env_kwargs=config.env_kwargs | config.eval_env_kwargs)


def _find(config: Config | ResolvedConfig, env_fn: EnvFn | None) -> EnvFactory:
    """Returns the factory for `env_fn`, an Atari id, a registered id or `module:function`."""
    if env_fn is not None:
        return EnvFactory(getattr(env_fn, "__name__", "env_fn"), env_fn, config.env_kwargs)
    if config.env_id is None:
        raise ConfigError("No environment given. Name one, as in `keras-a3c train CartPole-v1`.")
    if is_command(config.env_id):
        program = functools.partial(_program, words_of(config.env_id))
        return EnvFactory(without_secrets(config.env_id), program, config.env_kwargs)
    if game := atari.atari_arguments(config.env_id, config.env_kwargs):
        registered, kwargs = game
        skip = None
        if config.max_pool:
            kwargs, skip = atari.max_pool_arguments(registered, kwargs)
        creator = _make_function(registered)
        return EnvFactory(
            config.env_id, creator, kwargs, noop_max=config.noop_max, pooled_skip=skip
        )
    name = config.env_id
    known = [*gymnasium.registry, *atari.retired_ids()]
    if ":" in name:
        module, name = import_user_module("env_id", name)
        if name not in gymnasium.registry and callable(factory := getattr(module, name, None)):
            return EnvFactory(config.env_id, factory, config.env_kwargs)
        known = [*gymnasium.registry, *dir(module)]
    if name not in gymnasium.registry:
        if (games := _pettingzoo_ids()) and name in games:
            return EnvFactory(config.env_id, games[name], config.env_kwargs)
        known += games
        other_ways = (
            f" If a package registers it, write package:{name}, as in highway_env:highway-v0. For "
            "one of your own, write module:Id or module:function."
        )
        hint = nearest(name, known) + ("" if ":" in config.env_id else other_ways)
        raise ConfigError(f"Unknown environment {config.env_id!r}.{hint}")
    return EnvFactory(config.env_id, _make_function(name), config.env_kwargs)


def _program(words: list[str], /, **kwargs: Any) -> Program:
    return Program(words, kwargs)


def _pettingzoo_ids() -> dict[str, EnvFn]:
    """Returns a function for each id in PettingZoo's registry, in parallel form if it has one."""
    if not importlib.util.find_spec("pettingzoo"):
        return {}
    import pettingzoo

    return {
        name: functools.partial(pettingzoo.make, kind, spec)
        for kind in ("aec", "parallel")
        for name, spec in getattr(pettingzoo, f"{kind}_registry", {}).items()
    }


def _make_function(registered_id: str) -> EnvFn:
    """Returns a function that makes a registered environment.

    It holds the `EnvSpec` and not the id, because a runner's registry lacks what a script added.
    """
    spec = gymnasium.spec(registered_id)
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        creator: Any = load_env_creator(spec.entry_point)
        spec = dataclasses.replace(spec, entry_point=creator)
    return functools.partial(gymnasium.make, spec, disable_env_checker=True)


def _parameters(function: EnvFn) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # compiled code may have no signature
        return {}


def client_environment(config: ResolvedConfig) -> dict[str, Any]:
    """Returns how an export's client makes the environment: the id, arguments and notes."""
    env_id, kwargs, notes, is_factory = config.env_id, dict(config.env_kwargs), [], False
    if config.algorithm == FROM_A_LOG:
        notes.append("Trained on a log. The observation has the log's columns, in their order.")
    elif env_id is None:
        notes.append(
            "Trained on an env_fn that has no importable name. Make the environment with it."
        )
    elif is_command(env_id):
        notes.append("Trained on a program, whose command is left out.")
    elif game := atari.atari_arguments(env_id, kwargs):
        env_id, kwargs = f"ale_py:{game[0]}", game[1]  # the prefix makes gymnasium import ale_py
        if config.max_pool:
            kwargs, skip = atari.max_pool_arguments(*game)
            notes.append(
                f"Wrap the environment in gymnasium.wrappers.MaxAndSkipObservation(env, {skip})."
            )
    elif ":" in env_id and env_id.partition(":")[2].isidentifier():
        is_factory = env_id.partition(":")[2] not in gymnasium.registry
        notes.append(
            f"Unless {env_id} is a registered id, it is a factory: call it with env_kwargs."
        )
    if PLACEHOLDER in str(kwargs):
        notes.append(
            f"env_kwargs has {PLACEHOLDER} for each value that could be a secret. Fill it in."
        )
    if config.previous_reward:
        notes.append(
            "Send the reward since the last action as `reward`, and 0 when an episode starts."
        )
    if config.privileged:
        notes.append(
            f"It takes no {' and no '.join(config.privileged)}, which only its critic saw."
        )
    if to_text(kwargs) != json.dumps(kwargs):
        notes.append(f"JSON changes the types in env_kwargs. In Python they are {kwargs}.")
    return {
        "env_id": env_id,
        "env_is_factory": is_factory,
        "env_kwargs": kwargs,
        "client_notes": notes,
    }
