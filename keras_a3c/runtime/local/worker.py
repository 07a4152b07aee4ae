"""The main program of a local worker process."""

import contextlib
import faulthandler
import itertools
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Sequence

from keras_a3c.console import outlive_readers
from keras_a3c.model.backend import start_tensorflow_in_worker
from keras_a3c.runtime.failures import describe_failure
from keras_a3c.runtime.interface import SECONDS_TO_CLOSE, HeartbeatCounter
from keras_a3c.runtime.local import shared_memory
from keras_a3c.runtime.local.runtime import FAILURE, NEWEST, RESULT, Channels

_SECONDS_BETWEEN_SIGNALS = 0.1


def main(descriptors: Sequence[int]) -> None:
    """Runs the job for each request, until it fails or the trainer stops it. Never returns."""
    count = len(Channels._fields)
    channels, slots = Channels(*descriptors[:count]), descriptors[count:]
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    outlive_readers()
    faulthandler.enable(channels.stack, all_threads=False)
    faulthandler.register(signal.SIGUSR1, channels.stack, all_threads=False)
    threading.Thread(target=_await_shutdown, args=(channels.shutdown,), daemon=True).start()
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(_kill_process_group)
        try:
            start_tensorflow_in_worker()
            signal.signal(signal.SIGTERM, _interrupt)  # before this, there is nothing to close
            _serve(channels, slots, cleanup)
        except BaseException as error:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            failure = describe_failure(error)
            shared_memory.put(channels.failure, pickle.dumps(failure))
            os.write(channels.notices, FAILURE)


def _serve(channels: Channels, slots: Sequence[int], cleanup: contextlib.ExitStack) -> None:
    weights = shared_memory.WeightsBuffer(channels.weights)
    heartbeat = HeartbeatCounter(shared_memory.counters(channels.heartbeat))
    spec = shared_memory.get(channels.job)
    os.nice(spec.niceness)
    job = spec.create(heartbeat, cleanup)
    for slot in itertools.cycle(slots):
        if not (request := os.read(channels.requests, 1)):
            signal.pause()  # the trainer is gone, so `_await_shutdown` is about to send SIGTERM
        heartbeat.beat()
        pulled = weights.pull(None if request[0] == NEWEST else request[0])
        shared_memory.put(slot, pickle.dumps(job.run(pulled), pickle.HIGHEST_PROTOCOL))
        os.write(channels.notices, RESULT)


class _Terminated(BaseException):
    """Raised on SIGTERM. An environment's `except Exception` does not catch it."""


def _interrupt(*_: object) -> None:
    if not isinstance(sys.exception(), _Terminated):  # else the job is cleaning up already
        raise _Terminated("SIGTERM")


def _await_shutdown(shutdown: int) -> None:
    """Waits for the trainer to close the pipe, then interrupts the job, and later kills it.

    The signal is repeated, because one can be lost. It does not wake a thread that is just about
    to block, and a finalizer or an environment's bare `except` swallows the exception.
    """
    os.read(shutdown, 1)
    deadline = time.monotonic() + SECONDS_TO_CLOSE
    while time.monotonic() < deadline:
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
        time.sleep(_SECONDS_BETWEEN_SIGNALS)
    os.killpg(0, signal.SIGKILL)


def _kill_process_group() -> None:
    """Ends this process and whatever it started, without TensorFlow's slow teardown."""
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main([int(argument) for argument in sys.argv[1:]])
