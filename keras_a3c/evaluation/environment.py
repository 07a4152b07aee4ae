"""Opens the environment in which a stored policy is to play."""

import contextlib
import dataclasses
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from keras_a3c.console import warn
from keras_a3c.envs.batch import BatchSpec
from keras_a3c.envs.batch_kinds import open_first_batch
from keras_a3c.envs.factory import EnvFn, find_env, for_evaluation
from keras_a3c.envs.space_json import same_interface
from keras_a3c.envs.validation import InvalidValueError
from keras_a3c.errors import ConfigError
from keras_a3c.evaluation.episodes import copies_to_evaluate
from keras_a3c.evaluation.player import EpisodePlayer
from keras_a3c.redaction import PLACEHOLDER
from keras_a3c.seeds import seeded_globals
from keras_a3c.serving.loading import StoredPolicy
from keras_a3c.settings.parsers import json_object, parse_flag, to_text
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.storage.formats import PolicyInfo


def settings_for_play(
    stored: StoredPolicy, env_fn: EnvFn | None, **overrides: Any
) -> ResolvedConfig:
    """Returns a stored policy's settings for evaluation, but for `overrides` that are not None."""
    config = for_evaluation(stored.info.config)
    overrides = {name: value for name, value in overrides.items() if value is not None}
    if overrides.get("env_id", config.env_id) != config.env_id:
        overrides.setdefault("env_kwargs", {})
    elif "env_kwargs" in overrides:
        given = parse_flag("env_kwargs", json_object, overrides["env_kwargs"])
        left_out = {key for key, value in config.env_kwargs.items() if PLACEHOLDER in str(value)}
        if given and given.keys() <= left_out:  # these fill the gaps, and replace nothing else
            overrides["env_kwargs"] = config.env_kwargs | given
    config = dataclasses.replace(config, **overrides)
    if env_fn is None and "env_id" not in overrides:
        stored.check_code(config, "env_id")
    if missing := {key: v for key, v in config.env_kwargs.items() if PLACEHOLDER in str(v)}:
        raise ConfigError(
            f"The environment needs a secret, which an export leaves out. Put it in the place of "
            f"{PLACEHOLDER}, and pass --env_kwargs={shlex.quote(to_text(missing))}."
        )
    return config


@contextlib.contextmanager
def player_for(
    policy: PolicyInfo,
    config: ResolvedConfig,
    env_fn: EnvFn | None,
    seeds: Sequence[int],
    *,
    render: bool = False,
) -> Iterator[EpisodePlayer]:
    """Yields a player of the environment that `config` names, if the policy fits it."""
    if config.env_id is None and env_fn is None:
        raise ConfigError(
            "This policy was trained on an env_fn that cannot be imported, so it was not "
            "recorded. Pass env_fn= again, or --env_id=module:function."
        )
    factory = find_env(config, env_fn)
    size = 1 if render else copies_to_evaluate(config.envs_per_runner, len(seeds))
    spec = BatchSpec(factory, size, render=render)
    with (
        seeded_globals(seeds[0]),
        contextlib.closing(EpisodePlayer(open_first_batch(spec), seeds[0])) as player,
    ):
        found, trained = player.envs.description.spaces, policy.spaces
        if not same_interface(found, trained):
            raise ConfigError(f"{factory.name} has {found}, but the policy needs {trained}.")
        try:
            yield player
        except InvalidValueError as error:
            raise ConfigError(f"{error}.") from None
        for sentence in player.envs.warnings.values():
            warn(sentence)
