"""A traced function as plain data, which the cache can hand to a later run.

A graph that has just been traced takes the same path as one from the cache, so the two agree.
"""

import contextlib
import hashlib
import json
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import gymnasium
import keras
import numpy as np
import tensorflow as tf
from tensorflow.core.framework.function_pb2 import FunctionDefLibrary
from tensorflow.python.eager.context import context

from keras_a3c import cache

LIBRARY_VERSIONS = (
    *(library.__version__ for library in (gymnasium, keras, np, tf)),
    tf.version.GIT_VERSION,
)


class Identity(NamedTuple):
    """Tells a function from every other that would trace differently for the same arguments.

    Attributes:
        key: None for a function that has to be traced in each run, because it has the user's code.
        variables: all that the function may use, in an order that is the same in every process.
    """

    key: str | None = None
    variables: Sequence[tf.Variable] = ()

    def including(self, *facts: object) -> "Identity":
        """Returns the identity of a function that also depends on `facts`."""
        return self._replace(key=self.key and cache.key_of(self.key, *facts))


NOT_CACHED = Identity()


@contextlib.contextmanager
def recording_variables() -> Iterator[list[tf.Variable]]:
    """Yields a list, which gets each variable that is made inside the block."""
    variables = []

    def create(next_creator: Callable[..., tf.Variable], **arguments: Any) -> tf.Variable:
        variables.append(next_creator(**arguments))
        return variables[-1]

    with tf.variable_creator_scope(create):
        yield variables


class Graph:
    """A function's definitions, which TensorFlow knows by `name` for as long as this object lives.

    Attributes:
        captured: the tensors that it takes after its arguments, mostly the handles of variables.
        structure: how its results are nested.
        dtypes: those of its results.
    """

    def __init__(
        self, library: bytes, captured: Sequence[tf.Tensor], structure: Any, *, compiled: bool
    ) -> None:
        """The first function of `library` is the one to call. With `compiled`, XLA runs it."""
        self._library, self.captured, self.structure = library, list(captured), structure
        self.is_compiled = compiled
        self.source: object = None
        functions = FunctionDefLibrary.FromString(library).function
        # The process may have traced other functions that have the same names.
        self.digest = hashlib.sha256(library + bytes(compiled)).hexdigest()
        _rename(functions, f"graph_{self.digest[:24]}")
        if compiled:
            functions[0].attr["_XlaMustCompile"].b = True
        self.name = functions[0].signature.name
        self.dtypes = [tf.as_dtype(each.type) for each in functions[0].signature.output_arg]
        for function in functions:
            context().add_function_def(function)
            removal = weakref.finalize(self, context().remove_function, function.signature.name)
            removal.atexit = False

    @classmethod
    def of(cls, trace: Callable[[], Any], identity: Identity, *, compiled: bool = False) -> "Graph":
        """Takes the graph from the cache, or else from the concrete function that `trace` gives."""
        handles = [variable.handle for variable in identity.variables]
        if files := cache.read(identity.key):
            places, structure = json.loads(files["interface"])
            captured = [handles[place] for place in places]
            return cls(files["library"], captured, structure, compiled=compiled)
        traced = trace()
        inner = sorted(traced.graph.as_graph_def().library.function, key=lambda f: f.signature.name)
        library = FunctionDefLibrary(function=[traced.function_def, *inner])
        content = library.SerializeToString(deterministic=True)
        structure = tf.nest.map_structure(lambda _: 0, traced.structured_outputs)
        graph = cls(content, traced.captured_inputs, structure, compiled=compiled)
        if identity.key:
            place_of = {id(handle): place for place, handle in enumerate(handles)}
            interface = [[place_of[id(each)] for each in graph.captured], structure]
            cache.write(
                identity.key, {"library": content, "interface": json.dumps(interface).encode()}
            )
        else:
            graph.source = traced  # which owns any Python function that the graph calls
        return graph

    def compiled(self) -> "Graph":
        """Returns the same graph for XLA to run."""
        graph = Graph(self._library, self.captured, self.structure, compiled=True)
        graph.source = self.source
        return graph

    def __call__(self, tensors: list[tf.Tensor]) -> Any:
        inputs = tensors + self.captured
        results = context().call_function(self.name.encode(), inputs, len(self.dtypes))
        return tf.nest.pack_sequence_as(self.structure, results or [])


def _rename(functions: Sequence[Any], prefix: str) -> None:
    """Numbers the functions, in their signatures and wherever one refers to another."""
    names = {each.signature.name: f"{prefix}_{place}" for place, each in enumerate(functions)}
    for function in functions:
        function.signature.name = names[function.signature.name]
        for node in function.node_def:
            node.op = names.get(node.op, node.op)
            for value in node.attr.values():
                for called in (value.func, *value.list.func):
                    if called.name in names:
                        called.name = names[called.name]
