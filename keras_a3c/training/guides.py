"""Finds and checks what a run is to imitate, and what it is to be compared with."""

import dataclasses
import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from keras_a3c.alarm import time_limit
from keras_a3c.algorithms.steps import Steps
from keras_a3c.console import warn
from keras_a3c.envs.batch import BatchSpec
from keras_a3c.envs.batch_kinds import open_first_batch
from keras_a3c.envs.factory import EnvFactory
from keras_a3c.envs.policies import BatchActor
from keras_a3c.envs.preprocessing import Preprocessor
from keras_a3c.envs.spaces import EnvSpaces
from keras_a3c.errors import ConfigError
from keras_a3c.evaluation.policy_source import PolicySource, find_policy
from keras_a3c.isolation import Conversation, Crashed, isolated
from keras_a3c.logs.log import is_log, read_log
from keras_a3c.serving.loading import StoredPolicy
from keras_a3c.settings.policy_names import RANDOM, is_rule
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.storage.checkpoint import Checkpoint
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.phases import Phase, Phases

_TRIAL_STEPS = 5  # that a rule plays before the run starts


class Guides(NamedTuple):
    """The policies and the log that a run's settings name.

    Attributes:
        teacher: the policy that runners ask. None also once a resumed run has outgrown it.
        log: as `logs.log.read_log` returns it.
    """

    teacher: PolicySource | None = None
    log: Steps | None = None
    baseline: PolicySource | None = None


def find_guides(
    config: ResolvedConfig,
    phases: Phases,
    preprocessor: Preprocessor,
    info_names: tuple[str, ...],
    episode_limit: int | None,
    *,
    trust: bool,
) -> Guides:
    teacher = log = None
    if (source := config.imitate) and _names_log(source):
        log = read_log(config, preprocessor, info_names, episode_limit)
    elif source:
        teacher = find_policy("imitate", source, trust=trust)
        if config.imitate_columns:
            warn("--imitate_columns has no effect unless --imitate names a CSV log.")
    baseline = find_policy("baseline", config.baseline, trust=trust) if config.baseline else teacher
    if phases.phase == Phase.FREE:
        teacher = None
    elif not source:
        teacher = _loaded_policy(config)
    return Guides(teacher, log, baseline if config.eval_episodes else None)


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
            list(isolated(functools.partial(_try_rule, source, factory, config)))
        except Crashed as crash:
            raise ConfigError(f"The process that tried {source.name} {crash}.") from None


def _names_log(source: str) -> bool:
    return source != RANDOM and not is_rule(source) and is_log(Path(source))


def _loaded_policy(config: ResolvedConfig) -> PolicySource | None:
    """A loaded policy is its own teacher. It samples, so that the pull keeps it as it is."""
    if not (folder := RunFolder(str(config.load))).holds_run():
        return None  # a resumed run has its weights, and can do without the pull
    policy = folder.policy("best", warn)
    # It has the run's own architecture, which has passed the check of trust.
    stored = StoredPolicy(policy.info, dataclasses.replace(policy, optimizer={}), folder.path, True)
    return PolicySource(str(config.load), stored=stored, greedy=False)


def _try_rule(source: PolicySource, factory: EnvFactory, config: ResolvedConfig) -> Conversation:
    with open_first_batch(BatchSpec(factory)) as envs:
        envs.start([0], endless=True)
        act = BatchActor(source.load(envs.description.spaces), envs, int)
        for _ in range(_TRIAL_STEPS):
            with time_limit(config.runner_timeout):
                envs.step(act(np.zeros(len(envs.first), np.float32)))
    yield None
