"""Tells the network each row's role, and hides from it the entries of other roles."""

import numpy as np
import tensorflow as tf

from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.leaves import ROLE
from keras_a3c.model.encoder import Tensors


def with_roles(inputs: Tensors, indices: tf.Tensor, env_spaces: EnvSpaces) -> Tensors:
    """Takes encoded inputs `[T, B, ...]`, and adds the role as one-hot.

    Another role's entry becomes 0, so each role has a first layer of its own.
    """
    numbers = np.arange(len(env_spaces.roles.names), dtype=np.float32)
    roles = tf.cast(tf.equal(tf.cast(indices, tf.float32)[..., None], numbers), tf.float32)
    changed = inputs | {ROLE.name: roles}
    for name in (name for name in inputs if name in env_spaces.owners):
        is_own = tf.reduce_sum(roles * np.float32(env_spaces.is_owner(name)), axis=2)
        shape = [roles.shape[0], -1] + [1] * (len(inputs[name].shape) - 2)
        changed[name] = inputs[name] * tf.reshape(is_own, shape)
    return changed
