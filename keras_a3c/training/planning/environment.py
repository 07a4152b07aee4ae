"""Classifies a run's environment, refuses an untrainable one, and warns of lost precision."""

from collections.abc import Iterator, Mapping

import numpy as np
from gymnasium import spaces

from keras_a3c.envs.batches.interface import Description
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.grids import grid_names, looks_like_grid
from keras_a3c.envs.spaces.leaves import Leaf
from keras_a3c.envs.spaces.sets.rows import DEFAULT_SET_SIZE, SetOptions
from keras_a3c.envs.spaces.typical_values import Typical
from keras_a3c.envs.spaces.validation import Warnings
from keras_a3c.errors import ConfigError
from keras_a3c.settings.config import Config
from keras_a3c.settings.defaults import ATARI_FRAME_SIZE, EnvKind
from keras_a3c.settings.option import AUTO
from keras_a3c.settings.resolved import ResolvedConfig

# A dtype is too coarse for a number if the spacing of its values exceeds this share of the number's
# standard deviation.
_MAX_SPACING = 0.25


def kind_of(description: Description, config: Config) -> EnvKind:
    """Returns the facts about an environment that the default settings are looked up by."""
    env_spaces = description.spaces
    given_grids = [] if config.grids is AUTO else grid_names(config.grids, env_spaces.inputs)
    if config.images is not AUTO:
        images = env_spaces.image_names(config.images)
    elif config.frame_size not in (AUTO, None):
        images = tuple(leaf.name for leaf in env_spaces.inputs[:1])
    else:
        pictures = (x.name for x in env_spaces.inputs if x.looks_like_picture)
        images = tuple(name for name in pictures if name not in given_grids)
    likely_grids = [leaf.name for leaf in env_spaces.inputs if looks_like_grid(leaf)]
    grids = likely_grids if config.grids is AUTO else given_grids
    set_size = max((x.capacity or DEFAULT_SET_SIZE for x in env_spaces.sequences), default=None)
    categorical = [leaf for leaf in env_spaces.read_leaves if leaf.is_categorical]
    boxes = [leaf for leaf in env_spaces.actions if isinstance(leaf.space, spaces.Box)]
    sized = env_spaces.with_capacity(SetOptions.of(config).max_set_size or set_size)
    side = config.frame_size
    if side is AUTO:
        side = ATARI_FRAME_SIZE if description.atari_screen else None
    return EnvKind(
        atari=description.atari,
        atari_screen=description.atari_screen,
        images=bool(images),
        vectors=len(images) < len(env_spaces.inputs) + len(env_spaces.sequences),
        continuous=bool(boxes),
        bounded_actions=all(leaf.is_bounded_box for leaf in boxes),
        agents=description.agents,
        takes_turns=description.takes_turns,
        roles=env_spaces.team.default_roles if env_spaces.team else "one",
        game=description.agents > 1
        and (description.takes_turns if config.opponent is AUTO else bool(config.opponent)),
        fixed_copies=description.fixed_copies,
        image_names=images,
        grid_names=tuple(name for name in grids if name not in images),
        set_names=tuple(each.name for each in env_spaces.sets),
        set_size=set_size,
        episode_limit=description.episode_limit,
        observation_bytes=side**2 if side else max(1, sized.observation_bytes),
        entries=len(env_spaces.inputs),
        categories=max((int(leaf.choices()[0].max()) for leaf in categorical), default=0),
        greedy_game=config.greedy is True,
        observes_mask=bool(env_spaces.masks) and not env_spaces.given_mask,
        goals=description.goals,
    )


def check_trainable(name: str, description: Description) -> None:
    """Refuses a new run that could only end in a useless or a broken policy."""
    if wrapper := description.running_normalizer:
        raise ConfigError(
            f"{name} has the wrapper {wrapper}, whose statistics would differ in each copy and "
            "reach no export. Leave it out: keras-a3c already normalises observations and rewards, "
            "inside the model. Or freeze it, by setting its update_running_mean to False."
        )
    actions = [leaf.space for leaf in description.spaces.actions]
    if all(isinstance(each, spaces.Box) and np.all(each.low == each.high) for each in actions):
        raise ConfigError(
            f"Every number of the action of {name} has low == high, which leaves nothing to choose."
        )


def rounding_warnings(
    env_spaces: EnvSpaces, readings: Mapping[str, Typical], config: ResolvedConfig
) -> Warnings:
    """Warns of the first number in each observation entry that float32 or float16 rounds away."""
    centres_first = config.normalize_observations and config.robust_scaling
    warnings = {}
    for leaf in (leaf for leaf in env_spaces.read_leaves if leaf.name in readings):
        if leaf.exceeds_float32 and not centres_first:
            dtype = np.dtype(np.float32)
            remedy = "Pass --normalize_observations and --robust_scaling, which centre it first"
        elif leaf.dtype.kind == "f" and not leaf.exceeds_float32:
            dtype, remedy = leaf.dtype, "Declare a float64 Box, or subtract an offset"
        else:
            continue
        centre, scale, low, high, _ = readings[leaf.name]
        spacing = np.spacing(np.abs(centre).astype(dtype))
        # A number that never varied may have had all of its variation rounded away.
        is_coarse = np.where(high > low, spacing > _MAX_SPACING * scale, spacing > 1)
        for index in np.flatnonzero(is_coarse)[:1]:
            warnings[f"rounding of {leaf.name}"] = (
                f"{list(number_names(leaf))[index]} is about {centre[index]:.4g}, where {dtype} "
                f"cannot show a change of less than {spacing[index]:g}. {remedy}."
            )
    return warnings


def number_names(leaf: Leaf) -> Iterator[str]:
    """Yields a name for each number of an entry, such as `observation[2]`."""
    return (f"{leaf.name}{list(index) or ''}" for index in np.ndindex(leaf.shape))
