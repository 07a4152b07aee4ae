"""An environment's spaces as named arrays, and which of the action's choices are allowed."""

import copy
import dataclasses
import functools
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from keras_a3c.envs.spaces.leaves import (
    ARRAY_SPACES,
    MASK_KEY,
    ROLE,
    Arrays,
    ArraySpec,
    Leaf,
    Path,
    full_names,
    map_structure,
    paths_in,
    subscripted,
    tensor_name,
)
from keras_a3c.envs.spaces.sets.picking import find_sets
from keras_a3c.envs.spaces.sets.rows import DEFAULT_SET_SIZE, RowSet, SetOptions
from keras_a3c.envs.spaces.team import Roles, Team
from keras_a3c.errors import ConfigError


class EnvSpaces:
    """An environment's observation and action spaces, and their leaves.

    Attributes:
        inputs: the observation's leaves that the network sees, apart from those of `sequences`.
        masks: the leaves that together say which choices of the action are allowed.
        observations: the inputs and the masks together.
        actions: the action's leaves.
        given_mask: under `--action_mask`, the mask that is not part of the observation.
        sequences: the observation's `Sequence` spaces.
        picking: how the action answers the rows of a set.
        team: the agents, if it is a PettingZoo environment.
        owners: if their spaces differ, the group of agents that each entry belongs to, by name.
        roles, privileged, team_state: `Preprocessor` sets these for the model. They are the agents'
            roles, the names of the entries that only the critic sees, and one further such entry.

    Raises:
        ConfigError: if a space is not supported.
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        action_mask: bool = False,
        set_options: SetOptions | None = None,
        team: Team | None = None,
    ) -> None:
        self.team, self.roles, self.privileged = team, Roles(), frozenset[str]()
        self.team_state: Leaf | None = None
        self.observation_space = observation_space
        self.action_space = action_space
        leaves, sequences = _parts("observation", observation_space)
        self.actions, _ = _parts("action", action_space)
        self.observations, self.sequences, self._tables, self.picking = find_sets(
            leaves, sequences, self.actions, action_space, set_options or SetOptions()
        )
        self.masks = [leaf for leaf in self.observations if MASK_KEY in leaf.path]
        self.inputs = [leaf for leaf in self.observations if MASK_KEY not in leaf.path]
        if not (self.read_entries and self.actions):
            raise ConfigError("The environment has nothing to observe, or no action to take.")
        owned: list[Leaf | RowSet] = [*self.inputs, *self.sequences, *self.actions]
        self.owners: dict[str, str] = {x.name: x.path[0] for x in owned if team and team.groups}
        self.given_mask = None
        if self.masks:
            self._check_masks()
        elif action_mask:
            shape = (int(self.mask_parts().sum()),)
            self.given_mask = Leaf(MASK_KEY, (), spaces.Box(0, 1, shape, np.dtype(bool).type))
            self.masks = [self.given_mask]
            self.observations.append(self.given_mask)

    @property
    def observation_bytes(self) -> int:
        specs = self.with_capacity(None).array_specs(padded=True).values()
        return sum(math.prod(shape) * dtype.itemsize for shape, dtype in specs)

    def array_specs(self, *, padded: bool) -> dict[str, ArraySpec]:
        """Returns every array of a batch of observations.

        Args:
            padded: whether a `Sequence` has as many rows as its capacity, or else any number.
        """
        entries = [*self.entries, *filter(None, [self.team_state])]
        specs = (entry.specs(padded=padded) for entry in entries)
        return {name: spec for each in specs for name, spec in each.items()}

    @property
    def entries(self) -> list[Leaf | RowSet]:
        """All that a batch of observations holds."""
        return [*self.sequences, *self.observations]

    @property
    def sets(self) -> list[RowSet]:
        """The `Sequence` spaces, and the inputs that are tables."""
        return [*self.sequences, *self._tables]

    @property
    def plain_inputs(self) -> list[Leaf]:
        return [leaf for leaf in (*self.inputs, self.team_state) if leaf and not leaf.is_table]

    @property
    def read_entries(self) -> list[Leaf | RowSet]:
        """All that the model reads. Unlike in `entries`, a table is a set."""
        return [*self.plain_inputs, *self.sets]

    @property
    def read_leaves(self) -> list[Leaf]:
        """The leaves that the model normalises and reads: a set's as one row, and the others."""
        return [leaf for entry in self.read_entries for leaf in entry.features]

    def chosen_values(self, batch: Arrays, chosen: np.ndarray, names: Collection[str]) -> Arrays:
        """Returns `Leaf.chosen_values` for those of `read_leaves` that are named.

        An entry that has an owner is blank in other rows, which the batch's `role` tells.
        """
        values: Arrays = {}
        for entry in self.read_entries:
            is_own = self.is_owner(entry.name)[batch[ROLE.name]] if self.owners else True
            values |= entry.chosen_values(batch, chosen & is_own)
        return {name: array for name, array in values.items() if name in names}

    def is_owner(self, name: str) -> np.ndarray:
        """Returns, for each of `roles.names`, whether an entry or a part of the action is its."""
        if name not in self.owners or self.team is None:
            return np.ones(len(self.roles.names), bool)
        groups = dict(zip(self.roles.of_agents, self.team.groups, strict=True))
        return np.array([group == self.owners[name] for group in groups.values()])

    def with_roles(self, setting: Any) -> "EnvSpaces":
        """Returns a copy of these spaces with the roles that a value of `--roles` gives."""
        changed = copy.copy(self)
        changed.roles = self.team.roles(setting) if self.team else Roles()
        return changed

    def without(self, names: Collection[str]) -> "EnvSpaces":
        """Returns a copy of these spaces that lacks the named entries of the observation."""
        changed = copy.copy(self)
        for kind in ("inputs", "observations", "sequences", "_tables"):
            setattr(changed, kind, [x for x in getattr(self, kind) if x.name not in names])
        if self.team_state and self.team_state.name in names:
            changed.team_state = None
        paths = {entry.path for entry in self.entries if entry.name in names}
        changed.observation_space = _pruned(self.observation_space, paths)
        return changed

    @property
    def takes_given_mask(self) -> bool:
        """Whether some agent's mask comes from outside its observation."""
        groups = self.team.own.values() if self.team else ()
        return any(each.given_mask for each in (self, *groups))

    @property
    def restricts_choices(self) -> bool:
        """Whether a choice may be forbidden, by a mask or because its row is not there."""
        return bool(self.masks or self.picking.sequence)

    @property
    def maskable_actions(self) -> list[Leaf]:
        """The parts of the action that a flat mask covers, in its order."""
        return [leaf for leaf in self.actions if leaf.is_categorical]

    def mask_parts(self) -> np.ndarray:
        """Returns how many of a flat mask's values belong to each choice that the action makes."""
        if not self.maskable_actions:
            raise ConfigError(
                f"{MASK_KEY} masks only a Discrete or MultiDiscrete action, or such parts of a "
                f"Dict or Tuple, but the action space is {self.action_space}."
            )
        return np.concatenate([leaf.choices()[0] for leaf in self.maskable_actions])

    def highest_choices(self, preferences: np.ndarray) -> Arrays:
        """Returns the argmax of each discrete choice, given `[B, n]` laid out as a flat mask."""
        parts = iter(np.split(preferences, np.cumsum(self.mask_parts())[:-1], axis=1))
        actions = {}
        for leaf in self.maskable_actions:
            chosen = np.stack([next(parts).argmax(axis=1) for _ in range(leaf.size)], axis=1)
            chosen = (chosen + leaf.choices()[1]).astype(leaf.dtype)
            actions[leaf.name] = chosen.reshape(-1, *leaf.shape)
        return actions

    def allowed(self, observations: Arrays) -> np.ndarray:
        """Returns the flat masks `[..., n]` of batched observations, if `restricts_choices`."""
        masks = self.picking.masks(observations)
        if self.masks:
            masks.append(np.concatenate([observations[x.name] for x in self.masks], axis=-1) > 0)
        return np.asarray(functools.reduce(np.logical_and, masks))

    def parts_with_a_choice(self, observations: Arrays) -> np.ndarray:
        """Returns `[..., parts]`: whether each part of the action has a choice that is allowed."""
        return np.asarray(np.logical_or.reduceat(self.allowed(observations), self._starts, axis=-1))

    @functools.cached_property
    def _starts(self) -> np.ndarray:
        """The column of a flat mask at which each part of the action begins."""
        return np.asarray(np.cumsum(parts := self.mask_parts()) - parts)

    def forbidden_rows(self, observations: Arrays, actions: Arrays) -> np.ndarray:
        """Returns the rows of a batch whose action makes a choice that is not allowed."""
        if not self.restricts_choices:
            return np.zeros(0, int)
        allowed = self.allowed(observations)
        choices = [
            actions[leaf.name].reshape(len(allowed), -1) - leaf.choices()[1]
            for leaf in self.maskable_actions
        ]
        columns = np.concatenate(choices, axis=1).astype(int) + self._starts
        return np.flatnonzero(~np.take_along_axis(allowed, columns, axis=1).all(axis=1))

    @property
    def why_forbidden(self) -> str:
        """Says why `forbidden_rows` finds an action, in words that follow "which"."""
        reasons = ["the mask forbids"] if self.masks else []
        return ", or which ".join([*reasons, *self.picking.reasons_to_forbid()])

    def with_capacity(self, max_set_size: int | None) -> "EnvSpaces":
        """Returns a copy of these spaces in which every `Sequence` has a capacity."""
        changed = copy.copy(self)
        changed.sequences = [
            dataclasses.replace(each, capacity=each.capacity or max_set_size or DEFAULT_SET_SIZE)
            for each in self.sequences
        ]
        return changed

    def with_inputs(self, inputs: Sequence[Leaf]) -> "EnvSpaces":
        """Returns a copy of these spaces with other input leaves, such as preprocessed ones."""
        changed = copy.copy(self)
        changed.inputs, changed.observations = list(inputs), [*inputs, *self.masks]
        if self.inputs and not self.inputs[0].path:
            changed.observation_space = inputs[0].space
        return changed

    def image_names(self, images: Collection[str]) -> tuple[str, ...]:
        """Returns the names of the inputs that a value of `--images` stands for."""
        grids = {leaf.name: leaf for leaf in self.inputs if leaf.has_grid_shape}
        if list(images) == ["all"]:
            return tuple(name for name, leaf in grids.items() if leaf.has_picture_shape)
        return tuple(full_names("images", images, grids, "Box of 2 or 3 axes"))

    def __str__(self) -> str:
        return " ".join(f"{self.observation_space} and {self.action_space}".split())

    def action_at(self, actions: Mapping[str, np.ndarray], row: int | slice) -> Any:
        """Returns a row, or a slice of rows, of batched actions in the form that `step` takes."""
        if not self.actions[0].path:  # the usual action is one array, which needs no nesting
            return _action_rows(self.actions[0], actions, row)
        parts = (_action_rows(leaf, actions, row) for leaf in self.actions)
        return map_structure(lambda *_: next(parts), self.action_space)

    def _check_masks(self) -> None:
        """Puts masks that have the action's keys in the action's order, and checks their sizes."""
        paths = [leaf.path for leaf in self.maskable_actions]
        parts, allowed_sizes = self.mask_parts().tolist(), [[int(self.mask_parts().sum())]]
        in_order = [m for path in paths for m in self.masks if m.path[1:][: len(path)] == path]
        if mirrors_action := len(in_order) == len(self.masks):
            self.masks = in_order
        # A Dict of masks needs the action's keys, or it is unclear which mask is for which part.
        if mirrors_action or all(isinstance(leaf.path[-1], int) for leaf in self.masks):
            allowed_sizes += [
                parts,
                [int(leaf.choices()[0].sum()) for leaf in self.maskable_actions],
            ]
        top_level = all(leaf.path[0] == MASK_KEY for leaf in self.masks)
        shapes = [leaf.shape for leaf in self.masks]
        if not top_level or shapes not in [[(size,) for size in sizes] for sizes in allowed_sizes]:
            split = f", or a Tuple of sizes {parts}" if len(parts) > 1 else ""
            split += ", or be nested as the action is" if paths[0] else ""
            raise ConfigError(
                f"{MASK_KEY} must be a top-level entry of shape ({sum(parts)},){split}, but "
                f"{self.masks[0].name} has shape {shapes[0]}."
            )


