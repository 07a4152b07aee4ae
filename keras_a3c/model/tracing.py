"""Traces a function once, and calls it cheaply from then on."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf


class TracedOnce:
    """A `tf.function` fixed to the structure, shapes and dtypes of its first call.

    It cannot retrace. It also skips the matching of arguments to traces, which costs more
    than a small network's whole step.
    """

    def __init__(self, function: Callable[..., Any], *, jit_compile: bool) -> None:
        self._function = function
        self._jit_compile = jit_compile
        self._graph: Any = None

    def __call__(self, *arguments: Any) -> Any:
        """Takes nested arrays or tensors, and returns what the function does, as tensors."""
        tensors = [tf.convert_to_tensor(leaf) for leaf in tf.nest.flatten(arguments)]
        if self._graph is None:

            def flat(*leaves: tf.Tensor) -> Any:
                return self._function(*tf.nest.pack_sequence_as(arguments, leaves))

            function = tf.function(flat, jit_compile=self._jit_compile, autograph=False)
            self._graph = function.get_concrete_function(*tensors)
        return self._graph(*tensors)
