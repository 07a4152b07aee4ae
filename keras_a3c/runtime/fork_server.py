"""A process that imports TensorFlow once, runs nothing, and forks workers that share its memory.

A request is a message of descriptors: a pipe for news, then the worker's own. The news is two
numbers, the worker's process id and later its exit status.
"""

import contextlib
import gc
import json
import os
import select
import socket
import struct
import sys
from typing import NoReturn

import numpy as np

from keras_a3c.machine import has_one_thread
from keras_a3c.model.backend import claim_process_for_worker, import_tensorflow
from keras_a3c.runtime import worker
from keras_a3c.runtime.launching import command

NEWS = struct.Struct("i")
_MOST_DESCRIPTORS = 253  # that Linux passes in one message
_SECONDS_BETWEEN_LOOKS = 0.02


def serve(requests: socket.socket) -> None:
    """Returns when the trainer has gone."""
    claim_process_for_worker()
    import_tensorflow()
    gc.freeze()  # or each worker's collections would write to every shared page
    news: dict[int, int] = {}  # by worker
    while True:
        if select.select([requests], [], [], _SECONDS_BETWEEN_LOOKS)[0]:
            message, received, _, _ = socket.recv_fds(requests, 1, _MOST_DESCRIPTORS)
            if not message:
                return
            pipe, *descriptors = received
            alone = has_one_thread()
            if not (pid := os.fork()):
                for descriptor in (requests.detach(), *news.values()):
                    os.close(descriptor)
                _become_worker(pipe, descriptors, afresh=not alone)
            for descriptor in descriptors:
                os.close(descriptor)
            news[pid] = pipe
        while news and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            pipe = news.pop(ended[0])
            _tell(pipe, os.waitstatus_to_exitcode(ended[1]))
            os.close(pipe)


def _become_worker(pipe: int, descriptors: list[int], *, afresh: bool) -> NoReturn:
    """The worker keeps `pipe` open, so that the server's death is not taken for its own."""
    try:
        os.setpgid(0, 0)
        os.set_inheritable(pipe, False)
        _tell(pipe, os.getpid())
        if afresh:
            for descriptor in (pipe, *descriptors):
                os.set_inheritable(descriptor, True)
            os.execv(sys.executable, command(worker.__name__, descriptors))
        np.random.seed()  # Python reseeds its own generator after a fork, and NumPy does not
        worker.main(descriptors)
    finally:
        os._exit(1)


def _tell(pipe: int, number: int) -> None:
    with contextlib.suppress(BrokenPipeError):
        os.write(pipe, NEWS.pack(number))


if __name__ == "__main__":
    serve(socket.socket(fileno=json.loads(sys.argv[1])[0]))
    os._exit(0)
