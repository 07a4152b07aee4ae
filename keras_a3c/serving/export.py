"""Writes a policy as a SavedModel that needs only TensorFlow."""

import functools
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.python.saved_model.fingerprinting_utils import write_fingerprint

from keras_a3c import cache
from keras_a3c.envs.spaces.space_json import spaces_to_json
from keras_a3c.model.architecture import GREEDY_NOISE
from keras_a3c.model.network import ActorCritic
from keras_a3c.serving.description import describe_policy
from keras_a3c.serving.graph import raw_step_function
from keras_a3c.serving.roles import role_step
from keras_a3c.storage import exports
from keras_a3c.storage.checkpoint import Score
from keras_a3c.storage.formats import PolicyInfo

_GRAPH_FILE = "saved_model.pb"


class Exporter:
    """Writes a network as a SavedModel, with whatever weights it has at that time.

    The graph's file does not depend on the weights, so it comes from the cache if it can.
    """

    def __init__(self, network: ActorCritic, info: PolicyInfo) -> None:
        self._network, self._info = network, info

    def prepare(self) -> None:
        """Does the slow tracing now, if it is likely to be needed."""
        if not cache.read(self._key(self._info)):
            _ = self._traced

    def write(self, info: PolicyInfo, folder: Path, score: Score | None = None) -> Path:
        """Writes to `folder/<next version>/` atomically, and returns that path."""
        with exports.staging(folder) as staged:
            try:
                if files := cache.read(self._key(info)):
                    self._save_with_graph(staged, files[_GRAPH_FILE])
                else:
                    self._save(staged, greedy=info.greedy)
                    cache.write(self._key(info), {_GRAPH_FILE: (staged / _GRAPH_FILE).read_bytes()})
            except tf.errors.OpError as error:
                raise OSError(" ".join(error.message.split())) from error
            exports.write_policy_file(staged, describe_policy(self._network, info, score))
            return exports.publish_version(staged, folder)

    def _key(self, info: PolicyInfo) -> str | None:
        facts = spaces_to_json(info.spaces), info.greedy, info.role
        return self._network.identity("export", *facts).key

    def _module(self) -> tf.Module:
        """The module has to hold the TensorFlow variables directly.

        If it holds only the Keras model, it saves and loads, but the session loader and TensorFlow
        Serving fail with "Could not find variable".
        """
        module = tf.Module()
        module.model_variables = [variable.value for variable in self._network.variables]
        return module

    @functools.cached_property
    def _traced(self) -> tuple[tf.Module, dict[str, Any]]:
        """A team's export also has each role's signatures, with the prefix `ROLE/`."""
        module, info = self._module(), self._info
        module.step = raw_step_function(self._network, info)
        steps = {"": module.step}
        for role in info.roles.names if info.roles.are_told_apart and not info.role else ():
            steps[f"{role}/"] = role_step(module.step, info.for_role(role))
        return module, {
            prefix + name: _signature(step, greedy=name == "greedy")
            for prefix, step in steps.items()
            for name in ("greedy", "sample")
        }

    def _save(self, path: Path, *, greedy: bool) -> None:
        module, signatures = self._traced
        default = "greedy" if greedy else "sample"
        chosen = (name for name in signatures if name.endswith(default))
        signatures = signatures | {
            x.removesuffix(default) + "serving_default": signatures[x] for x in chosen
        }
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(module, str(path), signatures, options)

    def _save_with_graph(self, path: Path, graph: bytes) -> None:
        (path / "assets").mkdir(parents=True)
        (path / _GRAPH_FILE).write_bytes(graph)
        tf.train.Checkpoint(root=self._module()).write(str(path / "variables" / "variables"))
        write_fingerprint(str(path))


def export_policy(
    network: ActorCritic, info: PolicyInfo, folder: Path, score: Score | None = None
) -> Path:
    """Writes a SavedModel to `folder/<next version>/` atomically, and returns that path."""
    return Exporter(network, info).write(info, folder, score)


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
