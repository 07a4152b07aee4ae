"""Hands the machine code that XLA compiles from one run to the next.

XLA keeps its executables in a folder, and fails if it cannot write there or if a file is damaged.
So its folder is in memory, and the files go through our own cache, which tolerates both.
"""

import contextlib
import os
from collections.abc import Iterator

import tensorflow as tf

from keras_a3c import cache
from keras_a3c.machine import processor_features
from keras_a3c.model.backend import XLA_FOLDER
from keras_a3c.model.compiling.graphs import LIBRARY_VERSIONS, Graph


@contextlib.contextmanager
def reusing_executables(graph: Graph) -> Iterator[None]:
    """Encloses the first call of a graph, in which XLA compiles it or its loops."""
    threads = tf.config.threading.get_intra_op_parallelism_threads()
    flags = [os.environ.get(name) for name in ("XLA_FLAGS", "TF_XLA_FLAGS")]
    key = cache.key_of(graph.digest, LIBRARY_VERSIONS, processor_features(), threads, flags)
    stored = cache.read(key)
    tf.io.gfile.makedirs(XLA_FOLDER)
    try:
        for name, content in stored.items():
            with tf.io.gfile.GFile(f"{XLA_FOLDER}/{name}", "wb") as file:
                file.write(content)
        yield
        if (names := set(tf.io.gfile.listdir(XLA_FOLDER))) - stored.keys():
            cache.write(key, {name: _content_of(name) for name in names})
    finally:
        for name in tf.io.gfile.listdir(XLA_FOLDER):
            tf.io.gfile.remove(f"{XLA_FOLDER}/{name}")


def _content_of(name: str) -> bytes:
    with tf.io.gfile.GFile(f"{XLA_FOLDER}/{name}", "rb") as file:
        return bytes(file.read())
