"""Opens a stored policy together with the environment in which it is to play."""

import contextlib
import dataclasses
import shlex
from collections.abc import Callable, Iterator
from typing import Any

from keras_a3c.console import warn
from keras_a3c.envs.batch import BatchSpec
from keras_a3c.envs.batch_kinds import open_first_batch
from keras_a3c.envs.factory import EnvFn, find_env, for_evaluation
from keras_a3c.envs.policies import BatchPolicy
from keras_a3c.envs.space_json import same_interface
from keras_a3c.envs.validation import InvalidValueError
from keras_a3c.errors import ConfigError
from keras_a3c.evaluation.episodes import copies_to_evaluate
from keras_a3c.evaluation.network_policy import network_policy
from keras_a3c.evaluation.player import EpisodePlayer
from keras_a3c.redaction import PLACEHOLDER
from keras_a3c.seeds import Stream, derive_seeds, seeded_globals
from keras_a3c.serving.loading import PathLike, StoredPolicy, open_policy
from keras_a3c.serving.policy import Stepper
from keras_a3c.settings.parsers import integer, json_object, parse_flag, to_text
from keras_a3c.settings.resolved import GENERAL_OPTIONS, ResolvedConfig


@contextlib.contextmanager
def open_for_play(
    path: PathLike,
    *,
    episodes: int,
    seed: int,
    checkpoint: str,
    trust: bool,
    env_fn: EnvFn | None = None,
    render: bool = False,
    **overrides: Any,
) -> Iterator[tuple[EpisodePlayer, list[int], Callable[[], BatchPolicy]]]:
    """Opens the policy at `path` and its environment, and checks that their spaces match.

    The arguments are those of `evaluate`. With `render`, there is one copy, which renders images.

    Yields:
        The environment's player, a seed for each episode, and a function that loads the policy.
        Loading imports TensorFlow, so a caller first refuses whatever it can without it.
    """
    seeds, stored = episode_seeds(episodes, seed), open_policy(path, checkpoint, trust=trust)
    config = _settings_for_play(stored, env_fn, overrides)
    if config.env_id is None and env_fn is None:
        raise ConfigError(
            "This policy was trained on an env_fn that cannot be imported, so it was not "
            "recorded. Pass env_fn= again, or --env_id=module:function."
        )

    def load_policy() -> BatchPolicy:
        return network_policy(Stepper(stored.load_step(), stored.info.spaces), greedy=config.greedy)

    factory = find_env(config, env_fn)
    size = 1 if render else copies_to_evaluate(config.envs_per_runner, len(seeds))
    spec = BatchSpec(factory, size, render=render)
    with (
        seeded_globals(seeds[0]),
        contextlib.closing(EpisodePlayer(open_first_batch(spec), seeds[0])) as player,
    ):
        found, trained = player.envs.description.spaces, stored.info.spaces
        if not same_interface(found, trained):
            raise ConfigError(f"{factory.name} has {found}, but the policy needs {trained}.")
        try:
            yield player, seeds, load_policy
        except InvalidValueError as error:
            raise ConfigError(f"{error}.") from None
        for warning in player.envs.warnings.values():
            warn(warning)


def episode_seeds(episodes: int, seed: int) -> list[int]:
    """Checks `--episodes` and `--seed`, and returns a seed for each episode."""
    count = parse_flag("episodes", integer(1, 1_000_000), episodes)
    seed = parse_flag("seed", GENERAL_OPTIONS["seed"].parse, seed)
    return derive_seeds(seed, Stream.ON_REQUEST, count)


def _settings_for_play(
    stored: StoredPolicy, env_fn: EnvFn | None, overrides: dict[str, Any]
) -> ResolvedConfig:
    """Returns a stored policy's evaluation settings, with the overrides that are not None."""
    config = for_evaluation(stored.info.config)
    overrides = {name: value for name, value in overrides.items() if value is not None}
    if overrides.get("env_id", config.env_id) != config.env_id:
        overrides.setdefault("env_kwargs", {})
    elif "env_kwargs" in overrides:
        given = parse_flag("env_kwargs", json_object, overrides["env_kwargs"])
        secrets = {key for key, value in config.env_kwargs.items() if PLACEHOLDER in str(value)}
        # If only the missing secrets are given, the other stored arguments are kept.
        if given and given.keys() <= secrets:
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
