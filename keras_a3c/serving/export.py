"""Writes a policy as a SavedModel that needs only TensorFlow."""

from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf

from keras_a3c.model.architecture import GREEDY_NOISE
from keras_a3c.model.network import ActorCritic
from keras_a3c.serving.description import describe_policy
from keras_a3c.serving.graph import raw_step_function
from keras_a3c.storage import exports
from keras_a3c.storage.checkpoint import Score
from keras_a3c.storage.formats import PolicyInfo


class Traced(NamedTuple):
    """An export's traced graphs. They refer to the network's variables, not to their values."""

    module: tf.Module
    signatures: dict[str, Any]


def trace_policy(network: ActorCritic, info: PolicyInfo) -> Traced:
    """Traces a policy's signatures, which can be done before the weights are final."""
    module = tf.Module()
    # The module has to hold the TensorFlow variables directly. If it holds only the Keras model, it
    # saves and loads, but the session loader and TensorFlow Serving fail with "Could not find
    # variable".
    module.model_variables = [variable.value for variable in network.variables]
    module.step = raw_step_function(network, info)
    greedy, sample = (_signature(module.step, greedy=flag) for flag in (True, False))
    return Traced(module, {"greedy": greedy, "sample": sample})


def export_policy(
    network: ActorCritic,
    info: PolicyInfo,
    folder: Path,
    score: Score | None = None,
    traced: Traced | None = None,
) -> Path:
    """Writes a SavedModel to `folder/<next version>/` atomically, and returns that path."""
    module, signatures = traced or trace_policy(network, info)
    signatures = signatures | {"serving_default": signatures["greedy" if info.greedy else "sample"]}
    with exports.staging(folder) as staged:
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        try:
            tf.saved_model.save(module, str(staged), signatures, options)
        except tf.errors.OpError as error:
            raise OSError(" ".join(error.message.split())) from error
        exports.write_policy_file(staged, describe_policy(network, info, score))
        return exports.publish_version(staged, folder)


def _signature(step: Any, *, greedy: bool) -> Any:
    """Wraps a `step_function` as a serving signature, which supplies the noise itself."""
    observation_specs, state_spec, noise_spec = step.input_signature

    def serve(**inputs: tf.Tensor) -> Any:
        state = inputs.pop("state")
        shape = [tf.shape(state)[0], noise_spec.shape[1]]
        return step(
            inputs, state, tf.fill(shape, GREEDY_NOISE) if greedy else tf.random.uniform(shape)
        )

    return tf.function(serve, autograph=False).get_concrete_function(
        state=state_spec, **observation_specs
    )
