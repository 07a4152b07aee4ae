"""Finds the policy that a name stands for: a rule, `random`, or a stored policy."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from keras_a3c.envs.policies import BatchPolicy
from keras_a3c.envs.random_policy import RandomPolicy
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.leaves import MASK_KEY
from keras_a3c.envs.spaces.space_json import same_interface
from keras_a3c.envs.spaces.team import role_in_name
from keras_a3c.errors import ConfigError
from keras_a3c.policies import columns, entries
from keras_a3c.policies.network import network_policy
from keras_a3c.policies.scripted import extra_parameters, rule_policy
from keras_a3c.serving.loading import StoredPolicy, open_policy
from keras_a3c.serving.policy import Stepper
from keras_a3c.settings.parsers import parse_flag
from keras_a3c.settings.policy_names import HUMAN, RANDOM, RuleName, is_rule, policy_name
from keras_a3c.settings.variants import FROM_A_LOG
from keras_a3c.user_code import import_callable, is_reference


@dataclasses.dataclass(frozen=True)
class PolicySource:
    """A policy that has been found but not loaded, and that can be sent to another process.

    With neither `rule` nor `stored`, it is random play.

    Attributes:
        greedy: whether a stored policy takes its most likely action.
    """

    name: str
    rule: Callable[..., Any] | None = None
    stored: StoredPolicy | None = None
    greedy: bool = True

    @property
    def needs_mask(self) -> bool:
        """Whether it has to be given a mask from outside the observation."""
        if self.stored:
            return self.stored.info.spaces.takes_given_mask
        return self.rule is not None and MASK_KEY in extra_parameters(self.rule)

    def check_fits(self, env_name: str, found: EnvSpaces) -> None:
        if self.stored is None:
            return
        if self._needs_adapting(found):
            if fault := columns.misfit(self.stored.info, found):
                raise ConfigError(f"{env_name} has {found}, but {fault}, in {self.name}.")
        elif role := self.stored.info.role:
            raise ConfigError(
                f"{self.name} is the export of one role, {role}. Give the run or its whole export."
            )
        elif not entries.matching_arrays(trained := self.stored.info.served_spaces, found):
            raise ConfigError(
                f"{env_name} has {found}, but the policy {self.name} needs {trained}."
            )
        self._roles_in(found)
        found.picking.check_serves(self.name, self.stored.info.spaces.picking)

    def load(self, env_spaces: EnvSpaces) -> BatchPolicy:
        """Returns a policy for unprocessed observations. A stored one imports TensorFlow."""
        if self.stored:
            stepper = Stepper(self.stored.load_step(), own := self.stored.info.served_spaces)
            policy = network_policy(stepper, self._roles_in(env_spaces), greedy=self.greedy)
            if self._needs_adapting(env_spaces):
                return columns.adapted(policy, own, env_spaces)
            return entries.renaming(policy, entries.matching_arrays(own, env_spaces) or {})
        if self.rule is None:
            return RandomPolicy(env_spaces)
        return rule_policy(self.name, self.rule, env_spaces)

    def _roles_in(self, found: EnvSpaces) -> np.ndarray | None:
        """Returns the stored policy's role for each agent, whose number may have changed."""
        assert self.stored
        if not (own := self.stored.info.roles).are_told_apart:
            return None
        agents = found.team.agents if found.team else ("",)
        roles = [agent if agent in own.names else role_in_name(agent) for agent in agents]
        for agent, role in zip(agents, roles, strict=True):
            if role not in own.names:
                listed = ", ".join(own.names)
                raise ConfigError(
                    f"{self.name} has the roles {listed:.300}, and none for {agent!r}."
                )
        return np.array(list(map(own.names.index, roles)), np.int32)

    def _needs_adapting(self, found: EnvSpaces) -> bool:
        """A log shows only roughly what the spaces of its environment were."""
        assert self.stored
        info = self.stored.info
        return info.config.algorithm == FROM_A_LOG and not same_interface(found, info.spaces)


def find_policy(flag: str, value: Any, checkpoint: str = "best", *, trust: bool) -> PolicySource:
    """`flag` is only used in messages."""
    name = parse_flag(flag, policy_name, value)
    if isinstance(name, RuleName):
        return PolicySource(
            name if is_reference(name) else getattr(name.rule, "__name__", name), name.rule
        )
    if is_reference(name):
        return PolicySource(name, import_callable(flag, name))
    if is_rule(name):
        raise ConfigError(f"This run's {flag} was a rule that cannot be imported. Pass it again.")
    if name == RANDOM:
        return PolicySource("random play")
    if name == HUMAN:
        raise ConfigError(f"A person can only be the --opponent of `play`, and not --{flag} here.")
    stored = open_policy(name, checkpoint, trust=trust)
    return PolicySource(name, stored=stored, greedy=stored.info.greedy)
