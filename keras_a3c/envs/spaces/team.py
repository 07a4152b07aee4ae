"""The agents of a PettingZoo environment, and their roles."""

import dataclasses
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from keras_a3c.errors import ConfigError, nearest
from keras_a3c.settings.option import AUTO


def role_in_name(agent: str) -> str:
    """Returns an agent's name, less a final `_NUMBER`."""
    return re.sub(r"(?<=.)_[0-9]+$", "", agent)


class Roles(NamedTuple):
    """Which agents do the same job. An environment with a single agent has none.

    Attributes:
        of_agents: each agent's role, in the order of `possible_agents`.
        are_told_apart: whether the policy is told its role, and so is one policy for each.
        differ: whether their tasks differ, so that scores against an opponent have no common scale.
    """

    of_agents: tuple[str, ...] = ()
    are_told_apart: bool = False
    differ: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.of_agents))

    @property
    def indices(self) -> np.ndarray:
        """For each agent, the place of its role among `names`."""
        return np.array(list(map(self.names.index, self.of_agents)), np.int32)

    @property
    def inputs(self) -> np.ndarray | None:
        """The `indices`, if the policy takes them."""
        return self.indices if self.are_told_apart else None

    @property
    def sides(self) -> tuple[int, ...]:
        """Each agent's side in a game. The sides are the roles or, with one role, the agents."""
        return tuple(self.indices.tolist() if len(self.names) > 1 else range(len(self.of_agents)))


@dataclasses.dataclass(frozen=True)
class Team:
    """What a PettingZoo environment declares of its agents.

    Attributes:
        state_space: that of `state()` as a vector, if the critic could read it.
        groups: if the agents' spaces differ, each agent's key in `own`. It is empty otherwise.
        own: the `EnvSpaces` of each group of agents, which `joint.py` joins.
    """

    agents: tuple[str, ...]
    takes_turns: bool = False
    state_space: spaces.Space | None = None
    groups: tuple[str, ...] = ()
    own: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def default_roles(self) -> str:
        """The default of `--roles`. Seats that take turns are each shown the game from its side."""
        numbered = {role_in_name(agent) for agent in self.agents if role_in_name(agent) != agent}
        return "names" if self.groups or (len(numbered) > 1 and not self.takes_turns) else "one"

    def roles(self, setting: Any) -> Roles:
        """Takes the value of `--roles`."""
        setting = self.default_roles if setting is AUTO else setting
        if setting == "one" and self.groups:
            raise ConfigError("--roles=one needs agents that all have the same spaces.")
        named = self.groups or tuple(map(role_in_name, self.agents))
        if setting == "agents":
            named = split_roles(self.agents, {role for role in named if named.count(role) > 1})
        are_told_apart = setting != "one" and len(set(named)) > 1
        differ = are_told_apart and (setting == "names" or bool(self.groups))
        return Roles(named, are_told_apart, differ)


def split_roles(agents: Iterable[str], split: set[str]) -> tuple[str, ...]:
    """Returns each agent's role, which is its whole name where that role is to be `split`."""
    return tuple(agent if role_in_name(agent) in split else role_in_name(agent) for agent in agents)


def checked_role(team: Team | None, roles: Roles, given: str | None) -> str | None:
    """Returns the role that `--role` names, by itself or by one of its agents.

    That is None for a policy that is not told its role, which needs no `--role`.
    """
    if given is None and not roles.are_told_apart:
        return None
    listed = ", ".join(roles.names)
    if given is None:
        raise ConfigError(
            f"This policy has the roles {listed:.300}. Name one with --role or role=."
        )
    if team is None:
        raise ConfigError(f"This policy has no roles, so it takes no --role={given}.")
    known = dict(zip(team.agents, roles.of_agents, strict=True)) | {x: x for x in roles.names}
    if given not in known:
        hint = nearest(given, roles.names) or f" It has {listed:.300}."
        raise ConfigError(f"This policy has no role {given!r}.{hint}")
    return known[given] if roles.are_told_apart else None
