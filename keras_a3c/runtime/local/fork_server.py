"""A process that imports TensorFlow once, runs nothing, and forks workers that share its memory.

A request is a message of file descriptors: a status pipe, followed by the worker's own descriptors.
Two numbers go back through the status pipe: the worker's process id, and later its exit status.
"""

import contextlib
import gc
import os
import select
import socket
import struct
import sys
from typing import NoReturn

import numpy as np

from keras_a3c.machine import has_one_thread
from keras_a3c.model.backend import claim_process_for_worker, import_tensorflow
from keras_a3c.runtime.local import worker
from keras_a3c.runtime.local.launching import command

STATUS_MESSAGE = struct.Struct("i")
_MAX_DESCRIPTORS = 253  # the most that Linux passes in one message
_POLL_SECONDS = 0.02


def serve(requests: socket.socket) -> None:
    """Forks a worker for each request, and reports exits, until the trainer is gone."""
    claim_process_for_worker()
    import_tensorflow()
    gc.freeze()  # otherwise each worker's garbage collector would write to every shared page
    status_pipes: dict[int, int] = {}  # by the worker's pid
    while True:
        if select.select([requests], [], [], _POLL_SECONDS)[0]:
            message, received, _, _ = socket.recv_fds(requests, 1, _MAX_DESCRIPTORS)
            if not message:
                return
            pipe, *descriptors = received
            safe_to_fork = has_one_thread()
            if not (pid := os.fork()):
                for descriptor in (requests.detach(), *status_pipes.values()):
                    os.close(descriptor)
                _become_worker(pipe, descriptors, new_interpreter=not safe_to_fork)
            for descriptor in descriptors:
                os.close(descriptor)
            status_pipes[pid] = pipe
        while status_pipes and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            pipe = status_pipes.pop(ended[0])
            _send_status(pipe, os.waitstatus_to_exitcode(ended[1]))
            os.close(pipe)


def _become_worker(pipe: int, descriptors: list[int], *, new_interpreter: bool) -> NoReturn:
    """Runs a worker in this forked process.

    The worker keeps the status `pipe` open, so that the trainer does not mistake the server's death
    for the worker's.

    Args:
        new_interpreter: replace the process with `exec`, because the server had other threads.
    """
    try:
        os.setpgid(0, 0)
        os.set_inheritable(pipe, False)
        _send_status(pipe, os.getpid())
        if new_interpreter:
            for descriptor in (pipe, *descriptors):
                os.set_inheritable(descriptor, True)
            os.execv(sys.executable, command(worker.__name__, descriptors))
        np.random.seed()  # Python reseeds its own generator after a fork, and NumPy does not
        worker.main(descriptors)
    finally:
        os._exit(1)


def _send_status(pipe: int, number: int) -> None:
    with contextlib.suppress(BrokenPipeError):
        os.write(pipe, STATUS_MESSAGE.pack(number))


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))
    os._exit(0)
