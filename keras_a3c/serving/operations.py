"""Refuses a SavedModel whose graph could do more than compute, before TensorFlow loads it.

A graph is a program, with operations that read and write files, print, or call Python. An export of
ours has only arithmetic, variables, random numbers and control flow.
"""

import re
from pathlib import Path
from typing import Any

from tensorflow.core.framework import types_pb2
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow.python.framework import op_def_registry

from keras_a3c.errors import ConfigError
from keras_a3c.storage.reading import reading

# The operations with state, or with an attribute of free text, that are known to be harmless.
_HARMLESS = {
    *("VarHandleOp", "ReadVariableOp", "AssignVariableOp", "ResourceGather", "DisableCopyOnRead"),
    *("RandomUniform", "RandomStandardNormal", "Einsum", "Assert"),
    *("PartitionedCall", "StatefulPartitionedCall", "If", "While", "StatelessIf", "StatelessWhile"),
}


def check_operations(export: Path) -> None:
    """Raises `ConfigError` if loading or calling the SavedModel could run any other operation."""
    with reading(file := export / "saved_model.pb"):
        [meta_graph] = saved_model_pb2.SavedModel.FromString(file.read_bytes()).meta_graphs
    library = meta_graph.graph_def.library
    used = {node.op for node in meta_graph.graph_def.node}
    for function in library.function:
        if not _is_unused_saver(function, meta_graph):
            restores = _restores_own_variables(function, meta_graph)
            used |= {node.op for node in function.node_def} - ({"RestoreV2"} if restores else set())
    names = {function.signature.name for function in library.function}
    if found := sorted(op for op in used if not _is_harmless(op, names)):
        raise ConfigError(
            f"{export} has the operations {', '.join(found):.200}, which can reach outside the "
            "model, and which keras-a3c does not write. If you trust where it came from, pass "
            "--trust, or trust=True."
        )


def _is_unused_saver(function: Any, meta_graph: Any) -> bool:
    """Whether it is the function that would save the variables, and nothing can lead to it."""
    caller = _only_caller(function, meta_graph, meta_graph.saver_def.save_tensor_name)
    if caller is None:
        return False
    pattern = re.compile(re.escape(caller.name.encode()) + rb"(?!_\d)")
    uses = [name.encode() for node in meta_graph.graph_def.node for name in node.input]
    uses += [meta_graph.saver_def.restore_op_name.encode()]
    for roots in (meta_graph.signature_def, meta_graph.collection_def):
        uses += [each.SerializeToString() for each in roots.values()]
    return not any(map(pattern.search, uses))


def _restores_own_variables(function: Any, meta_graph: Any) -> bool:
    """Whether it is the function that restores the variables, from the loader's own file."""
    saver = meta_graph.saver_def
    caller = _only_caller(function, meta_graph, saver.restore_op_name)
    if caller is None or caller.input[:1] != [saver.filename_tensor_name.partition(":")[0]]:
        return False
    argument = [each.name for each in function.signature.input_arg[:1]]
    return all(node.input[:1] == argument for node in function.node_def if node.op == "RestoreV2")


def _only_caller(function: Any, meta_graph: Any, tensor: str) -> Any:
    """Returns the main graph's node that gives `tensor`, if it alone refers to `function`."""
    graph, name = meta_graph.graph_def, function.signature.name
    nodes = [node for node in graph.node if node.name == tensor.partition(":")[0]]
    if len(nodes) != 1 or "f" not in nodes[0].attr or nodes[0].attr["f"].func.name != name:
        return None
    # The name stands once in the function's own signature, and once in that node.
    return nodes[0] if meta_graph.SerializeToString().count(name.encode()) == 2 else None


def _is_harmless(name: str, functions: set[str]) -> bool:
    """An operation cannot name a file, a host or a function of Python unless it takes text."""
    definition: Any = op_def_registry.get(name)
    if definition is None:
        return name in functions
    takes_text = any(each.type == types_pb2.DT_STRING for each in definition.input_arg) or any(
        "string" in each.type and not each.HasField("allowed_values") for each in definition.attr
    )
    return name in _HARMLESS or not (definition.is_stateful or takes_text)
