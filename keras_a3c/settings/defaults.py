"""Resolves a run's settings in one pass. A default is a literal, looked up by `EnvKind`.

No default depends on another setting, but for the two classes below and `_follow_the_torso`.
"""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from keras_a3c.errors import ConfigError, nearest
from keras_a3c.machine import available_cores
from keras_a3c.settings import parsers
from keras_a3c.settings.algorithm_settings import algorithm_options, run_options
from keras_a3c.settings.config import Config, chosen_settings
from keras_a3c.settings.policy_names import RANDOM
from keras_a3c.settings.resolved import GENERAL_OPTIONS, ResolvedConfig
from keras_a3c.settings.variants import TORSOS

Defaults = Mapping[str, Any]  # by setting


class ByOptimizer(NamedTuple):
    """A default for `learning_rate` where Muon needs another than Adam and RMSprop do."""

    muon: float
    other: float = 1e-3


class InAll(NamedTuple):
    """A default for `envs_per_runner`, which shares out this many copies among the runners."""

    copies: float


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
    roles: str = "one"  # the value of that flag which the agents' names and spaces call for
    game: bool = False  # they compete, so the policy is scored against an opponent
    fixed_copies: int | None = None  # the size of the factory's VectorEnv, if it cannot be chosen
    image_names: tuple[str, ...] = ()  # the observation's entries that are read as images
    grid_names: tuple[str, ...] = ()  # those that are read as grids of codes
    set_names: tuple[str, ...] = ()  # those that are read as sets
    set_size: int | None = None  # the default `max_set_size`. None if there is no Sequence
    entries: int = 1  # how many entries the observation has
    categories: int = 0  # the most values that one discrete number of the observation can take
    observation_bytes: int = 4  # as runners store it, after any resizing
    episode_limit: int | None = None  # the environment's own time limit, in steps
    greedy_game: bool = False  # if it is a game, its policy is greedy
    observes_mask: bool = False  # the observation has an action mask in it
    goals: bool = False  # it has achieved and desired goals, and `compute_reward`

    def trajectory_steps(self, config: ResolvedConfig) -> int:
        """Returns how many steps one runner's trajectory holds, over all its copies and agents."""
        return config.envs_per_runner * self.agents * config.num_local_steps


_TOTAL_ENVS, TOTAL_AGENTS = 16, 64  # over all runners. Whichever is reached first sets the default
# By the least number of cores. These divide the copies evenly, so the batch is the same on every
# machine. A large machine keeps half of its cores for the trainer's threads and for evaluation.
_RUNNERS = {1: 1, 2: 2, 4: 4, 16: 8, 32: 16}
SMALL_TORSO = (64, 64)  # the default `hidden_units` for vectors
_MANY_ENTRIES, MANY_CATEGORIES = 8, 16  # above these, `join_entries` and `scale_one_hots` are on
ONE_SEAT = "--opponent needs a PettingZoo game with two seats or more."
_BASE: Defaults = {
    "num_timesteps": None,
    "frame_size": None,
    "frame_stack": 1,
    "life_loss_ends_return": False,
    "clip_rewards": False,
    "normalize_observations": True,
    "normalize_rewards": True,
    "num_local_steps": 8,
    "squash_actions": False,
    "learning_rate": 1e-3,
    "greedy": None,
    "opponent": None,
}
# An opponent could exploit a policy that never samples, unless the game hides nothing.
_GAME: Defaults = {"opponent": RANDOM, "greedy": False}
_ATARI: Defaults = {
    "life_loss_ends_return": True,
    "clip_rewards": True,
    "normalize_rewards": False,
    # A greedy policy can stand still for good, as in Breakout when it never presses FIRE.
    "greedy": False,
}
ATARI_FRAME_SIZE = 42
_ATARI_SCREEN: Defaults = {"frame_size": ATARI_FRAME_SIZE, "frame_stack": 2}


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
    chosen = chosen_settings(config)
    settings = {
        **{name: option.default for name, option in (GENERAL_OPTIONS | own_options).items()},
        **_BASE,
        **_defaults_for(kind),
        **algorithm_defaults,
    }
    settings |= _follow_the_torso(chosen.get("torso", settings["torso"]), kind) | chosen
    if isinstance(rate := settings["learning_rate"], ByOptimizer):
        settings["learning_rate"] = rate.muon if settings["optimizer"] == "muon" else rate.other
    if kind.fixed_copies and "envs_per_runner" not in chosen:
        settings["envs_per_runner"] = kind.fixed_copies
    if isinstance(total := settings["envs_per_runner"], InAll):
        settings["envs_per_runner"] = math.ceil(total.copies / settings["num_runners"])
    algorithm_settings = {
        name: parsers.to_text(parsers.parse_flag(name, option.parse, settings[name]))
        for name, option in own_options.items()
    }
    general = {name: settings[name] for name in GENERAL_OPTIONS}
    resolved = ResolvedConfig(**general, algorithm_settings=algorithm_settings)
    _check(resolved, kind)
    return resolved


def plain_default(name: str, torso: str) -> Any:
    """Returns a general setting's default, before the algorithm or the environment changes it."""
    return {**_BASE, **_follow_the_torso(torso, EnvKind())}.get(name, GENERAL_OPTIONS[name].default)


def _defaults_for(kind: EnvKind) -> Defaults:
    return {
        "num_runners": _RUNNERS[max(cores for cores in _RUNNERS if cores <= available_cores())],
        "envs_per_runner": InAll(min(_TOTAL_ENVS, TOTAL_AGENTS / kind.agents)),
        "roles": kind.roles,
        "images": kind.image_names,
        "grids": kind.grid_names,
        "max_set_size": kind.set_size,
        "join_entries": kind.entries > _MANY_ENTRIES,
        "scale_one_hots": kind.categories > MANY_CATEGORIES,
        "hidden_units": SMALL_TORSO if kind.vectors else (),
        **(_GAME if kind.game else {}),
        **(_ATARI if kind.atari else {}),
        **(_ATARI_SCREEN if kind.atari_screen else {}),
    }


def _follow_the_torso(torso: str, kind: EnvKind) -> dict[str, Any]:
    """A torso brings its own layers. One of the user's also does its own scaling."""
    if torso not in TORSOS:
        unused = dict.fromkeys(("normalize_observations", "join_entries", "scale_one_hots"), False)
        return {"conv_filters": (), "hidden_units": (), "grids": (), **unused}
    dense = {"hidden_units": (512,)} if torso == "nature" and kind.images else {}
    return {"conv_filters": TORSOS[torso].filters, **dense}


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