def _pruned(space: spaces.Space, dropped: Collection[Path], path: Path = ()) -> spaces.Space:
    """Returns a space without those entries of its Dicts, all of whose leaves are `dropped`."""
    if not (dropped and isinstance(space, spaces.Dict)):
        return space
    kept = []
    for key, part in space.items():
        if not set(paths_in(part, (*path, key))) <= set(dropped):
            kept.append((key, _pruned(part, dropped, (*path, key))))
    return spaces.Dict(kept)


def _action_rows(leaf: Leaf, actions: Mapping[str, np.ndarray], row: int | slice) -> Any:
    """A Discrete action is a NumPy integer. Any other is an array, even if it has no axes."""
    batch = actions[leaf.name]
    return batch[row] if isinstance(leaf.space, spaces.Discrete) else batch[row, ...]


def _parts(role: str, space: spaces.Space) -> tuple[list[Leaf], list[RowSet]]:
    """Returns the leaves of the observation or the action, and its `Sequence` spaces."""
    leaves, sequences, paths = [], [], dict[str, Path]()

    def add(path: Path, part: spaces.Space) -> None:
        where = subscripted(role, path)
        if isinstance(part, spaces.Sequence) and role == "observation" and MASK_KEY not in path:
            sequences.append(row_set := RowSet.of_sequence(path, part))
            arrays = [*row_set.features, row_set.length]
        elif isinstance(part, ARRAY_SPACES):
            arrays = [Leaf(tensor_name(role, *path), path, part)]
            leaves.extend(arrays)
        else:
            raise ConfigError(
                _unsupported_message(where, part, space, path if role == "observation" else ())
            )
        for name in (leaf.name for leaf in arrays):
            if name in paths:
                raise ConfigError(
                    f"{where} and the entry at {list(paths[name])} would both be exported as "
                    f"{name!r}. Rename one of them."
                )
            paths[name] = path

    map_structure(add, space)
    return leaves, sequences


def _unsupported_message(where: str, part: spaces.Space, whole: spaces.Space, path: Path) -> str:
    message = (
        f"{where} is a {type(part).__name__} space. Only Box, Discrete, MultiDiscrete, "
        "MultiBinary, an observed Sequence, and Dict or Tuple of those are supported."
    )
    if isinstance(part, spaces.Graph):
        return (
            f"{message} Observe the nodes as a Sequence, and put what matters of each node's edges "
            "into its row, such as their number and the mean of its neighbours."
        )
    if not path or not isinstance(whole, spaces.Dict):
        return message
    keep = [key for key in whole if key != path[0]]
    return (
        f"{message} Put a factory that drops {path[0]!r} in my_env.py, and train my_env:make: "
        f"def make(): return gymnasium.wrappers.FilterObservation(gymnasium.make(ID), {keep!r})"
    )
