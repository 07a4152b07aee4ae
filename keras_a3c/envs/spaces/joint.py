"""Joins the spaces of agents that have different ones, so that their rows fit in one batch.

The joint observation and the joint action are Dicts, with an entry for each group of agents. An
agent's row has its own entry filled in, and the others blank. All masks are one entry.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import create_empty_array

from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.leaves import MASK_KEY, Arrays, Leaf, map_structure, tensor_name
from keras_a3c.envs.spaces.team import Team, role_in_name, split_roles
from keras_a3c.envs.spaces.validation import InvalidValueError, flat_mask, part_of
from keras_a3c.errors import ConfigError

_MAX_GROUPS = 64  # each row holds an entry for every group


def joint_spaces(team: Team, of_agents: list[tuple[Any, Any]], action_mask: bool) -> EnvSpaces:
    """Takes each agent's observation space and action space."""
    named, first = list(map(role_in_name, team.agents)), dict[str, Any]()
    uneven = {
        role for role, x in zip(named, of_agents, strict=True) if first.setdefault(role, x) != x
    }
    groups = split_roles(team.agents, uneven)
    if (count := len(set(groups))) > _MAX_GROUPS:
        raise ConfigError(
            f"The agents' spaces differ, and they have {count} roles. At most {_MAX_GROUPS} work."
        )
    own = {}
    for group, pair in dict(zip(groups, of_agents, strict=True)).items():
        own[group] = EnvSpaces(*pair)
        if action_mask and own[group].maskable_actions:
            own[group] = EnvSpaces(*pair, action_mask=True)
    observed = [(group, _without_mask(each.observation_space)) for group, each in own.items()]
    if any(each.masks for each in own.values()):
        observed.append((MASK_KEY, spaces.MultiBinary(sum(map(_mask_size, own.values())))))
    action = spaces.Dict([(group, each.action_space) for group, each in own.items()])
    team = dataclasses.replace(team, groups=groups, own=own)
    return EnvSpaces(spaces.Dict(observed), action, team=team)


class Group:
    """Converts between one group's own observations and actions, and the joint ones.

    Attributes:
        joint, own: the spaces of all groups, and of this one.
        mask_columns: its part of the joint mask.
    """

    def __init__(self, joint: EnvSpaces, key: str) -> None:
        assert joint.team is not None
        everyone = joint.team.own
        self.joint, self._key, self.own = joint, key, everyone[key]
        start = sum(map(_mask_size, list(everyone.values())[: list(everyone).index(key)]))
        self.mask_columns = slice(start, start + _mask_size(self.own))
        self._blank = map_structure(lambda _, part: _blank(part), joint.observation_space)

    def joint_name(self, name: str) -> str:
        """Takes the name of an array of the group's observation or action."""
        kind = name.partition("_")[0]
        return tensor_name(kind, self._key) + name.removeprefix(kind)

    def observation(self, own: Any, given_mask: Any) -> dict[str, Any]:
        """Returns the joint observation. A `given_mask` of None allows every action."""
        joint = self._blank | {self._key: own}
        if not self.joint.masks:
            return joint
        parts = [] if self.own.given_mask else [part_of(own, x.path) for x in self.own.masks]
        joint[MASK_KEY] = allowed = np.ones(self.joint.masks[0].shape)
        if (mask := given_mask if self.own.given_mask else parts or None) is not None:
            flat = flat_mask(mask, self.own.action_space if self.own.given_mask else None)
            if flat.shape != (wanted := allowed[self.mask_columns].shape):
                raise InvalidValueError(f"{MASK_KEY} has shape {flat.shape}, not {wanted}")
            allowed[self.mask_columns] = flat
        return joint

    def action(self, joint: Mapping[str, Any]) -> Any:
        return joint[self._key]

    def own_arrays(self, joint: Arrays) -> Arrays:
        """Adds to a batch of joint observations the arrays of the group's own."""
        names = self.own.array_specs(padded=False).keys() - {x.name for x in self.own.masks}
        arrays = joint | {name: joint[self.joint_name(name)] for name in names}
        start = self.mask_columns.start
        for leaf in self.own.masks:
            allowed = joint[self.joint.masks[0].name][:, start : (start := start + leaf.size)]
            arrays[leaf.name] = allowed.astype(leaf.dtype)
        return arrays

    def joint_actions(self, own: Arrays) -> Arrays:
        """Returns a batch of the group's actions as joint ones."""
        rows = len(next(iter(own.values())))
        blanks = {
            x.name: np.tile(blank_array(x), (rows, *[1] * len(x.shape))) for x in self.joint.actions
        }
        return blanks | {self.joint_name(name): array for name, array in own.items()}


def groups_of(joint: EnvSpaces) -> list[Group]:
    """Returns each agent's group, or nothing if all agents have the same spaces."""
    groups = {key: Group(joint, key) for key in joint.team.own} if joint.team else {}
    return [groups[key] for key in joint.team.groups] if joint.team else []


def blank_array(leaf: Leaf) -> np.ndarray:
    """Returns a value of a leaf's space. For an action, it is what a sample of 0 gives."""
    flat = leaf.centre_and_radius()[0] if isinstance(leaf.space, spaces.Box) else leaf.choices()[1]
    return flat.astype(leaf.dtype).reshape(leaf.shape)


def _blank(space: Any) -> Any:
    if isinstance(space, spaces.Sequence):
        return create_empty_array(space.feature_space, 0) if space.stack else ()
    return blank_array(Leaf("", (), space))


def _mask_size(own: EnvSpaces) -> int:
    return int(own.mask_parts().sum()) if own.maskable_actions else 0


def _without_mask(space: spaces.Space) -> spaces.Space:
    if not isinstance(space, spaces.Dict):
        return space
    return spaces.Dict([(key, part) for key, part in space.items() if key != MASK_KEY])
