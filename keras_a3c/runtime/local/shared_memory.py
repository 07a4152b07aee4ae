"""Memory shared between processes, as files with no name.

The kernel frees such a file when its last holder ends, however it ends. It does not count
against a small /dev/shm, and running out of room is an error rather than a bus error.
"""

import mmap
import os
import pickle
import tempfile
from typing import Any

import numpy as np

from keras_a3c.runtime.interface import Weights

_HEADER_BYTES = 64  # the counters at the start of a file
_METADATA_BYTES = 256  # before each vector of weights, for its version, step and task


def new_file() -> int:
    """Creates an empty file in memory, and returns a descriptor to pass to child processes."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("keras-a3c")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def counters(descriptor: int) -> memoryview:
    """Maps the start of a file as 64-bit integers, each read and written atomically."""
    if os.fstat(descriptor).st_size == 0:
        put(descriptor, bytes(_HEADER_BYTES))
    return memoryview(mmap.mmap(descriptor, _HEADER_BYTES)).cast("q")


def put(descriptor: int, data: bytes, offset: int = 0) -> None:
    """Writes all of `data` to a file. There is no lock, so notify the reader only afterwards."""
    view, done = memoryview(data), 0
    while done < len(view):
        done += os.pwrite(descriptor, view[done:], offset + done)


def get(descriptor: int) -> Any:
    """Unpickles the object at the start of a file."""
    with mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ) as view:
        return pickle.loads(view)


class WeightsBuffer:
    """The latest weights, for one writer and any number of readers, with no lock.

    Versions are written to a ring of slots, and a counter names the newest complete version. A
    reader copies that slot, and tries again if the writer may have begun to overwrite it meanwhile.
    So a process that is killed at any moment blocks no other, and no reader sees half a version.
    """

    def __init__(self, descriptor: int, max_lag: int = 0) -> None:
        """The writer's `max_lag` is how many later versions a slot has to outlast."""
        self._descriptor = descriptor
        self._header = counters(descriptor)  # [versions published, bytes in a version, slots]
        self._header[2] = self._header[2] or 4 + max_lag

    @property
    def newest_slot(self) -> int:
        return self._header[0] % self._header[2]

    def publish(self, weights: Weights) -> None:
        metadata = pickle.dumps((weights.version, weights.step, weights.task))
        assert len(metadata) <= _METADATA_BYTES
        record = metadata.ljust(_METADATA_BYTES) + weights.vector.tobytes()
        self._header[1] = len(record)
        put(self._descriptor, record, self._offset(self._header[0] + 1))
        self._header[0] += 1

    def pull(self, slot: int | None = None) -> Weights:
        """Returns the newest version, or the one in a slot that the writer is sure to leave."""
        while True:
            newest = self._header[0]
            record = bytearray(self._header[1])
            os.preadv(self._descriptor, [record], self._offset(newest if slot is None else slot))
            if slot is not None or self._header[0] < newest + self._header[2] - 1:
                version, step, task = pickle.loads(record[:_METADATA_BYTES])
                vector = np.frombuffer(record, np.float32, offset=_METADATA_BYTES)
                return Weights(version, step, vector, task)

    def _offset(self, publication: int) -> int:
        return _HEADER_BYTES + publication % self._header[2] * self._header[1]
