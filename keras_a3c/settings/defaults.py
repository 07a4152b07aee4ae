"""Fills in the defaults that depend on the algorithm, the environment and the machine."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from keras_a3c.errors import ConfigError, nearest
from keras_a3c.machine import available_cores
from keras_a3c.settings import parsers
from keras_a3c.settings.algorithm_settings import algorithm_options, run_options
from keras_a3c.settings.config import Config, chosen_settings
from keras_a3c.settings.limits import limits_of
from keras_a3c.settings.policy_names import RANDOM
from keras_a3c.settings.resolved import GENERAL_OPTIONS, ResolvedConfig
from keras_a3c.settings.variants import TORSOS

# Maps a setting to its default, or to a function that computes it from the run's other settings.
# The function gets an object that has each of them as an attribute.
Defaults = Mapping[str, Any]


@dataclasses.dataclass(frozen=True)
class EnvKind:
    """The facts about an environment that defaults, checks and warnings depend on."""

    atari: bool = False
    atari_screen: bool = False  # the observation is Atari's raw screen
    images: bool = False  # some entry of the observation is read as an image
    vectors: bool = True  # some entry is not
    continuous: bool = False  # some part of the action is a Box
    bounded_actions: bool = True  # every Box of the action has finite bounds
    agents: int = 1  # in one copy of the environment
    takes_turns: bool = False  # only one of them acts in each step
    game: bool = False  # they compete, so the policy is scored against an opponent
    fixed_copies: int | None = None  # the size of the factory's VectorEnv, if it cannot be chosen
    image_names: tuple[str, ...] = ()  # the observation's entries that are read as images
    set_names: tuple[str, ...] = ()  # those that are read as sets
    set_size: int | None = None  # the default `max_set_size`. None if there is no Sequence
    entries: int = 1  # how many entries the observation has
    categories: int = 0  # the most values that one discrete number of the observation can take
    observation_bytes: int = 4
    episode_limit: int | None = None  # the environment's own time limit, in steps
    terminates: bool = False  # most episodes of random play were seen to end before any limit
    goes_on: bool = False  # instead, all were seen to reach a time limit, with different scores
    observes_mask: bool = False  # the observation has an action mask in it
    goals: bool = False  # it has achieved and desired goals, and `compute_reward`

    def trajectory_steps(self, config: ResolvedConfig) -> int:
        """Returns how many steps one runner's trajectory holds, over all its copies and agents."""
        return config.envs_per_runner * self.agents * config.num_local_steps


_TOTAL_ENVS, TOTAL_AGENTS = 16, 64  # over all runners. Whichever is reached first sets the default
SMALL_TORSO = (64, 64)  # the default `hidden_units` for vectors
_MANY_ENTRIES, MANY_CATEGORIES = 8, 16  # above these, `join_entries` and `scale_one_hots` are on
ONE_SEAT = "--opponent needs a PettingZoo game with two seats or more."
_BASE: Defaults = {
    "num_timesteps": None,
    "frame_size": None,
    "frame_stack": 1,
    "life_loss_ends_return": False,
    "clip_rewards": False,
    # A user's torso usually does its own scaling.
    "normalize_observations": lambda config: config.torso in TORSOS,
    "normalize_rewards": True,
    # 1, 2 or 4 runners divide the environments evenly, so the batch is the same on every machine.
    "num_runners": lambda _: min(4, 2 ** int(math.log2(available_cores()))),
    "num_local_steps": 8,
    "squash_actions": False,
    "conv_filters": lambda config: TORSOS[config.torso].filters if config.torso in TORSOS else (),
    "learning_rate": 1e-3,
    "greedy": None,
}
_ATARI: Defaults = {
    "life_loss_ends_return": True,
    "clip_rewards": True,
    "normalize_rewards": False,
    # A greedy policy can stand still for good, as in Breakout when it never presses FIRE.
    "greedy": False,
}
_ATARI_SCREEN: Defaults = {"frame_size": 42, "frame_stack": 2}


class _LazySettings:
    """Computes each setting when it is read, so that one default may depend on any other."""

    def __init__(self, chosen: Mapping[str, Any], defaults: Defaults) -> None:
        vars(self).update(chosen, _defaults=defaults)

    def __getattr__(self, name: str) -> Any:
        default = self._defaults[name]
        return default(self) if callable(default) else default


