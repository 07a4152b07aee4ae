"""Plays the user's rule, which takes one observation and returns one action, as a policy."""

import copy
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keras_a3c.envs.policies import AGENT, INFO, BatchPolicy
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.given_numbers import MisfitError, as_leaf
from keras_a3c.envs.spaces.joint import groups_of
from keras_a3c.envs.spaces.leaves import MASK_KEY, Arrays, Leaf, map_structure
from keras_a3c.errors import ConfigError, UserCodeError
from keras_a3c.user_code import exits_as_errors, one_line


def extra_parameters(rule: Callable[..., Any]) -> set[str]:
    """Returns which of `action_mask`, `info` and `agent` a rule asks for."""
    try:
        parameters = inspect.signature(rule.__call__ if inspect.isclass(rule) else rule).parameters
    except ValueError:  # compiled code may have no signature
        return set()
    return parameters.keys() & {MASK_KEY, INFO, AGENT}


def rule_policy(name: str, rule: Callable[..., Any], env_spaces: EnvSpaces) -> BatchPolicy:
    """Where the agents' spaces differ, the rule gets and returns each agent's own values."""
    agents = env_spaces.team.agents if env_spaces.team else ()
    if not (groups := groups_of(env_spaces)):
        return RulePolicy(name, rule, env_spaces, agents)
    policies = {group: RulePolicy(name, rule, group.own, agents) for group in groups}

    def play(
        observations: Arrays, states: list[Any], generators: list[np.random.Generator]
    ) -> tuple[Arrays, list[Any]]:
        answers, next_states = [], []
        for row, agent in enumerate(observations[AGENT]):
            group, seen = groups[agent], {k: x[row : row + 1] for k, x in observations.items()}
            own, [state] = policies[group](group.own_arrays(seen), [states[row]], [generators[row]])
            answers.append(group.joint_actions(own))
            next_states.append(state)
        return {key: np.concatenate([x[key] for x in answers]) for key in answers[0]}, next_states

    return play


class RulePolicy:
    """A `BatchPolicy` that calls a rule for each row. A row's state is the object that it calls.

    It needs the environment's own observations, from a batch with no preprocessor.
    """

    def __init__(
        self, name: str, rule: Callable[..., Any], env_spaces: EnvSpaces, agents: Sequence[str] = ()
    ) -> None:
        self._agents = agents
        self._name, self._rule, self._spaces = name, rule, env_spaces
        self._extras = extra_parameters(rule)
        self._entries = {x.path: x for x in env_spaces.entries if x is not env_spaces.given_mask}

    def __call__(
        self, observations: Arrays, states: list[Any], generators: list[np.random.Generator]
    ) -> tuple[Arrays, list[Any]]:
        allowed = self._spaces.allowed(observations) if self._spaces.masks else None
        try:
            with exits_as_errors():
                rules = [self._for_new_episode() if state is None else state for state in states]
                answers = [
                    self._ask(rule, observations, allowed, row) for row, rule in enumerate(rules)
                ]
        except Exception as error:
            raise UserCodeError(f"The rule {self._name} failed: {one_line(error)}") from error
        actions = {leaf.name: self._checked(leaf, answers) for leaf in self._spaces.actions}
        if (rows := self._spaces.forbidden_rows(observations, actions)).size:
            ignores_mask = self._spaces.masks and MASK_KEY not in self._extras
            raise ConfigError(
                f"The rule {self._name} returned {answers[rows[0]]}, which "
                f"{self._spaces.why_forbidden}."
                + (f" Give it a parameter {MASK_KEY}." if ignores_mask else "")
            )
        return actions, rules

    def _for_new_episode(self) -> Any:
        """An object may remember things, so each episode gets a new one, or a copy.

        Copying a method copies its object too, and a plain function is its own copy.
        """
        return self._rule() if inspect.isclass(self._rule) else copy.deepcopy(self._rule)

    def _ask(self, rule: Any, observations: Arrays, allowed: np.ndarray | None, row: int) -> Any:
        extras: dict[str, Any] = {MASK_KEY: None if allowed is None else allowed[row].copy()}
        extras[INFO] = observations[INFO][row]
        extras[AGENT] = self._agents[observations[AGENT][row]] if self._agents else None
        observation = map_structure(
            lambda path, _: self._entries[path].value_at(observations, row),
            self._spaces.observation_space,
        )
        action = rule(observation, **{name: extras[name] for name in self._extras})
        return copy.deepcopy(action)  # a rule may return the same array each time

    def _checked(self, leaf: Leaf, answers: list[Any]) -> np.ndarray:
        numbers = np.empty((len(answers), leaf.size))
        for row, answer in enumerate(answers):
            try:
                part = np.asarray(leaf.pick(answer))
                numbers[row] = part.astype(float, casting="same_kind").reshape(leaf.size)
            except (LookupError, TypeError, ValueError):
                raise ConfigError(
                    f"The rule {self._name} returned {answer!r:.100}, which is not an action of "
                    f"{self._spaces.action_space}."
                ) from None
        try:
            return as_leaf(leaf, numbers, keeps_bounds=True)
        except MisfitError as error:
            raise ConfigError(f"The rule {self._name} set {leaf.name} to {error}.") from None
