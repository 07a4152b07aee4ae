"""Turns observations into the torso's inputs, by casting, normalising and stacking them."""

import math
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from gymnasium import spaces

from keras_a3c.envs.spaces import grids
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.leaves import Leaf
from keras_a3c.envs.spaces.sets.rows import RowSet
from keras_a3c.model import portable
from keras_a3c.model.architecture import Architecture
from keras_a3c.model.normalizers import RunningMoments
from keras_a3c.model.scaling import RobustScaler

Tensors = dict[str, tf.Tensor]


class ObservationEncoder(keras.layers.Layer):
    """Casts observations to float32, normalises them and stacks consecutive frames.

    The layer has no trainable weights, so PPO runs it once for all its epochs.

    For a built-in torso, images and grids come out channels-last, everything else comes out flat,
    and discrete values are one-hot. For a user's torso, observations keep their shapes. In both
    cases stacked frames are joined on the last axis, oldest first, and the frames from before the
    start of an episode are zeros.

    A set comes out as `[rows, features]`. The last feature is 1, and padding is 0 throughout.

    Attributes:
        scalers: by name, the normalisers of the Boxes that get robust scaling. Images never do.
        statistics: by name, the normalisers of the other Boxes. A grid has none.
        state_size: how many numbers of the network's state hold the stack's earlier frames.
    """

    def __init__(self, env_spaces: EnvSpaces, architecture: Architecture, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._leaves = tuple(env_spaces.plain_inputs)
        self._sets = tuple(env_spaces.sets)
        self._frame_stack = architecture.frame_stack
        self._built_in_torso = architecture.built_in_torso
        self._scales_one_hots = architecture.scale_one_hots
        boxes = [leaf for leaf in env_spaces.read_leaves if isinstance(leaf.space, spaces.Box)]
        boxes = [leaf for leaf in boxes if architecture.normalize_observations and not leaf.is_grid]
        self.scalers = {
            leaf.name: RobustScaler(leaf.shape)
            for leaf in boxes
            if architecture.robust_scaling and leaf.size and not leaf.is_image
        }
        self.statistics = {
            leaf.name: RunningMoments(leaf.shape) for leaf in boxes if leaf.name not in self.scalers
        }
        self._frame_shapes = tuple(self._frame_shape(leaf) for leaf in self._leaves)
        self.state_size = (self._frame_stack - 1) * sum(map(math.prod, self._frame_shapes))
        self.built = True

    def output_shapes(self) -> dict[str, tuple[int, ...]]:
        """Returns the shape of each encoded input, without its time and batch axes."""
        return {
            leaf.name: (*shape[:-1], shape[-1] * self._frame_stack) if shape else ()
            for leaf, shape in zip(self._leaves, self._frame_shapes, strict=True)
        } | {each.name: (each.capacity or 1, each.row_size + 1) for each in self._sets}

    def encode(
        self, observations: Mapping[str, tf.Tensor], keep: tf.Tensor, history: tf.Tensor
    ) -> tuple[Tensors, tf.Tensor]:
        """Returns the torso's inputs `[T, B, ...]`, and the frame history after the last step.

        Args:
            observations: `[T, B, ...]` for each leaf, by name.
            keep: `[T, B, 1]`, 0 where an episode starts and 1 elsewhere.
            history: `[B, state_size]`, each leaf's earlier frames, newest first.
        """
        inputs, new_history, offset = {}, [], 0
        steps = keep.shape[0]
        for leaf, shape in zip(self._leaves, self._frame_shapes, strict=True):
            size = math.prod(shape)
            frames = self._encode_leaf(leaf, observations[leaf.name])
            lagged = [tf.reshape(frames, [steps, -1, size])]  # lagged[k][t] is from step t - k
            for _ in range(self._frame_stack - 1):
                new_history.append(lagged[-1][-1])
                stored = history[None, :, offset : offset + size]
                shifted = stored if steps == 1 else tf.concat([stored, lagged[-1][:-1]], 0)
                lagged.append(keep * shifted)
                offset += size
            oldest_first = [tf.reshape(x, [steps, -1, *shape]) for x in reversed(lagged)]
            inputs[leaf.name] = _concat_frames(oldest_first)
        inputs |= {each.name: self._encode_set(each, observations) for each in self._sets}
        return inputs, tf.concat(new_history, axis=1) if new_history else history

    def _encode_set(self, row_set: RowSet, observations: Mapping[str, tf.Tensor]) -> tf.Tensor:
        parts = []
        for leaf in row_set.features:
            values = observations[leaf.name]
            encoded = self._encode_leaf(leaf, tf.reshape(values, [-1, *leaf.shape]))
            parts.append(tf.reshape(tf.cast(encoded, tf.float32), [-1, spaces.flatdim(leaf.space)]))
        steps, count = values.shape[0], count_rows(values, 2)
        rows = tf.concat([*parts, tf.ones_like(parts[0][:, :1])], axis=1)
        rows = tf.reshape(rows, [steps * count_rows(values, 1), count, rows.shape[1]])
        if row_set.is_sequence:
            lengths = tf.reshape(observations[row_set.length.name], [-1, 1, 1])
            rows = tf.where(tf.range(count)[None, :, None] < lengths, rows, 0.0)
        return tf.reshape(rows, [steps, -1, count, row_set.row_size + 1])

    def _frame_shape(self, leaf: Leaf) -> tuple[int, ...]:
        """Returns the shape of one encoded frame, before stacking."""
        if not self._built_in_torso:
            # A scalar needs an axis for its frames to be stacked on.
            return leaf.shape or ((1,) if self._frame_stack > 1 else ())
        if leaf.is_grid:
            return grids.planes_shape(leaf)
        return leaf.image_shape if leaf.is_image else (spaces.flatdim(leaf.space),)

    def _encode_leaf(self, leaf: Leaf, values: tf.Tensor) -> tf.Tensor:
        """Returns one leaf's observations as normalised float32, not yet stacked."""
        if self._built_in_torso and leaf.is_categorical:
            sizes, starts = leaf.choices()
            one_hots = _one_hot(sizes, starts, values)
            # Scaling by sqrt(n) gives a mean square of 1, which the weight initialisation assumes.
            return one_hots * np.repeat(sizes, sizes) ** 0.5 if self._scales_one_hots else one_hots
        if leaf.is_grid:
            return _planes(leaf, values)
        if leaf.name in self.scalers:
            if leaf.exceeds_float32 and portable.has_float64():
                values = tf.cast(values, tf.float64)
            return self.scalers[leaf.name].standardize(values)
        values = tf.cast(values, tf.float32)
        is_box = isinstance(leaf.space, spaces.Box)
        if leaf.name in self.statistics:
            moments = self.statistics[leaf.name]
            normalize = moments.subtract_background if leaf.is_image else moments.standardize
            values = normalize(values)
        elif self._built_in_torso and is_box and np.all(leaf.space.high == 255):
            values /= 255
        if self._built_in_torso and leaf.is_image and leaf.channels_first:
            values = tf.transpose(values, [0, 1, 3, 4, 2])
        return values


def count_rows(x: tf.Tensor, axis: int) -> Any:
    """Returns the size of an axis: as a number if it is fixed, and else as a tensor."""
    return tf.shape(x)[axis] if x.shape[axis] is None else x.shape[axis]


def _concat_frames(frames: list[tf.Tensor]) -> tf.Tensor:
    """Concatenates frames `[T, B, ...]` on their last axis."""
    if len(frames) == 1:
        return frames[0]
    if frames[0].shape[-1] > 1:
        return tf.concat(frames, axis=-1)
    # `concat` copies one-channel frames a number at a time, which is slower than a transpose.
    joined = tf.transpose(tf.stack([tf.reshape(frame, [-1]) for frame in frames]))
    return tf.reshape(joined, [frames[0].shape[0], -1, *frames[0].shape[2:-1], len(frames)])


def _one_hot(sizes: np.ndarray, starts: np.ndarray, values: tf.Tensor) -> tf.Tensor:
    """Returns `[T * B, sum(sizes)]`: the concatenated one-hot codes of a leaf's discrete values.

    Value `i` of an observation is one of the `sizes[i]` integers that begin at `starts[i]`.
    """
    flat = tf.reshape(tf.cast(values, tf.int64), [-1, len(sizes)])
    categories = np.concatenate(
        [start + np.arange(n) for start, n in zip(starts, sizes, strict=True)]
    )
    repeated = tf.gather(flat, np.repeat(np.arange(len(sizes)), sizes), axis=1)
    return tf.cast(tf.equal(repeated, categories.astype(np.int64)), tf.float32)


def _planes(grid: Leaf, values: tf.Tensor) -> tf.Tensor:
    """Returns `[T * B, numbers, planes]`: a grid's numbers, cell by cell, each one-hot or scaled.

    If there are too many codes for a plane each, the last plane holds the scaled number.
    """
    values = tf.reshape(tf.cast(values, tf.float32), [-1, *grid.shape])
    if grid.channels_first:
        values = tf.transpose(values, [0, 2, 3, 1])
    (low, high), count = grids.cell_bounds(grid), grids.value_count(grid)
    offsets = tf.reshape(values, [-1, grid.size, 1]) - low
    scaled = offsets / (high - low or 1)
    if not count:
        return scaled
    is_last = np.arange(min(count, grids.MAX_PLANES)) == grids.MAX_PLANES - 1
    one_hots = tf.cast(tf.equal(offsets, np.arange(len(is_last), dtype=np.float32)), tf.float32)
    return one_hots if count <= grids.MAX_PLANES else tf.where(is_last, scaled, one_hots)
