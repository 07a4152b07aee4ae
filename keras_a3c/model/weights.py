"""A network's weights as one float32 vector, for runners, or as named arrays, for the disk."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from keras_a3c.errors import ConfigError
from keras_a3c.model.compiling.tracing import TracedStep, cpu_tensor
from keras_a3c.model.flat import flatten, unflatten
from keras_a3c.model.network import ActorCritic


def weights_vector(network: ActorCritic) -> tf.Tensor:
    """Returns all the weights and statistics, concatenated in the order of `named_weights`."""
    return flatten(list(network.named_weights().values()))


def vector_to_arrays(network: ActorCritic, vector: np.ndarray) -> dict[str, np.ndarray]:
    variables = network.named_weights()
    pieces = unflatten(tf.constant(vector), list(variables.values()))
    return {name: piece.numpy() for name, piece in zip(variables, pieces, strict=True)}


def arrays_to_vector(network: ActorCritic, arrays: Mapping[str, np.ndarray]) -> np.ndarray:
    pieces = [arrays[name].ravel() for name in network.named_weights()]
    return np.concatenate(pieces, dtype=np.float32)


def scaler_weights(network: ActorCritic) -> tuple[list[Any], np.ndarray]:
    """Returns the weights of the observation scalers, and their indices in a `weights_vector`."""
    ids = {id(weight) for scaler in network.encoder.scalers.values() for weight in scaler.weights}
    weights = network.named_weights().values()
    sizes = [int(np.prod(weight.shape)) for weight in weights]
    indices = np.flatnonzero(np.repeat([id(weight) in ids for weight in weights], sizes))
    return [weight for weight in weights if id(weight) in ids], indices


def weights_loader(network: ActorCritic) -> Callable[[np.ndarray], object]:
    """Returns a function that assigns a `weights_vector` in one call."""
    variables = list(network.named_weights().values())

    def load(vector: tf.Tensor) -> list[tf.Tensor]:
        for variable, piece in zip(variables, unflatten(vector, variables), strict=True):
            variable.assign(tf.cast(piece, variable.dtype))
        return []

    size = sum(math.prod(variable.shape) for variable in variables)
    traced = TracedStep(load, [tf.TensorSpec([size])], network.identity("load weights"))
    return lambda vector: traced([cpu_tensor(vector)])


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


@contextlib.contextmanager
def reporting_torso_mismatch(torso: str) -> Iterator[None]:
    """Turns a failure of `assign_arrays` into a `ConfigError` that names the torso.

    The stored settings fix every other layer, so only a user's torso is likely to have changed.
    """
    try:
        yield
    except ValueError as error:
        raise ConfigError(f"The checkpoint does not fit --torso={torso}: {error}.") from error
