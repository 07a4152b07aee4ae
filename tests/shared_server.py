"""One fork server for all the runs of a test process, so that TensorFlow is imported only once.

Each worker first takes on what it would have inherited from a server of its own: the test's working
directory, environment variables, module path and standard error.
"""

import importlib
import os
import pickle
import socket
import sys
from unittest import mock

from keras_a3c.model.backend import claim_process_for_worker, import_tensorflow
from keras_a3c.runtime.local import fork_server, forking, shared_memory, worker
from keras_a3c.runtime.local.launching import spawn, worker_environment

_PRELOADED = (
    "keras_a3c.runtime.runner",
    "keras_a3c.training.selection.worker",
    "keras_a3c.model.step_backends",
    "ai_edge_litert.tools.flatbuffer_utils",
)


class SharedLauncher:
    def __init__(self):
        with mock.patch.object(forking, "spawn", lambda _, files: spawn(__name__, files)):
            self.forker = forking.Forker(fork_this_process=False)
        self.forker._inherited = None

    def launch(self, descriptors):
        inheritance = shared_memory.new_file()
        shared_memory.put(inheritance, pickle.dumps((os.getcwd(), worker_environment())))
        try:
            return self.forker.launch([inheritance, 2, *descriptors])
        finally:
            os.close(inheritance)

    def close(self):
        """Leaves the server open for the next run."""


def _inherit_and_work(descriptors, work=worker.main):
    inheritance, standard_error, *own = descriptors
    folder, variables = shared_memory.get(inheritance)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    sys.path[:] = variables["PYTHONPATH"].split(os.pathsep)
    for stream in (1, 2):
        os.dup2(standard_error, stream)
    work(own)


if __name__ == "__main__":
    claim_process_for_worker()
    import_tensorflow()
    for name in _PRELOADED:
        importlib.import_module(name)
    worker.main = _inherit_and_work
    fork_server.serve(socket.socket(fileno=int(sys.argv[1])))
    os._exit(0)
