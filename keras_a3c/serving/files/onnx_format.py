"""Converts to ONNX with tf2onnx, and runs the result with onnxruntime."""

from collections.abc import Iterator
from typing import Any

import onnx
import onnxruntime
import tf2onnx

from keras_a3c.serving.files.formats import Runtime, UnsupportedOps

_OPSET = 17
# By default tf2onnx converts `tf.where` to a sum of products, which lets a NaN leak through from
# the branch that was not selected. This handler makes it use ONNX's `Where` instead.
_AS_WHERE = {"SelectV2": (lambda *_: None, ["Where"])}


def convert(function: Any) -> bytes:
    model, _ = tf2onnx.convert.from_function(
        function, function.input_signature, opset=_OPSET, custom_op_handlers=_AS_WHERE
    )
    # tf2onnx only logs an operation that it does not know, and leaves it in the graph.
    if unknown := [op for op in _operations(model.graph) if not onnx.defs.has(op)]:
        raise UnsupportedOps(unknown)
    for tensor in (*model.graph.input, *model.graph.output):
        tensor.type.tensor_type.shape.dim[0].dim_param = "batch"
    return bytes(model.SerializeToString())


def load(content: bytes) -> Runtime:
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, inputs), strict=True))


def _operations(graph: Any) -> Iterator[str]:
    """Yields the type of every operation in an ONNX graph, including its subgraphs."""
    for node in graph.node:
        yield node.op_type
        for attribute in node.attribute:
            yield from _operations(attribute.g)
