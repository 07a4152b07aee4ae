"""Finds and checks what a run is to imitate, and what it is to be compared with."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from keras_a3c.alarm import Overdue, time_limit
from keras_a3c.algorithms.steps import Steps
from keras_a3c.console import warn
from keras_a3c.datasets.log import digest_of, is_log
from keras_a3c.datasets.minari_log import local_data_set
from keras_a3c.envs.batches.interface import BatchSpec
from keras_a3c.envs.batches.kinds import open_first_batch
from keras_a3c.envs.factory import EnvFactory
from keras_a3c.envs.policies import BatchActor
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.errors import ConfigError, UserCodeError
from keras_a3c.isolation import Conversation, Crashed, isolated
from keras_a3c.model.architecture import Architecture
from keras_a3c.policies.source import PolicySource, find_policy
from keras_a3c.serving.loading import StoredPolicy
from keras_a3c.settings.policy_names import names_path
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.storage.checkpoint import Checkpoint
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.phases import Phase, Phases

_TRIAL_STEPS = 5  # that a rule plays before the run starts


class Guides(NamedTuple):
    """The policies and the log that a run's settings name.

    Attributes:
        teacher: the policy that runners ask. None also once a resumed run has outgrown it.
        log: as `datasets.log.read_log` returns it.
        log_digest: a hash of the log's content, also once the run no longer needs the log.
    """

    teacher: PolicySource | None = None
    log: Steps | None = None
    baseline: PolicySource | None = None
    opponent: PolicySource | None = None
    log_digest: str | None = None


def with_data_set_found(given: Mapping[str, Any]) -> dict[str, Any]:
    """Replaces the id of a Minari data set by its folder, if `imitate` is one and no path."""
    if names_path("imitate", source := given.get("imitate")) and not os.path.exists(str(source)):
        return {**given, "imitate": str(local_data_set(str(source)) or source)}
    return dict(given)


def find_guides(
    config: ResolvedConfig,
    phases: Phases,
    env_spaces: EnvSpaces,
    read_log: Callable[[], Steps],
    *,
    keeps_log: bool,
    takes_turns: bool,
    trust: bool,
    unsigned: Mapping[str, str],
) -> Guides:
    """Finds what the run still needs in its `phases`.

    Args:
        keeps_log: whether the algorithm goes on using a log after the last phase.
        takes_turns: whether the agents do. Runners then cannot ask a teacher.
        unsigned: the refusal for each setting whose path may not be used.
    """
    teacher, log, digest, is_free = None, None, None, phases.phase == Phase.FREE
    needed = {
        "imitate": keeps_log or not is_free,
        "load": not (is_free or config.imitate),
        "baseline": True,
        "opponent": True,
    }
    for name in filter(needed.__getitem__, unsigned):
        raise ConfigError(unsigned[name])
    source = None if "imitate" in unsigned else config.imitate
    path = Path(source) if source and names_path("imitate", source) else None
    if path and not path.exists():
        if needed["imitate"]:
            raise ConfigError(f"--imitate={source} does not exist. Give its path, or `none`.")
    elif path and is_log(path):
        log, digest = read_log() if needed["imitate"] else None, digest_of(path)
    elif source:
        teacher = find_policy("imitate", source, trust=trust)
        if flag := _missing_restriction(teacher, env_spaces):
            raise ConfigError(
                f"--imitate={source} was trained without --{flag}, so it would teach "
                "forbidden actions."
            )
        if config.imitate_columns:
            warn("--imitate_columns has no effect unless --imitate names a CSV log.")
    baseline = find_policy("baseline", config.baseline, trust=trust) if config.baseline else teacher
    if is_free or takes_turns:
        teacher = None
    elif not source:
        teacher = _loaded_policy(config, env_spaces, trust)
    if not config.eval_episodes:
        return Guides(teacher, log, log_digest=digest)
    opponent = find_policy("opponent", config.opponent, trust=trust) if config.opponent else None
    return Guides(teacher, log, baseline, opponent, digest)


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


def _missing_restriction(source: PolicySource, env_spaces: EnvSpaces) -> str | None:
    """Returns a flag that forbids some of the run's choices, and that a stored policy lacks."""
    if source.stored is None:
        return None
    if env_spaces.picked_sequence and not source.stored.info.spaces.picked:
        return "pick_from"
    return "action_mask" if env_spaces.given_mask and not source.needs_mask else None


def _loaded_policy(
    config: ResolvedConfig, env_spaces: EnvSpaces, trust: bool
) -> PolicySource | None:
    """A loaded policy is its own teacher. It samples, so that the pull keeps it as it is."""
    if not (folder := RunFolder(str(config.load), trust=trust)).holds_run():
        return None  # a resumed run has its weights, and can do without the pull
    policy = dataclasses.replace(folder.policy("best", warn), optimizer={})
    # Only the run's own architecture has passed the check of trust.
    architecture = Architecture.of(policy.info.config)._replace(max_set_size=config.max_set_size)
    if architecture != Architecture.of(config):
        return None
    stored = StoredPolicy(policy.info, policy, folder.path, trust=True)
    source = PolicySource(str(config.load), stored=stored, greedy=False)
    return None if _missing_restriction(source, env_spaces) else source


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
