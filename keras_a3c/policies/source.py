"""Finds the policy that a name stands for: a rule, `random`, or a stored policy."""

import dataclasses
from collections.abc import Callable
from typing import Any

from keras_a3c.envs.policies import BatchPolicy
from keras_a3c.envs.random_policy import RandomPolicy
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.leaves import MASK_KEY
from keras_a3c.envs.spaces.space_json import same_interface
from keras_a3c.errors import ConfigError
from keras_a3c.policies import columns
from keras_a3c.policies.network import network_policy
from keras_a3c.policies.scripted import RulePolicy, extra_parameters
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
            return self.stored.info.spaces.given_mask is not None
        return self.rule is not None and MASK_KEY in extra_parameters(self.rule)

    def check_fits(self, env_name: str, found: EnvSpaces) -> None:
        if self.stored is None:
            return
        if self._needs_adapting(found):
            if fault := columns.misfit(self.stored.info, found):
                raise ConfigError(f"{env_name} has {found}, but {fault}, in {self.name}.")
        elif not same_interface(found, self.stored.info.spaces):
            trained = self.stored.info.spaces
            raise ConfigError(
                f"{env_name} has {found}, but the policy {self.name} needs {trained}."
            )
        found.picking.check_serves(self.name, self.stored.info.spaces.picking)

    def load(self, env_spaces: EnvSpaces) -> BatchPolicy:
        """Returns a policy for unprocessed observations. A stored one imports TensorFlow."""
        if self.stored:
            stepper = Stepper(self.stored.load_step(), self.stored.info.spaces)
            policy = network_policy(stepper, greedy=self.greedy)
            is_adapted = self._needs_adapting(env_spaces)
            return columns.adapted(policy, stepper.spaces, env_spaces) if is_adapted else policy
        if self.rule is None:
            return RandomPolicy(env_spaces)
        return RulePolicy(self.name, self.rule, env_spaces)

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