def resolve(config: Config, kind: EnvKind, algorithm_defaults: Defaults) -> ResolvedConfig:
    """Gives every setting a value, and checks that they fit together.

    What `config` chose comes first, then `algorithm_defaults`, then the defaults for this kind of
    environment, and last the declared defaults.
    """
    own_options, known = algorithm_options(config.algorithm), run_options(config.algorithm)
    for name in algorithm_defaults.keys() - known.keys():
        raise ConfigError(
            f"--algorithm={config.algorithm} has a default for {name!r}, which is not a setting."
            f"{nearest(name, known)}"
        )
    envs = min(_TOTAL_ENVS, TOTAL_AGENTS / kind.agents)
    defaults = {
        **{name: option.default for name, option in (GENERAL_OPTIONS | own_options).items()},
        **_BASE,
        "envs_per_runner": lambda config: math.ceil(envs / config.num_runners),
        "images": kind.image_names,
        "max_set_size": kind.set_size,
        "join_entries": lambda config: kind.entries > _MANY_ENTRIES and config.torso in TORSOS,
        "scale_one_hots": lambda config: (
            kind.categories > MANY_CATEGORIES
            and config.normalize_observations
            and config.torso in TORSOS
        ),
        "opponent": RANDOM if kind.game else None,
        # An opponent could exploit a policy that never samples, unless the game hides nothing.
        "greedy": False if kind.game else None,
        "hidden_units": lambda config: _hidden_units(config, kind),
        **(_ATARI if kind.atari else {}),
        **(_ATARI_SCREEN if kind.atari_screen else {}),
        **algorithm_defaults,
        **({"envs_per_runner": kind.fixed_copies} if kind.fixed_copies else {}),
    }
    settings = _LazySettings(chosen_settings(config), defaults)
    algorithm_settings = {
        name: parsers.to_text(parsers.parse_flag(name, option.parse, getattr(settings, name)))
        for name, option in own_options.items()
    }
    general = {name: getattr(settings, name) for name in GENERAL_OPTIONS}
    resolved = ResolvedConfig(**general, algorithm_settings=algorithm_settings)
    _check(resolved, kind)
    return resolved


def plain_default(name: str, config: Any) -> Any:
    """Returns a general setting's default, before the algorithm or the environment changes it."""
    default = _BASE.get(name, GENERAL_OPTIONS[name].default)
    return default(config) if callable(default) else default


def _hidden_units(config: Any, kind: EnvKind) -> tuple[int, ...]:
    if config.torso not in TORSOS:
        return ()
    if kind.images and config.torso == "nature":
        return (512,)
    if kind.images and not kind.vectors:
        return () if config.lstm_units else (256,)
    return SMALL_TORSO


def _check(config: ResolvedConfig, kind: EnvKind) -> None:
    if kind.fixed_copies not in (None, config.envs_per_runner):
        raise ConfigError(
            f"--envs_per_runner is {config.envs_per_runner}, but the factory makes a VectorEnv of "
            f"{kind.fixed_copies}. Pass --envs_per_runner={kind.fixed_copies}, or give the factory "
            "a parameter num_envs and leave that out of --env_kwargs."
        )
    if config.squash_actions and not (kind.continuous and kind.bounded_actions):
        raise ConfigError("--squash_actions needs an action with a Box, and only finite bounds.")
    if config.stop_at_score is not None and not config.eval_episodes:
        raise ConfigError("--stop_at_score needs evaluations, but --eval_episodes is 0.")
    if config.frame_crop and config.frame_size is None:
        raise ConfigError("--frame_crop needs --frame_size.")
    if config.join_entries and config.torso not in TORSOS:
        raise ConfigError("--join_entries needs a built-in torso. Your own gets every entry apart.")
    if config.scale_one_hots and config.torso not in TORSOS:
        raise ConfigError("--scale_one_hots needs a built-in torso. Your own gets plain numbers.")
    if config.torso_kwargs and config.torso in TORSOS:
        raise ConfigError("--torso_kwargs needs --torso=module:function.")
    if kind.set_names:
        _check_sets(config, kind.set_names[0])
    _check_game(config, kind)


def _check_game(config: ResolvedConfig, kind: EnvKind) -> None:
    if config.opponent and kind.agents == 1:
        raise ConfigError(ONE_SEAT)
    for bound in limits_of(config).values():
        if config.opponent:
            raise ConfigError(
                f"{bound.flag} needs --opponent=none, because matches choose a game's best policy, "
                "and they know of no limits."
            )
    if config.imitate and kind.takes_turns:
        raise ConfigError(
            "--imitate does not work where agents take turns. To measure the policy against a "
            "rule, pass that as --opponent."
        )


def _check_sets(config: ResolvedConfig, name: str) -> None:
    if config.frame_stack > 1:
        raise ConfigError(
            f"--frame_stack cannot stack the set {name}, because its rows have no fixed places. "
            "Put each thing's earlier values into its row, or rely on the recurrent core."
        )
    if config.torso not in TORSOS:
        raise ConfigError(f"The set {name} needs a built-in torso, not --torso={config.torso}.")
    if config.pick_from and config.previous_action:
        raise ConfigError(
            "--pick_from needs --noprevious_action, because a row's number means nothing a step "
            "later. Mark the thing that was picked in its row instead."
        )
