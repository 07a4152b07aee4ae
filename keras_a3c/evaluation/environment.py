"""Finds the environment in which a policy is to play on request, and opens it."""

import contextlib
import dataclasses
import itertools
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from keras_a3c.console import warn
from keras_a3c.envs.batches.interface import BatchSpec, Description
from keras_a3c.envs.batches.kinds import open_first_batch
from keras_a3c.envs.factory import EnvFactory, EnvFn, find_env, for_evaluation
from keras_a3c.envs.policies import Opposition
from keras_a3c.envs.spaces.validation import InvalidValueError
from keras_a3c.errors import ConfigError
from keras_a3c.evaluation.episodes import copies_to_evaluate
from keras_a3c.evaluation.player import EpisodePlayer
from keras_a3c.evaluation.step_recorder import Wanted
from keras_a3c.policies.source import PolicySource, find_policy
from keras_a3c.redaction import PLACEHOLDER
from keras_a3c.seeds import Stream, derive_seeds, seeded_globals
from keras_a3c.serving.loading import StoredPolicy
from keras_a3c.settings.config import Config
from keras_a3c.settings.defaults import ONE_SEAT
from keras_a3c.settings.limits import Limits, limits_of
from keras_a3c.settings.option import AUTO
from keras_a3c.settings.parsers import integer, json_object, parse_flag, to_text
from keras_a3c.settings.policy_names import RANDOM, names_path
from keras_a3c.settings.resolved import GENERAL_OPTIONS, ResolvedConfig
from keras_a3c.settings.variants import FROM_A_LOG


class Match(NamedTuple):
    """A policy, and the episodes that it is to play."""

    source: PolicySource
    factory: EnvFactory
    seeds: list[int]
    copies: int
    limits: Limits
    opponent: PolicySource | None = None
    has_default_opponent: bool = False  # then `opponent` plays only if the seats take turns
    gamma: float = 1.0  # that a stored policy was trained with
    most_steps: int | None = None  # see `Wanted`

    def opposition(self, description: Description) -> Opposition | None:
        """Loads the opponent, if the environment is to have one."""
        if not self.opponent or (
            self.has_default_opponent and not (description.takes_turns and description.agents > 1)
        ):
            return None
        if description.agents == 1:
            raise ConfigError(ONE_SEAT)
        self.opponent.check_fits(self.factory.name, description.spaces)
        policy = self.opponent.load(description.spaces)
        return Opposition(policy, range(len(self.seeds)))


def find_match(
    policy: Any,
    *,
    episodes: int,
    seed: int,
    checkpoint: str,
    trust: bool,
    env_fn: EnvFn | None = None,
    **overrides: Any,
) -> Match:
    """Takes arguments of `evaluate`. It neither makes the environment nor imports TensorFlow."""
    seeds = episode_seeds(episodes, seed)
    source = find_policy("policy", policy, checkpoint, trust=trust)
    overrides = {name: value for name, value in overrides.items() if value is not None}
    config: Config | ResolvedConfig
    if source.stored:
        config = _settings_for_play(source.stored, env_fn, overrides)
        source = dataclasses.replace(source, greedy=config.greedy is not False)
        copies = copies_to_evaluate(config.envs_per_runner, len(seeds))
        remedy = (
            "This policy was trained on an env_fn that cannot be imported, so it was not "
            "recorded. Pass env_fn= again, or --env_id=module:function."
        )
        if config.algorithm == FROM_A_LOG:
            remedy = "This policy learned from a log alone. Name a simulator with --env_id."
    else:
        config, copies = Config(**overrides), 1  # a rule is no quicker on many copies
        remedy = f"{source.name} has no environment of its own. Name one with --env_id."
        if "greedy" in overrides:
            warn("--greedy has no effect without a stored policy.")
    if config.env_id is None and env_fn is None:
        raise ConfigError(remedy)
    name = RANDOM if (is_default := config.opponent is AUTO) else config.opponent
    opponent = find_policy("opponent", name, trust=trust) if name else None
    factory = find_env(config, env_fn)
    gamma = config.gamma if source.stored else 1.0
    return Match(source, factory, seeds, copies, limits_of(config), opponent, is_default, gamma)


@contextlib.contextmanager
def opened(match: Match, *, render: bool = False, record: bool = False) -> Iterator[EpisodePlayer]:
    """Makes the environment, and checks that the policy fits it.

    With `render`, there is one copy, which renders images.
    """
    factory, seed = match.factory, match.seeds[0]
    if match.source.needs_mask or (match.opponent and match.opponent.needs_mask):
        factory = dataclasses.replace(factory, action_mask=True)
    spec = BatchSpec(factory, 1 if render else match.copies, render=render)
    wanted = Wanted(tuple(match.limits), record or bool(match.most_steps), match.most_steps)
    with (
        seeded_globals(seed),
        contextlib.closing(EpisodePlayer(open_first_batch(spec), seed, wanted)) as player,
    ):
        match.source.check_fits(factory.name, player.envs.description.spaces)
        try:
            yield player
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
    """Returns a stored policy's evaluation settings, with `overrides` on top."""
    config = for_evaluation(stored.info.config)
    if overrides.get("env_id", config.env_id) != config.env_id:
        overrides.setdefault("env_kwargs", {})
    elif "env_kwargs" in overrides:
        given = parse_flag("env_kwargs", json_object, overrides["env_kwargs"])
        overrides["env_kwargs"] = config.env_kwargs | given
    # A limit that is given in one form replaces a stored limit on that name in the other.
    for flag, other in itertools.permutations(("constraints", "episode_constraints")):
        given = parse_flag(flag, json_object, overrides.get(flag))
        kept = {name: x for name, x in getattr(config, other).items() if name not in given}
        config = dataclasses.replace(config, **{other: kept})  # type: ignore[arg-type]
    config = dataclasses.replace(config, **overrides)
    if env_fn is None and "env_id" not in overrides:
        stored.check_code(config, "env_id")
    if "opponent" not in overrides:
        name = config.opponent or RANDOM
        if name != PLACEHOLDER:
            stored.check_code(config, "opponent")
        if names_path("opponent", name) and not Path(name).exists():
            known = "another policy" if name == PLACEHOLDER else name
            raise ConfigError(
                f"This policy was scored against {known}, which is not here. Pass "
                "--opponent=random, or another policy."
            )
    if missing := {key: v for key, v in config.env_kwargs.items() if PLACEHOLDER in str(v)}:
        raise ConfigError(
            "The environment needs a secret, or an argument that could be one, which an export "
            f"leaves out. Put it in the place of {PLACEHOLDER}, and pass "
            f"--env_kwargs={shlex.quote(to_text(missing))}."
        )
    return config
