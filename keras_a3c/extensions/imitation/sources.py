"""Finds and checks what a run is to imitate: an expert, or a log."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from keras_a3c.algorithms.steps import Steps
from keras_a3c.console import warn
from keras_a3c.datasets.comparing import range_warning
from keras_a3c.datasets.log import digest_of, is_log, read_log
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.errors import ConfigError
from keras_a3c.model.architecture import Architecture
from keras_a3c.policies.source import PolicySource, find_policy
from keras_a3c.serving.loading import StoredPolicy
from keras_a3c.settings.policy_names import names_path
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.facts import RunFacts
from keras_a3c.training.policy_checks import check_policy


class Sources(NamedTuple):
    """What `--imitate` or `--load` leads to.

    Attributes:
        named_policy: the rule or the stored policy that `--imitate` names, if it names one.
        expert: the policy that runners ask. None also once a resumed run no longer needs it.
        log: as `datasets.log.read_log` returns it.
        log_digest: a hash of the log's content, also once the run no longer needs the log.
    """

    named_policy: PolicySource | None = None
    expert: PolicySource | None = None
    log: Steps | None = None
    log_digest: str | None = None


def find_sources(facts: RunFacts, info_names: Sequence[str], *, is_over: bool) -> Sources:
    """Finds what the run still needs. Once imitation `is_over`, only replay can use a log."""
    config, env_spaces = facts.config, facts.env_spaces
    is_needed = bool(facts.workload.steps_kept) or not is_over
    for name, is_used in (("imitate", is_needed), ("load", not (is_over or config.imitate))):
        if is_used and name in facts.unsigned_paths:
            raise ConfigError(facts.unsigned_paths[name])
    source = None if "imitate" in facts.unsigned_paths else config.imitate
    if source and names_path("imitate", source) and not Path(source).exists():
        if is_needed:
            raise ConfigError(f"--imitate={source} does not exist. Give its path, or `none`.")
        return Sources()
    if source and names_path("imitate", source) and is_log(Path(source)):
        return Sources(
            log=_checked_log(facts, info_names) if is_needed else None,
            log_digest=digest_of(Path(source)),
        )
    named = find_policy("imitate", source, trust=facts.trust) if source else None
    if named and (flag := _missing_restriction(named, env_spaces)):
        raise ConfigError(
            f"--imitate={source} was trained without --{flag}, so it would teach forbidden actions."
        )
    if named and config.imitate_columns:
        warn("--imitate_columns has no effect unless --imitate names a CSV log.")
    expert = None
    if not (is_over or facts.kind.takes_turns):  # there, runners cannot ask an expert
        expert = named or _loaded_policy(config, env_spaces, facts.trust)
    if facts.probed.steps and (used := named or expert):
        check_policy(used, facts.env_factory, env_spaces, config)
    return Sources(named, expert)


def _checked_log(facts: RunFacts, info_names: Sequence[str]) -> Steps:
    if facts.preprocessor.spaces.roles.are_told_apart or facts.preprocessor.spaces.team_state:
        raise ConfigError(
            "A log shows no roles and no team's state. Imitate a rule or a stored policy, or pass "
            "--roles=one --privileged=none."
        )
    log = read_log(facts.config, facts.preprocessor, tuple(info_names), facts.kind.episode_limit)
    probed = facts.probed
    if misfit := range_warning(log, facts.preprocessor.spaces, probed.readings, probed.starts):
        probed.warnings["log ranges"] = misfit
    return log


def _missing_restriction(source: PolicySource, env_spaces: EnvSpaces) -> str | None:
    """Returns a flag that forbids some of the run's choices, and that a stored policy lacks."""
    if source.stored is None:
        return None
    if env_spaces.picking.sequence and not source.stored.info.spaces.picking.rows:
        return "pick_from"
    return "action_mask" if env_spaces.given_mask and not source.needs_mask else None


def _loaded_policy(
    config: ResolvedConfig, env_spaces: EnvSpaces, trust: bool
) -> PolicySource | None:
    """A loaded policy is its own expert. It samples, so that cloning keeps it as it is."""
    if not (folder := RunFolder(str(config.load), trust=trust)).holds_run():
        return None  # a resumed run has its weights, and can do without an expert
    policy = dataclasses.replace(folder.policy("best", warn), optimizer={})
    # Only the run's own architecture has passed the check of trust.
    architecture = Architecture.of(policy.info.config)._replace(max_set_size=config.max_set_size)
    if architecture != Architecture.of(config):
        return None
    stored = StoredPolicy(policy.info, policy, folder.path, trust=True)
    source = PolicySource(str(config.load), stored=stored, greedy=False)
    return None if _missing_restriction(source, env_spaces) else source
