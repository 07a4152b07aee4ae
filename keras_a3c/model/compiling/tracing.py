"""Traces a function once, and calls it cheaply from then on."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from keras_a3c.machine import release_free_memory
from keras_a3c.model.compiling.executables import reusing_executables
from keras_a3c.model.compiling.graphs import NOT_CACHED, Graph, Identity

# Compiling takes about as long as XLA then saves on 2,000 gradient steps, or 400 with a warm cache.
# XLA rounds differently, so the cache must not decide when it takes over.
GRADIENTS_BEFORE_XLA = 1000
_ALIGNMENT = 64  # in bytes, of the memory that TensorFlow computes on
_ON_THE_CALLING_THREAD = "SINGLE_THREADED_EXECUTOR"


class TracedOnce:
    """A `tf.function` fixed to the structure, shapes and dtypes of its first call.

    Arguments cannot make it retrace. It also skips matching them to traces, which costs more
    than a small network's whole step.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        identity: Identity = NOT_CACHED,
        *,
        jit_compile: bool,
        xla_after: int = 0,
    ) -> None:
        """With `jit_compile`, XLA compiles after `xla_after` calls, so a short run is spared."""
        self._function, self._identity = function, identity
        self._calls_until_compiled = xla_after if jit_compile else math.inf
        self._graph: Graph | None = None

    def __call__(self, *arguments: Any) -> Any:
        """Calls the function on nested arrays or tensors, and returns its results as tensors."""
        tensors = [tf.convert_to_tensor(leaf) for leaf in tf.nest.flatten(arguments)]
        compile_now = self._calls_until_compiled <= 0
        self._calls_until_compiled = math.inf if compile_now else self._calls_until_compiled - 1
        if self._graph is not None and not compile_now:
            return self._graph(tensors)

        def flat(*leaves: tf.Tensor) -> Any:
            return self._function(*tf.nest.pack_sequence_as(arguments, leaves))

        if self._graph is None:
            signature = tf.nest.pack_sequence_as(arguments, _specs_of(tensors))
            self._graph = Graph.of(
                lambda: tf.function(flat, autograph=False).get_concrete_function(*tensors),
                self._identity.including(signature),
                compiled=compile_now,
            )
        else:
            self._graph = self._graph.compiled()
        with reusing_executables(self._graph):
            results = self._graph(tensors)
        release_free_memory()
        return results

    def count_calls(self, count: int) -> None:
        """Counts calls towards `xla_after` without making them."""
        self._calls_until_compiled -= count


class TracedStep:
    """A traced function from tensors to a list of tensors, which a runner calls at every step.

    A simulator's step leaves the CPU's caches cold, and then the Python around a call takes as
    long as a small network. So this calls the graph as one operation, and on the calling thread.
    """

    def __init__(
        self,
        function: Callable[..., list[tf.Tensor]],
        example: Sequence[Any],
        identity: Identity = NOT_CACHED,
        *,
        jit_compile: bool = False,
    ) -> None:
        def trace() -> Any:
            inner = tf.function(function, jit_compile=True, autograph=False)
            called = inner if jit_compile else function
            outer = tf.function(lambda *tensors: called(*tensors), autograph=False)
            # A graph with a loop, as in a Keras GRU, has to be traced for its executor.
            with tf.experimental.function_executor_type(_ON_THE_CALLING_THREAD):
                return outer.get_concrete_function(*example)

        self._graph = Graph.of(trace, identity.including(_specs_of(example), jit_compile))

    def __call__(self, tensors: list[tf.Tensor]) -> Any:
        graph = self._graph
        return tf.raw_ops.StatefulPartitionedCall(
            args=tensors + graph.captured,
            Tout=graph.dtypes,
            f=graph.name,
            executor_type=_ON_THE_CALLING_THREAD,
        )


def _specs_of(tensors: Sequence[Any]) -> list[str]:
    return [f"{each.dtype.name}{each.shape}" for each in tensors]


def cpu_tensor(array: np.ndarray) -> tf.Tensor:
    """Copies an array into a tensor, in a third of the time of `tf.constant`."""
    memory = np.empty(array.nbytes + _ALIGNMENT, np.uint8)
    aligned = np.ndarray(array.shape, array.dtype, memory, -memory.ctypes.data % _ALIGNMENT)
    aligned[...] = array
    return tf.experimental.dlpack.from_dlpack(aligned.__dlpack__())
