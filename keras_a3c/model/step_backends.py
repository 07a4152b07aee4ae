"""Two ways to call one step of the network from NumPy, for a batch of a fixed size.

A small network's arithmetic takes less time than TensorFlow needs to dispatch it. LiteRT runs the
same graph in a third of that time. TensorFlow is kept for convolutions, which LiteRT runs quickly
only with constant weights, and for the user's own layers, which LiteRT may lack.
"""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from keras_a3c import cache
from keras_a3c.envs.spaces.leaves import Arrays
from keras_a3c.model import portable
from keras_a3c.model.backend import standard_error_hidden
from keras_a3c.model.encoder import Tensors
from keras_a3c.model.graphs import Identity
from keras_a3c.model.network import ActorCritic
from keras_a3c.model.tracing import TracedStep, cpu_tensor

# Takes float32 `[B, N]` and the observations, and returns `[B, M]`.
Step = Callable[[tf.Tensor, Tensors], tf.Tensor]


class TensorFlowStep:
    """Runs `step` on the network's own variables. `shape` is that of its first argument."""

    def __init__(
        self, network: ActorCritic, step: Step, shape: tuple[int, int], identity: Identity
    ) -> None:
        self._specs = specs = network.input_specs(network.spaces, padded=True)
        self._step = TracedStep(
            lambda packed, *arrays: [step(packed, dict(zip(specs, arrays, strict=True)))],
            [tf.zeros(shape), *(tf.zeros((shape[0], *x.shape), x.dtype) for x in specs.values())],
            identity,
            jit_compile=network.suits_xla,
        )

    def read_weights(self) -> None:
        """Does nothing, because the step reads the variables itself."""

    def __call__(self, packed: np.ndarray, observations: Arrays) -> np.ndarray:
        arrays = [packed, *(observations[name] for name in self._specs)]
        return np.asarray(self._step(list(map(cpu_tensor, arrays)))[0].numpy())


class LiteRTStep:
    """Converts `step` once, with the weights as further inputs, so that they can change."""

    def __init__(
        self, network: ActorCritic, step: Step, shape: tuple[int, int], identity: Identity
    ) -> None:
        self._variables = variables = list(network.named_weights().values())
        self._read = TracedStep(
            lambda: list(map(tf.convert_to_tensor, variables)), [], network.identity("read weights")
        )
        specs = network.input_specs(network.spaces, padded=True)
        self._dtypes = _portable_dtypes(network)
        # LiteRT has no float64, so numbers that float32 would round are centred before the call.
        wide = {leaf.name for leaf in network.spaces.read_leaves if leaf.exceeds_float32}
        scalers = network.encoder.scalers
        self._centred = {id(scalers[name].centre_parts): name for name in wide & scalers.keys()}
        self._centres: Arrays = {}

        def stateless(packed: tf.Tensor, *tensors: tf.Tensor) -> tf.Tensor:
            weights = list(zip(variables, tensors[len(specs) :], strict=True))
            with keras.StatelessScope(weights, initialize_variables=False), portable.tracing():
                return step(packed, dict(zip(specs, tensors, strict=False)))

        inputs: list[Any] = [(shape, np.dtype(np.float32))]
        inputs += [((shape[0], *x.shape), self._dtypes[name]) for name, x in specs.items()]
        inputs += [(variable.shape, variable.dtype) for variable in variables]
        self._interpreter, (self._packed, *indices) = _interpreter_of(stateless, inputs, identity)
        self._observations = dict(zip(specs, indices, strict=False))
        self._weights = indices[len(specs) :]
        self._output = self._interpreter.get_output_details()[0]["index"]
        self.read_weights()

    def read_weights(self) -> None:
        for index, variable, tensor in zip(
            self._weights, self._variables, self._read([]), strict=True
        ):
            weight = np.asarray(tensor.numpy())
            if name := self._centred.get(id(variable)):
                self._centres[name] = weight.sum(axis=0, dtype=np.float64)
                weight = np.zeros_like(weight)
            self._interpreter.set_tensor(index, weight)

    def __call__(self, packed: np.ndarray, observations: Arrays) -> np.ndarray:
        interpreter = self._interpreter
        interpreter.set_tensor(self._packed, packed)
        for name, index in self._observations.items():
            array = observations[name]
            if name in self._centres:
                array = array - self._centres[name]
            interpreter.set_tensor(index, array.astype(self._dtypes[name], copy=False))
        interpreter.invoke()
        return np.asarray(interpreter.get_tensor(self._output))


def _portable_dtypes(network: ActorCritic) -> dict[str, np.dtype]:
    """Returns for each input a dtype that LiteRT has, and that the network reads alike."""
    read = {leaf.name: leaf.is_categorical for leaf in network.spaces.read_leaves}
    return {
        name: np.dtype(
            np.int64 if read.get(name) else np.float32 if name in read or x.shape else x.dtype
        )
        for name, x in network.input_specs(network.spaces, padded=True).items()
    }


def _interpreter_of(
    function: Any, inputs: list[Any], identity: Identity
) -> tuple[Interpreter, list[int]]:
    """Takes each input's shape and dtype. Also returns each input's index in the interpreter."""
    specs = [tf.TensorSpec(*each, name=f"input_{place}") for place, each in enumerate(inputs)]

    def convert() -> cache.Files:
        graph = tf.function(function, autograph=False).get_concrete_function(*specs)
        return {"model": tf.lite.TFLiteConverter.from_concrete_functions([graph]).convert()}

    with standard_error_hidden():  # the converter and the interpreter both announce themselves
        content = cache.fetch(identity.including("LiteRT", inputs).key, convert)["model"]
        interpreter = Interpreter(model_content=content, num_threads=1)
        interpreter.allocate_tensors()
    indices = {each["name"]: each["index"] for each in interpreter.get_input_details()}
    return interpreter, [indices[spec.name] for spec in specs]
