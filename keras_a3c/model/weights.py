"""A network's weights as one float32 vector, for runners, or as named arrays, for the disk."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from keras_a3c.model.network import ActorCritic
from keras_a3c.model.tracing import TracedOnce

# These names, and the order of the weights within each, are part of the checkpoint format.
_PARTS = (
    "encoder",
    "return_statistics",
    "torso",
    "value_torso",
    "lstm",
    "shortcut",
    "distribution",
    "policy_head",
    "value_head",
)


def named_weights(network: ActorCritic) -> dict[str, Any]:
    """Returns the Keras variables under names that do not depend on what else was built."""
    layers = {part: getattr(network, part) for part in _PARTS}
    return {
        f"{part}.{index}": variable
        for part, layer in layers.items()
        if layer is not None
        for index, variable in enumerate(layer.weights)
    }


def trainable_weights(network: ActorCritic) -> dict[str, tf.Variable]:
    return {name: w.value for name, w in named_weights(network).items() if w.trainable}


def flatten(tensors: Sequence[Any]) -> tf.Tensor:
    return tf.concat([tf.reshape(tf.cast(tensor, tf.float32), [-1]) for tensor in tensors], axis=0)


def unflatten(vector: tf.Tensor, like: Sequence[Any]) -> list[tf.Tensor]:
    pieces = tf.split(vector, [math.prod(tensor.shape) for tensor in like])
    return [tf.reshape(piece, tensor.shape) for piece, tensor in zip(pieces, like, strict=True)]


def weights_vector(network: ActorCritic) -> tf.Tensor:
    return flatten(list(named_weights(network).values()))


def vector_to_arrays(network: ActorCritic, vector: np.ndarray) -> dict[str, np.ndarray]:
    variables = named_weights(network)
    pieces = unflatten(tf.constant(vector), list(variables.values()))
    return {name: piece.numpy() for name, piece in zip(variables, pieces, strict=True)}


def weights_loader(network: ActorCritic) -> Any:
    """Returns a function that assigns a `weights_vector` in one call."""
    variables = list(named_weights(network).values())

    def load(vector: tf.Tensor) -> None:
        for variable, piece in zip(variables, unflatten(vector, variables), strict=True):
            variable.assign(tf.cast(piece, variable.dtype))

    loader = TracedOnce(load, jit_compile=False)
    loader(weights_vector(network))  # traces now, so that no later call is slow
    return loader


def assign_arrays(variables: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    """Assigns every variable, or raises `ValueError` and assigns none."""
    for name in sorted(variables.keys() | arrays.keys()):
        expected, found = (
            tuple(side[name].shape) if name in side else "absent" for side in (variables, arrays)
        )
        if expected != found:
            raise ValueError(f"{name} is {found} in the stored weights and {expected} in the model")
    for name, variable in variables.items():
        variable.assign(tf.cast(arrays[name], variable.dtype))
