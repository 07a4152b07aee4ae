"""The pool's logic with fake workers, and the shared memory with real processes."""

import os
import subprocess
import sys
import time

import numpy as np
import pytest

from keras_a3c import TrainingError
from keras_a3c.runtime.failures import WorkerFailure
from keras_a3c.runtime.interface import Weights
from keras_a3c.runtime.local import shared_memory
from keras_a3c.runtime.pool import Pool, Supervisor


class FakeWorker:
    """A worker that answers each request at once with its job, unless it is `stuck`."""

    node = None

    def __init__(self, job):
        self.job, self.requests, self.stuck = job, 0, False

    def request(self):
        self.requests += 1

    def receive(self):
        count, self.requests = (0, self.requests) if self.stuck else (self.requests, 0)
        return [self.job] * count

    def heartbeat(self):
        return 1, True

    def stack_trace(self):
        return ""


class FakeRuntime:
    """A runtime of fake workers, on a clock that moves only while the trainer waits."""

    def __init__(self, monkeypatch, timeout=5, max_restarts=10):
        self.now, self.workers, self.warnings = 0.0, [], []
        monkeypatch.setattr(time, "monotonic", lambda: self.now)
        self.supervisor = Supervisor(timeout, max_restarts, self.warnings.append)
        self.pool = Pool(self, self.supervisor, ["a", "b"], lambda *job: job, queue_length=2)

    def start(self, job, queue_length):
        self.workers.append(FakeWorker(job))
        return self.workers[-1]

    def wait(self, timeout):
        self.now += timeout

    def stop(self, workers):
        pass


def test_a_worker_gets_no_further_ahead_than_its_queue_and_a_slow_one_holds_nobody_up(monkeypatch):
    runtime = FakeRuntime(monkeypatch)
    runtime.workers[1].stuck = True
    for _ in range(5):
        runtime.pool.fill(99)
        assert runtime.pool.take_from_each(0.1) == []
    assert [runtime.pool.take_any(0.1) for _ in range(3)] == [[(0, 0)], [(0, 0)], []]


def test_a_hung_worker_is_replaced_but_not_an_idle_one_or_after_the_machine_slept(monkeypatch):
    runtime = FakeRuntime(monkeypatch)
    for _ in range(100):  # nothing was asked for
        runtime.pool.take_any(0.1)
    runtime.workers[1].stuck = True
    runtime.pool.fill(1)
    runtime.pool.take_from_each(8 * 3600)  # the laptop's lid is closed
    for _ in range(40):
        runtime.pool.take_from_each(0.1)
    assert runtime.warnings == []
    taken = [runtime.pool.take_from_each(0.1) for _ in range(20)]
    assert runtime.warnings == ["b hung for longer than --runner_timeout=5 s. Replacing it."]
    assert [(0, 0), (1, 1)] in taken


def test_only_failures_within_ten_minutes_count(monkeypatch):
    runtime = FakeRuntime(monkeypatch, max_restarts=2)
    for now in (0, 400, 800, 1200):
        runtime.now = now
        runtime.supervisor.report("a", WorkerFailure("died"))
    with pytest.raises(TrainingError, match=r"--max_restarts=2 .* a died"):
        runtime.supervisor.report("a", WorkerFailure("died"))


def test_hangs_that_are_too_slow_to_fill_ten_minutes_still_end_the_run(monkeypatch):
    monkeypatch.setattr(FakeWorker, "receive", lambda _: [])
    runtime = FakeRuntime(monkeypatch, timeout=700, max_restarts=3)
    runtime.pool.fill(1)
    with pytest.raises(TrainingError, match="failures with no progress between"):
        for _ in range(20_000):
            runtime.pool.take_from_each(0.25)
    assert len(runtime.warnings) == 2 * 3


def test_a_lost_node_counts_once_however_many_runners_it_had(monkeypatch):
    runtime = FakeRuntime(monkeypatch, max_restarts=2)
    for node in ["10.0.0.1"] * 16 + ["10.0.0.2"] * 16:
        runtime.supervisor.report("a", WorkerFailure("was lost", node=node))
    runtime.now = 60
    with pytest.raises(TrainingError, match=r"a on 10\.0\.0\.1 was lost"):
        runtime.supervisor.report("a", WorkerFailure("was lost", node="10.0.0.1"))


WRITER = """
import itertools, sys, numpy as np
from keras_a3c.runtime.interface import Weights
from keras_a3c.runtime.local.shared_memory import WeightsBuffer
buffer = WeightsBuffer(int(sys.argv[1]))
for n in itertools.count(1):
    buffer.publish(Weights(n, n, np.full(200_000, n, np.float32)))
"""


@pytest.mark.slow
def test_a_reader_sees_whole_versions_while_they_are_written_and_after_the_writer_is_killed():
    file = shared_memory.new_file()
    buffer = shared_memory.WeightsBuffer(file)
    buffer.publish(Weights(0, 0, np.zeros(200_000, np.float32)))
    seen = set()
    with subprocess.Popen([sys.executable, "-c", WRITER, str(file)], pass_fds=[file]) as writer:
        try:
            while len(seen) < 500 and writer.poll() is None:
                weights = buffer.pull()
                assert (weights.vector == weights.version).all()
                seen.add(weights.version)
        finally:
            writer.kill()
    last = buffer.pull()
    assert len(seen) == 500 and last.version >= max(seen) and (last.vector == last.version).all()
    os.close(file)


def test_a_reader_that_the_writer_overtakes_reads_again(monkeypatch):
    buffer = shared_memory.WeightsBuffer(shared_memory.new_file())
    buffer.publish(Weights(0, 0, np.zeros(4, np.float32)))
    read = os.preadv

    def torn_read(descriptor, buffers, offset):
        monkeypatch.setattr(os, "preadv", read)
        read(descriptor, buffers, offset)
        for version in range(1, 5):
            buffer.publish(Weights(version, 0, np.full(4, version, np.float32)))
        read(descriptor, [memoryview(buffers[0])[-8:]], offset + len(buffers[0]) - 8)

    monkeypatch.setattr(os, "preadv", torn_read)
    assert buffer.pull().vector.tolist() == [4, 4, 4, 4]


def test_a_version_that_was_requested_outlasts_those_that_a_queue_lets_follow_it():
    buffer = shared_memory.WeightsBuffer(file := shared_memory.new_file(), max_lag=9)
    slots = []
    for version in range(30):
        buffer.publish(Weights(version, 0, np.full(4, version, np.float32)))
        slots.append(buffer.newest_slot)
    reader = shared_memory.WeightsBuffer(file)
    assert [reader.pull(slot).vector[0] for slot in slots[-10:]] == list(range(20, 30))
