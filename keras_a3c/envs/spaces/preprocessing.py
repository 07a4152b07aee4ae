"""Describes how observations are changed before the model, in a runner and in the export alike."""

import collections
import dataclasses
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.frames import FrameReducer
from keras_a3c.envs.spaces.grids import grid_names
from keras_a3c.envs.spaces.leaves import TEAM_STATE, Arrays, Leaf
from keras_a3c.envs.spaces.privileged import check_privileged, privileged_entries, team_state
from keras_a3c.settings.option import AUTO


class Preprocessor:
    """Maps the leaves of an environment's observation to the model's. By default they are the same.

    Attributes:
        env_spaces: the environment's own spaces.
        spaces: the spaces as the model sees them.
        sources: for each of the model's leaves, by name, the environment's leaves that make it up.
        reducer: shrinks a screen to the model's frame. It is None unless `frame_size` is set.
    """

    def __init__(
        self,
        env_spaces: EnvSpaces,
        *,
        frame_size: int | None = None,
        frame_crop: tuple[int, ...] = (),
        images: Collection[str] = (),
        grids: Collection[str] = (),
        join_entries: bool = False,
        max_set_size: int | None = None,
        roles: Any = AUTO,
        privileged: Collection[str] = (),
    ) -> None:
        check_privileged(env_spaces, privileged)
        self.env_spaces, self.spaces = env_spaces, env_spaces.with_roles(roles)
        self.spaces.privileged = frozenset(privileged_entries(env_spaces, privileged))
        if TEAM_STATE in privileged and (state := team_state(env_spaces)):
            self.spaces.team_state = state
            self.spaces.privileged |= {state.name}
        self.sources = {leaf.name: [leaf] for leaf in env_spaces.observations}
        self.reducer = None
        if frame_size is not None:
            self.reducer = FrameReducer(env_spaces.observation_space, frame_size, frame_crop)
            frame = dataclasses.replace(env_spaces.inputs[0], space=self.reducer.space)
            self.spaces = self.spaces.with_inputs([frame])
        images, inputs = self.spaces.image_names(images), self.spaces.inputs
        grids = set(grid_names(grids, inputs)) - set(images)
        inputs = [
            dataclasses.replace(x, is_image=x.name in images, is_grid=x.name in grids)
            for x in inputs
        ]
        self.spaces = self.spaces.with_inputs(self._joined(inputs) if join_entries else inputs)
        if max_set_size:
            self.spaces = self.spaces.with_capacity(max_set_size)

    def apply(self, observations: Arrays) -> Arrays:
        """Preprocesses a batch of the environment's own observations `[N, ...]`."""
        mapped = self._gathered(observations, np)
        if TEAM_STATE in observations:
            mapped[TEAM_STATE] = observations[TEAM_STATE]
        for row_set in self.spaces.sequences:
            mapped |= row_set.repadded(observations)
        if self.reducer is not None:
            mapped["observation"] = np.stack(list(map(self.reducer, mapped["observation"])))
        return mapped

    def in_graph(self, observations: dict[str, Any], tf: Any) -> dict[str, Any]:
        """Preprocesses a batch of tensors by name, with TensorFlow operations, for the export.

        The result leaves out the arrays of a `Sequence`, which the network takes with any padding.
        Privileged entries may be absent.
        """
        mapped = self._gathered(observations, tf)
        if self.reducer is not None:
            screens = tf.cast(self.reducer.crop(mapped["observation"]), tf.float32)
            mapped["observation"] = self.reducer.reduce(screens, tf)
        return mapped

    def _gathered(self, observations: dict[str, Any], ops: Any) -> dict[str, Any]:
        """Returns the model's leaves, joined but not resized. `ops` is `numpy` or `tensorflow`."""
        mapped = {}
        for leaf in self.spaces.observations:
            if (sources := self.sources[leaf.name])[0].name not in observations:
                continue
            if len(sources) == 1:
                mapped[leaf.name] = observations[sources[0].name]
            else:
                parts = [ops.reshape(observations[each.name], (-1, each.size)) for each in sources]
                mapped[leaf.name] = ops.concat(parts, axis=1)
        return mapped

    def _joined(self, inputs: Sequence[Leaf]) -> list[Leaf]:
        """Joins the leaves that the model treats alike, because each leaf has a fixed cost."""
        groups = collections.defaultdict(list)
        for leaf in inputs:
            is_box = isinstance(leaf.space, spaces.Box)
            is_bytes = is_box and bool(np.all(leaf.space.high == 255))
            readers = self.spaces.owners.get(leaf.name), leaf.name in self.spaces.privileged
            kind = (leaf.dtype, leaf.is_categorical, is_box, is_bytes, readers)
            groups[leaf.name if leaf.is_image or leaf.is_grid or leaf.is_table else kind].append(
                leaf
            )
        joined = []
        for index, group in enumerate(groups.values()):
            joined.append(
                group[0] if len(group) == 1 else Leaf(f"joined_{index}", (), _joined_space(group))
            )
            self.sources[name := joined[-1].name] = group
            if owner := self.spaces.owners.get(group[0].name):
                self.spaces.owners = self.spaces.owners | {name: owner}
            if group[0].name in self.spaces.privileged:
                self.spaces.privileged |= {name}
        return joined


def _joined_space(leaves: Sequence[Leaf]) -> spaces.Space:
    """Returns the space of one vector that holds all of `leaves`, which are of one kind."""
    dtype = leaves[0].dtype.type
    if isinstance(leaves[0].space, spaces.Box):
        low = np.concatenate([leaf.space.low for leaf in leaves], axis=None)
        high = np.concatenate([leaf.space.high for leaf in leaves], axis=None)
        return spaces.Box(low, high, dtype=dtype)
    counts, start = np.concatenate([leaf.choices() for leaf in leaves], axis=1)
    if leaves[0].is_categorical:
        return spaces.MultiDiscrete(counts, dtype, start=start)
    return spaces.MultiBinary(len(counts))
