"""Turns observations into the torso's inputs: cast, normalised and stacked."""

import math
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from gymnasium import spaces

from keras_a3c.envs.spaces import EnvSpaces, Leaf
from keras_a3c.model import portable
from keras_a3c.model.architecture import Architecture
from keras_a3c.model.normalizers import RunningMoments
from keras_a3c.model.scaling import ReadingScaler

Tensors = dict[str, tf.Tensor]


class ObservationEncoder(keras.layers.Layer):
    """Has no trainable weights, so PPO runs it once for all its epochs.

    For a built-in torso, images come out channels-last, and all else flat, with discrete
    values one-hot. For a user's torso, shapes stay as they are. Either way, stacked frames
    are joined on the last axis, oldest first, and are zeros before an episode's start.
    """

    def __init__(self, env_spaces: EnvSpaces, architecture: Architecture, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._leaves = tuple(env_spaces.inputs)
        self._stack = architecture.frame_stack
        self._built_in = architecture.built_in_torso
        self._scales_one_hots = architecture.scale_one_hots
        boxes = [leaf for leaf in self._leaves if isinstance(leaf.space, spaces.Box)]
        boxes = boxes if architecture.normalize_observations else []
        self.scalers = {
            leaf.name: ReadingScaler(leaf.shape)
            for leaf in boxes
            if architecture.robust_scaling and leaf.size and not leaf.is_image
        }
        self.statistics = {
            leaf.name: RunningMoments(leaf.shape) for leaf in boxes if leaf.name not in self.scalers
        }
        self._shapes = tuple(self._frame_shape(leaf) for leaf in self._leaves)
        self.state_size = (self._stack - 1) * sum(map(math.prod, self._shapes))
        self.built = True

    def output_shapes(self) -> dict[str, tuple[int, ...]]:
        return {
            leaf.name: (*shape[:-1], shape[-1] * self._stack) if shape else ()
            for leaf, shape in zip(self._leaves, self._shapes, strict=True)
        }

    def encode(
        self, observations: Mapping[str, tf.Tensor], keep: tf.Tensor, history: tf.Tensor
    ) -> tuple[Tensors, tf.Tensor]:
        """Returns the inputs `[T, B, ...]`, and the history after the last step.

        Args:
            keep: `[T, B, 1]`, 0 where an episode starts.
            history: `[B, state_size]`, each leaf's earlier frames, newest first.
        """
        inputs, new_history, offset = {}, [], 0
        steps = keep.shape[0]
        for leaf, shape in zip(self._leaves, self._shapes, strict=True):
            size = math.prod(shape)
            ages = [tf.reshape(self._frames(leaf, observations[leaf.name]), [steps, -1, size])]
            for _ in range(self._stack - 1):
                new_history.append(ages[-1][-1])
                earlier = history[None, :, offset : offset + size]
                ages.append(
                    keep * (earlier if steps == 1 else tf.concat([earlier, ages[-1][:-1]], 0))
                )
                offset += size
            inputs[leaf.name] = _join(
                [tf.reshape(age, [steps, -1, *shape]) for age in reversed(ages)]
            )
        return inputs, tf.concat(new_history, axis=1) if new_history else history

    def _frame_shape(self, leaf: Leaf) -> tuple[int, ...]:
        if not self._built_in:
            return leaf.shape or ((1,) if self._stack > 1 else ())
        return leaf.image_shape if leaf.is_image else (spaces.flatdim(leaf.space),)

    def _frames(self, leaf: Leaf, values: tf.Tensor) -> tf.Tensor:
        if self._built_in and leaf.is_categorical:
            sizes, starts = leaf.choices()
            one_hots = _one_hot(sizes, starts, values)
            # A mean square of 1, like standardised numbers, which the first weights expect.
            return one_hots * np.repeat(sizes, sizes) ** 0.5 if self._scales_one_hots else one_hots
        if leaf.name in self.scalers:
            if leaf.exceeds_float32 and portable.has_float64():
                values = tf.cast(values, tf.float64)
            return self.scalers[leaf.name].standardize(values)
        values = tf.cast(values, tf.float32)
        if leaf.name in self.statistics:
            moments = self.statistics[leaf.name]
            values = (
                moments.subtract_background(values)
                if leaf.is_image
                else moments.standardize(values)
            )
        elif (
            self._built_in and isinstance(leaf.space, spaces.Box) and np.all(leaf.space.high == 255)
        ):
            values /= 255
        if self._built_in and leaf.is_image and leaf.channels_first:
            values = tf.transpose(values, [0, 1, 3, 4, 2])
        return values


def _join(frames: list[tf.Tensor]) -> tf.Tensor:
    if len(frames) == 1:
        return frames[0]
    if frames[0].shape[-1] > 1:
        return tf.concat(frames, axis=-1)
    # `concat` would copy grey frames one number at a time, which is slower than a transpose.
    joined = tf.transpose(tf.stack([tf.reshape(frame, [-1]) for frame in frames]))
    return tf.reshape(joined, [frames[0].shape[0], -1, *frames[0].shape[2:-1], len(frames)])


def _one_hot(sizes: np.ndarray, starts: np.ndarray, values: tf.Tensor) -> tf.Tensor:
    flat = tf.reshape(tf.cast(values, tf.int64), [-1, len(sizes)])
    categories = np.concatenate(
        [start + np.arange(n) for start, n in zip(starts, sizes, strict=True)]
    )
    repeated = tf.gather(flat, np.repeat(np.arange(len(sizes)), sizes), axis=1)
    return tf.cast(tf.equal(repeated, categories.astype(np.int64)), tf.float32)
