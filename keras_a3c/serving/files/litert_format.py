"""Converts to LiteRT (formerly TensorFlow Lite) with built-in operations only, and runs it."""

import re
from typing import Any

import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from keras_a3c.serving.files.formats import Runtime, UnsupportedOps


def convert(function: Any) -> bytes:
    graph = function.get_concrete_function()
    # Without a module that owns the variables, the converter writes no signature, and the file's
    # inputs and outputs lose their names.
    owner = tf.Module()
    owner.held = list(graph.variables)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([graph], owner)
    try:
        return bytes(converter.convert())
    except Exception as error:  # the converter's exception class is private
        if names := re.findall(r"error: '(?:tf|tfl)\.(\w+)' op", str(error)):
            raise UnsupportedOps(names) from error
        raise


def load(content: bytes) -> Runtime:
    runner = Interpreter(model_content=content).get_signature_runner()
    return lambda inputs: runner(**inputs)
