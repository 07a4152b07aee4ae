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

_HEADER = 64
_LABEL = 256  # bytes before each vector of weights, for its version, step and task


def new_file() -> int:
    """Returns a descriptor that a child process can be given."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("keras-a3c")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def counters(descriptor: int) -> memoryview:
    """Maps the start of a file as 64-bit integers, each read and written whole."""
    if os.fstat(descriptor).st_size == 0:
        _write(descriptor, bytes(_HEADER), 0)
    return memoryview(mmap.mmap(descriptor, _HEADER)).cast("q")


def put(descriptor: int, pickled: bytes) -> None:
    """Fills a slot. The reader must not look until it has been told to."""
    _write(descriptor, pickled, 0)


def get(descriptor: int) -> Any:
    with mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ) as view:
        return pickle.loads(view)


class WeightsBuffer:
    """The latest weights, for one writer and any number of readers, with no lock.

    Versions go round a ring, and a counter names the newest whole one. A reader copies it,
    and tries again if the writer could have come round to it meanwhile. So a process killed
    at any moment holds nobody up, and nobody sees half a version.
    """

    _RING = 4

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._header = counters(descriptor)  # publications so far, bytes in each

    def publish(self, weights: Weights) -> None:
        label = pickle.dumps((weights.version, weights.step, weights.task))
        assert len(label) <= _LABEL
        record = label.ljust(_LABEL) + weights.vector.tobytes()
        self._header[1] = len(record)
        _write(self._descriptor, record, self._offset(self._header[0] + 1))
        self._header[0] += 1

    def pull(self) -> Weights:
        while True:
            newest = self._header[0]
            record = bytearray(self._header[1])
            os.preadv(self._descriptor, [record], self._offset(newest))
            if self._header[0] < newest + self._RING - 1:
                version, step, task = pickle.loads(record[:_LABEL])
                vector = np.frombuffer(record, np.float32, offset=_LABEL)
                return Weights(version, step, vector, task)

    def _offset(self, publication: int) -> int:
        return _HEADER + publication % self._RING * self._header[1]


def _write(descriptor: int, data: bytes, offset: int) -> None:
    view, done = memoryview(data), 0
    while done < len(view):
        done += os.pwrite(descriptor, view[done:], offset + done)
