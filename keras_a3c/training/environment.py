"""Meets a run's environment: what kind it is, whether it works, and how it will be read."""

import contextlib
import dataclasses
from collections.abc import Iterator

from gymnasium import spaces

from keras_a3c.envs.batch import BatchSpec, Description, EnvBatch
from keras_a3c.envs.batch_kinds import open_first_batch
from keras_a3c.envs.check import Effort, Findings, play_at_random
from keras_a3c.envs.factory import EnvFactory
from keras_a3c.envs.space_json import same_interface
from keras_a3c.envs.spaces import EnvSpaces
from keras_a3c.envs.video import Window
from keras_a3c.errors import ConfigError
from keras_a3c.seeds import Stream, derive_seeds, seeded_globals
from keras_a3c.settings.config import AUTO, Config
from keras_a3c.settings.defaults import EnvKind


@contextlib.contextmanager
def one_copy(factory: EnvFactory, config: Config) -> Iterator[EnvBatch]:
    """Yields the environment as the first runner will make it."""
    if config.display:
        if config.runtime == "ray":
            raise ConfigError("--display needs --runtime=local. On a cluster, use --monitor.")
        Window(factory.name).close()
    spec = BatchSpec(factory, render=config.display or config.monitor)
    with _opened(spec, config) as envs:
        yield envs


def kind_of(description: Description, config: Config) -> EnvKind:
    env_spaces = description.spaces
    if config.images is not AUTO:
        images = env_spaces.image_names(config.images)
    elif config.frame_size not in (AUTO, None):
        images = (env_spaces.inputs[0].name,)
    else:
        images = tuple(leaf.name for leaf in env_spaces.inputs if leaf.looks_like_picture)
    categorical = [leaf for leaf in env_spaces.inputs if leaf.is_categorical]
    return EnvKind(
        atari=description.atari,
        atari_screen=description.atari_screen,
        images=bool(images),
        vectors=len(images) < len(env_spaces.inputs),
        continuous=any(isinstance(leaf.space, spaces.Box) for leaf in env_spaces.actions),
        bounded_actions=all(leaf.is_bounded_box for leaf in env_spaces.actions),
        agents=description.agents,
        fixed_copies=description.fixed_copies,
        image_names=images,
        episode_limit=description.episode_limit,
        observation_bytes=max(1, env_spaces.observation_bytes),
        entries=len(env_spaces.inputs),
        categories=max((int(leaf.choices()[0].max()) for leaf in categorical), default=0),
        own_mask=bool(env_spaces.masks) and not env_spaces.given_mask,
    )


def try_out(envs: EnvBatch, config: Config, effort: Effort) -> Findings:
    return play_at_random(envs, _seed(config), effort, config.runner_timeout)


def try_out_for_evaluation(
    factory: EnvFactory, trained_on: EnvSpaces, config: Config, effort: Effort
) -> Findings:
    """The same for the environment that `eval_env_kwargs` makes."""
    factory = dataclasses.replace(factory, name=f"{factory.name} with --eval_env_kwargs")
    with _opened(BatchSpec(factory), config) as envs:
        if not same_interface(found := envs.description.spaces, trained_on):
            raise ConfigError(f"{factory.name} has {found}, but training has {trained_on}.")
        return try_out(envs, config, effort)


@contextlib.contextmanager
def _opened(spec: BatchSpec, config: Config) -> Iterator[EnvBatch]:
    """Puts back the caller's generators and working directory, which a simulator may change."""
    with contextlib.chdir("."), seeded_globals(_seed(config)), open_first_batch(spec) as envs:
        yield envs


def _seed(config: Config) -> int:
    return derive_seeds(config.seed, Stream.CHECK, 1)[0]
