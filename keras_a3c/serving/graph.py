"""Builds a policy as one TensorFlow function, from a raw observation to a valid action."""

from typing import Any

import numpy as np
import tensorflow as tf
from gymnasium import spaces

from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.leaves import Arrays
from keras_a3c.envs.spaces.preprocessing import Preprocessor
from keras_a3c.envs.spaces.privileged import policy_spaces
from keras_a3c.model.architecture import GREEDY_NOISE, Architecture
from keras_a3c.model.encoder import Tensors
from keras_a3c.model.network import ActorCritic, build_network
from keras_a3c.model.portable import count_not_finite
from keras_a3c.model.weights import assign_arrays, reporting_torso_mismatch
from keras_a3c.serving.roles import role_step, tensor_specs
from keras_a3c.serving.sets import checked_sets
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
    """Returns `step(observations, state, noise)`, a pure `tf.function` for any batch size.

    `env_spaces` need have no privileged entry.
    """
    specs = network.input_specs(env_spaces, padded=False)
    observation_specs = tensor_specs(specs)
    state_spec = tf.TensorSpec((None, network.state_size), name="state")
    noise_spec = tf.TensorSpec((None, network.distribution.size), name="noise")

    # A role's whole action is one entry of the joint action.
    whole = [leaf for leaf in env_spaces.actions if len(leaf.path) == bool(env_spaces.owners)]
    with_probabilities = {leaf.name for leaf in whole if isinstance(leaf.space, spaces.Discrete)}

    @tf.function(input_signature=[observation_specs, state_spec, noise_spec], autograph=False)
    def step(observations: Tensors, state: tf.Tensor, noise: tf.Tensor) -> Tensors:
        fixed = [x for name, x in observations.items() if None not in specs[name].shape]
        faults = [count_not_finite(x) for x in (*fixed, state, noise) if x.dtype.is_floating]
        observations, faults_of_sets = checked_sets(env_spaces, observations)
        noise = tf.where(tf.abs(noise) < np.inf, noise, GREEDY_NOISE)
        if preprocessor is not None:
            observations = observations | preprocessor.in_graph(observations, tf)
        observations = network.with_blanks(observations, tf.shape(state)[0])
        # The client starts an episode by sending a state of zeros, so nothing needs clearing.
        decision = network.decide(observations, tf.zeros_like(state[:, 0], tf.bool), state, noise)
        # An exported graph cannot raise an error, and a clip or a ReLU may hide a NaN. So a value
        # of NaN is how the client learns that an input could not be used.
        value = tf.where(tf.add_n([*faults, *faults_of_sets]) < 0.5, decision.own_value, np.nan)
        outputs = network.distribution.to_actions(decision.sample)
        outputs |= {"state": decision.state, "value": value}
        for name, logits in network.distribution.logits_by_name(decision.parameters).items():
            if name in with_probabilities:
                outputs[name.replace("action", "probabilities", 1)] = tf.nn.softmax(logits)
        return outputs

    return step


def raw_step_function(network: ActorCritic, info: PolicyInfo) -> Any:
    """Returns a `step_function` that includes preprocessing, and so takes raw observations."""
    preprocessor = Architecture.of(info.config).preprocessor(info.spaces)
    team_spaces = policy_spaces(info.spaces, info.config.privileged)
    step = step_function(network, team_spaces, preprocessor)
    return role_step(step, info) if info.role else step
