"""Builds a policy as one TensorFlow function, from a raw observation to a valid action."""

import math
from typing import Any

import numpy as np
import tensorflow as tf
from gymnasium import spaces

from keras_a3c.envs.preprocessing import Preprocessor
from keras_a3c.envs.spaces import Arrays, EnvSpaces
from keras_a3c.model.architecture import GREEDY_NOISE, Architecture
from keras_a3c.model.encoder import Tensors
from keras_a3c.model.network import ActorCritic, build_network
from keras_a3c.model.weights import assign_arrays, reporting_torso_mismatch
from keras_a3c.storage.formats import PolicyInfo


def restore_network(info: PolicyInfo, weights: Arrays | list[np.ndarray]) -> ActorCritic:
    """Builds the network that `info` describes, and assigns stored weights to it.

    A checkpoint's `weights` are a dict by name. An export's are a list in the order of
    `network.variables`.
    """
    architecture = Architecture.of(info.config)
    model_spaces = architecture.preprocessor(info.spaces).spaces
    network = build_network(model_spaces, architecture, info.config.seed)
    variables = network.named_weights()
    if isinstance(weights, list):
        variables = {f"variable {i}": variable for i, variable in enumerate(network.variables)}
        weights = {f"variable {i}": array for i, array in enumerate(weights)}
    with reporting_torso_mismatch(info.config.torso):
        assign_arrays(variables, weights)
    return network


def step_function(
    network: ActorCritic, env_spaces: EnvSpaces, preprocessor: Preprocessor | None = None
) -> Any:
    """Returns `step(observations, state, noise)`, a pure `tf.function` for any batch size."""
    observation_specs = {
        leaf.name: tf.TensorSpec((None, *leaf.shape), leaf.dtype, leaf.name)
        for leaf in (*env_spaces.observations, *network.extra_inputs)
    }
    state_spec = tf.TensorSpec((None, network.state_size), name="state")
    noise_spec = tf.TensorSpec((None, network.distribution.size), name="noise")

    @tf.function(input_signature=[observation_specs, state_spec, noise_spec], autograph=False)
    def step(observations: Tensors, state: tf.Tensor, noise: tf.Tensor) -> Tensors:
        inputs_are_finite = _are_finite([*observations.values(), state, noise])
        noise = tf.where(tf.abs(noise) < np.inf, noise, GREEDY_NOISE)
        if preprocessor is not None:
            observations = observations | preprocessor.in_graph(observations, tf)
        # The client starts an episode by sending a state of zeros, so nothing needs clearing.
        decision = network.decide(observations, tf.zeros_like(state[:, 0], tf.bool), state, noise)
        # An exported graph cannot raise an error, and a clip or a ReLU may hide a NaN. So a value
        # of NaN is how the client learns that an input was not finite.
        value = tf.where(inputs_are_finite, decision.value, np.nan)
        outputs = decision.actions | {"state": decision.state, "value": value}
        if isinstance(env_spaces.action_space, spaces.Discrete):
            outputs["probabilities"] = tf.nn.softmax(decision.parameters)
        return outputs

    return step


def _are_finite(tensors: list[tf.Tensor]) -> tf.Tensor:
    """Returns, for each row of the batch, whether all its numbers are finite.

    This uses only operations that ONNX and LiteRT have. The comparison has to be `<`, because `<=`
    is converted to "not greater" in ONNX, which is true of NaN.
    """
    counts = []  # of the numbers in each row that are not finite
    for x in (tf.cast(x, tf.float32) for x in tensors if x.dtype.is_floating):
        numbers = tf.reshape(x, [-1, math.prod(x.shape[1:])])
        counts.append(tf.reduce_sum(1 - tf.cast(tf.abs(numbers) < np.inf, tf.float32), 1))
    return tf.add_n(counts) < 0.5


def raw_step_function(network: ActorCritic, info: PolicyInfo) -> Any:
    """Returns a `step_function` that includes preprocessing, and so takes raw observations."""
    preprocessor = Architecture.of(info.config).preprocessor(info.spaces)
    return step_function(network, info.spaces, preprocessor)
