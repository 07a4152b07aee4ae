"""Finds the policies that a run's settings name, and refuses one that cannot play."""

import contextlib
import functools
from collections.abc import Iterator

import numpy as np

from keras_a3c.alarm import Overdue, time_limit
from keras_a3c.envs.batches.interface import BatchSpec
from keras_a3c.envs.batches.kinds import open_first_batch
from keras_a3c.envs.factory import EnvFactory
from keras_a3c.envs.policies import BatchActor
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.errors import ConfigError, UserCodeError
from keras_a3c.isolation import Conversation, Crashed, isolated
from keras_a3c.policies.source import PolicySource, find_policy
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.storage.checkpoint import Checkpoint
from keras_a3c.training.facts import RunFacts

_TRIAL_STEPS = 5  # that a rule plays before the run starts


def checked_policy(setting: str, facts: RunFacts) -> PolicySource | None:
    """Returns the policy that a setting names for evaluation, if it names one."""
    if refusal := facts.unsigned_paths.get(setting):
        raise ConfigError(refusal)
    if not (name := getattr(facts.config, setting)):
        return None
    source = find_policy(setting, name, trust=facts.trust)
    if facts.probed.steps and facts.config.eval_episodes:
        check_policy(source, facts.eval_env_factory, facts.env_spaces, facts.config)
    return source


def check_policy(
    source: PolicySource, factory: EnvFactory, env_spaces: EnvSpaces, config: ResolvedConfig
) -> None:
    """Refuses a policy that cannot play the environment, before the run has cost anything."""
    source.check_fits(factory.name, env_spaces)
    if source.needs_mask and not env_spaces.masks:
        raise ConfigError(f"{source.name} takes an action mask, so the run needs --action_mask.")
    if source.stored and isinstance(source.stored.origin, Checkpoint):
        source.stored.check_code(source.stored.info.config, "torso", "core")
    if source.rule:
        try:
            list(
                isolated(
                    functools.partial(_try_rule, source, factory, config), config.runner_timeout
                )
            )
        except Crashed as crash:
            raise ConfigError(f"The process that tried {source.name} {crash}.") from None


def _try_rule(source: PolicySource, factory: EnvFactory, config: ResolvedConfig) -> Conversation:
    with open_first_batch(BatchSpec(factory)) as envs:
        envs.start([0], endless=True)
        act = BatchActor(source.load(envs.description.spaces), envs, int)
        rewards = np.zeros(len(envs.first), np.float32)
        for _ in range(_TRIAL_STEPS):
            with _blaming(f"The rule {source.name}", config.runner_timeout):
                actions = act(rewards)
            with _blaming(factory.name, config.runner_timeout):
                rewards = envs.step(actions).rewards
    yield None


@contextlib.contextmanager
def _blaming(name: str, timeout: float | None) -> Iterator[None]:
    try:
        with time_limit(timeout):
            yield
    except Overdue as error:
        raise UserCodeError(f"{name} gave {error}, which is --runner_timeout.") from error
