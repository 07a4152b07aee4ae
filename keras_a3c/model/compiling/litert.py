"""Runs a function of some inputs and a network's weights in LiteRT, where the weights may change.

LiteRT is quick only with constant weights, which it rearranges for the CPU as it loads a model.
Converting a model takes a second, but loading one takes under a millisecond. So the function is
converted once, and new weights are written into the converted model, which is then loaded again.
"""

import json
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from keras_a3c import cache
from keras_a3c.machine import release_free_memory
from keras_a3c.model import portable
from keras_a3c.model.backend import standard_error_hidden
from keras_a3c.model.compiling.graphs import Identity

Spec = tuple[tuple[int, ...], np.dtype]  # an input's shape and dtype


class LiteRTFunction:
    """Call `set_weights` before the first call.

    Args:
        function: takes a tensor for each of `inputs`, and returns one tensor.
        weights: all the float32 Keras variables that it reads.
    """

    def __init__(
        self,
        function: Callable[..., tf.Tensor],
        inputs: Sequence[Spec],
        weights: Sequence[keras.Variable],
        identity: Identity,
    ) -> None:
        key = identity.including("LiteRT", inputs).key
        files = cache.fetch(key, lambda: _convert(function, inputs, weights))
        self._model = bytearray(files["model"])
        self._inputs, offsets, self._output = json.loads(files["layout"])
        self._places = []  # views of the model's bytes, each in the shape of its variable
        for weight, offset in zip(weights, offsets, strict=True):
            stored = np.ndarray(_stored_shape(weight), np.float32, self._model, offset)
            self._places.append(stored.transpose(np.argsort(_stored_axes(weight))))

    def set_weights(self, arrays: Sequence[np.ndarray]) -> None:
        for place, array in zip(self._places, arrays, strict=True):
            place[...] = array
        with standard_error_hidden():  # the interpreter announces itself
            self._interpreter = Interpreter(model_content=bytes(self._model), num_threads=1)
            self._interpreter.allocate_tensors()

    def __call__(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        interpreter = self._interpreter
        for index, array in zip(self._inputs, arrays, strict=True):
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return np.asarray(interpreter.get_tensor(self._output))


def _stored_axes(weight: keras.Variable) -> list[int]:
    """LiteRT wants a kernel's outputs on the first axis, and Keras has them on the last."""
    axes = list(range(len(weight.shape)))
    return axes[-1:] + axes[:-1] if weight.trainable else axes


def _stored_shape(weight: keras.Variable) -> list[int]:
    return [weight.shape[axis] for axis in _stored_axes(weight)]


def _convert(
    function: Callable[..., tf.Tensor], inputs: Sequence[Spec], weights: Sequence[keras.Variable]
) -> cache.Files:
    """The weights are inputs during the conversion, which would fold constants into each other."""

    def stateless(*tensors: tf.Tensor) -> tf.Tensor:
        # These cancel out against the transpositions that the converter adds.
        values = [
            tf.transpose(tensor, np.argsort(_stored_axes(weight))) if weight.ndim > 1 else tensor
            for weight, tensor in zip(weights, tensors[len(inputs) :], strict=True)
        ]
        given = list(zip(weights, values, strict=True))
        with keras.StatelessScope(given, initialize_variables=False), portable.tracing():
            return function(*tensors[: len(inputs)])

    every: list[Any] = [*inputs, *((_stored_shape(weight), np.float32) for weight in weights)]
    specs = [tf.TensorSpec(*each, name=f"input_{place}") for place, each in enumerate(every)]
    graph = tf.function(stateless, autograph=False).get_concrete_function(*specs)
    with standard_error_hidden():  # the converter announces itself
        content = tf.lite.TFLiteConverter.from_concrete_functions([graph]).convert()
    release_free_memory()
    return _with_constants(content, specs, len(inputs))


def _with_constants(content: bytes, specs: Sequence[tf.TensorSpec], kept: int) -> cache.Files:
    """Turns a model's inputs after the first `kept` into constants, and notes where they lie."""
    from ai_edge_litert import schema_py_generated as schema
    from ai_edge_litert.tools import flatbuffer_utils

    model = flatbuffer_utils.read_model_from_bytearray(bytearray(content))
    graph, first_buffer = model.subgraphs[0], len(model.buffers)
    by_name = {graph.tensors[index].name.decode(): int(index) for index in graph.inputs}
    indices = [by_name[spec.name] for spec in specs]
    for index, spec in zip(indices[kept:], specs[kept:], strict=True):
        graph.tensors[index].buffer = len(model.buffers)
        model.buffers.append(buffer := schema.BufferT())
        buffer.data = np.zeros(spec.shape.num_elements(), np.float32).view(np.uint8)
    graph.inputs, model.signatureDefs = indices[:kept], None
    packed = np.frombuffer(flatbuffer_utils.convert_object_to_bytearray(model), np.uint8)
    written = schema.Model.GetRootAs(packed)
    offsets = [
        written.Buffers(index).DataAsNumpy().ctypes.data - packed.ctypes.data
        for index in range(first_buffer, len(model.buffers))
    ]
    layout = [indices[:kept], offsets, int(graph.outputs[0])]
    return {"model": packed.tobytes(), "layout": json.dumps(layout).encode()}
