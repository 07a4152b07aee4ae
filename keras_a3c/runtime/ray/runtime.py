"""Workers as actors of a Ray cluster, which schedules them and carries weights and results."""

import contextlib
import itertools
import time
from collections.abc import Sequence
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from keras_a3c.console import warn
from keras_a3c.runtime.failures import WorkerFailure
from keras_a3c.runtime.interface import SECONDS_TO_CLOSE, JobSpec, Weights
from keras_a3c.runtime.ray.actor import JobHost, Status

_SECONDS_TO_FIND_A_CPU = 60.0
_Actor: Any = ray.remote(JobHost)


class RayWorker:
    """The trainer's handle on one actor.

    Attributes:
        calls: references to the pending calls, for results and for the actor's status.
    """

    def __init__(self, runtime: "RayRuntime", job: JobSpec) -> None:
        self._runtime, self._pickled_job = runtime, job.pickled()
        self.node: str | None = None  # unknown until the actor first answers
        self._received, self._beat, self._timeout_applies = 0, 0, False
        self._lost = False
        self._next_cpu_check = 1.0  # after this many seconds without a first answer
        self._start_actor("SPREAD", cpus=1)

    def request(self) -> None:
        self.calls.append(
            self.actor.run.remote(self._runtime.weights, self._runtime.keeps_versions)
        )

    def receive(self) -> list[Any]:
        results = []
        for call in [call for call in self.calls if call in self._runtime.answered]:
            self.calls.remove(call)
            self._last_answer_at = time.monotonic()
            answer = self._get(call)
            if isinstance(answer, Status):
                self._beat, self._timeout_applies, self.node = answer
                self._status_call = None
            else:
                results.append(answer)
                self._received, self._timeout_applies = self._received + 1, True
        seconds_silent = time.monotonic() - self._last_answer_at
        if self._status_call is None and seconds_silent > self._runtime.seconds_between_heartbeats:
            self._ask_status()
        if self.node is None and self.cpus and seconds_silent > self._next_cpu_check:
            self._next_cpu_check = seconds_silent + 1
            if self._runtime.is_full(seconds_silent):
                self._share_a_cpu()
        return results

    def heartbeat(self) -> tuple[int, bool]:
        return self._received + self._beat, self._timeout_applies

    def stack_trace(self) -> str:
        with contextlib.suppress(ray.exceptions.RayError):
            return str(ray.get(self.actor.stack_trace.remote(), timeout=1))
        self._lost = True
        return ""

    def ask_to_end(self) -> list[Any]:
        """Asks the actor to close its environments, and returns the calls to wait for."""
        return [] if self._lost or self.node is None else [self.actor.close.remote()]

    def _start_actor(self, strategy: Any, cpus: int) -> None:
        options = _Actor.options(num_cpus=cpus, scheduling_strategy=strategy)
        self.actor, self.cpus = options.remote(self._pickled_job), cpus
        self.calls: list[Any] = []
        self._last_answer_at = time.monotonic()
        self._ask_status()

    def _share_a_cpu(self) -> None:
        """Replaces an actor that finds no free CPU with one that reserves none, so the run goes on.

        It never goes to a node that offers no CPU, such as a small head.
        """
        nodes = [n["NodeID"] for n in ray.nodes() if n["Alive"] and n["Resources"].get("CPU")]
        if not nodes:
            raise WorkerFailure("has nowhere to run: no node that is left offers a CPU", fatal=True)
        warn("The Ray cluster has no free CPU, so a runner shares one.")
        requests = len(self.calls) - 1
        ray.kill(self.actor)
        node = nodes[self._runtime.next_turn() % len(nodes)]
        self._start_actor(NodeAffinitySchedulingStrategy(node, soft=False), cpus=0)
        for _ in range(requests):
            self.request()

    def _ask_status(self) -> None:
        # Send the weights too, so that a request queued behind a slow one does not use stale ones.
        weights = (
            self._runtime.weights
            if len(self.calls) > 1 and not self._runtime.keeps_versions
            else None
        )
        self._status_call = self.actor.status.remote(weights)
        self.calls.append(self._status_call)

    def _get(self, call: Any) -> Any:
        try:
            answer = ray.get(call, timeout=SECONDS_TO_CLOSE)
        except ray.exceptions.RayError as error:
            self._lost = True
            raise _describe_loss(error, self.node) from None
        if isinstance(answer, WorkerFailure):
            raise answer
        return answer


class RayRuntime:
    """The `Runtime` whose workers are Ray actors. Use it inside `joined_cluster`.

    Ray ends the actors if this process dies.

    Attributes:
        weights: a reference to the newest weights in the object store.
        answered: the calls that had finished at the last `wait`.
    """

    def __init__(self, runner_timeout: float | None, *, keeps_versions: bool = False) -> None:
        self.keeps_versions = keeps_versions  # a request gets the weights that it was made with
        self.seconds_between_heartbeats = min(1.0, (runner_timeout or 4.0) / 4)
        self.weights: Any = None
        self.answered: set[Any] = set()
        self.next_turn = itertools.count().__next__
        self._workers: list[RayWorker] = []
        self._cpus_of_others = _cpus(ray.cluster_resources()) - _cpus(ray.available_resources())

    def is_full(self, seconds_waited: float) -> bool:
        """Whether an actor that has not answered lacks a CPU, as opposed to starting slowly."""
        wanted = self._cpus_of_others + sum(worker.cpus for worker in self._workers)
        return wanted > _cpus(ray.cluster_resources()) or (
            seconds_waited > _SECONDS_TO_FIND_A_CPU and _cpus(ray.available_resources()) < 1
        )

    def publish(self, weights: Weights) -> None:
        self.weights = ray.put(weights)

    def start(self, job: JobSpec, queue_length: int) -> RayWorker:
        self._workers.append(RayWorker(self, job))
        return self._workers[-1]

    def wait(self, timeout: float) -> None:
        calls = [call for worker in self._workers for call in worker.calls]
        if not calls:
            time.sleep(timeout)
        elif timeout:
            ray.wait(calls, timeout=timeout)
        self.answered = set(ray.wait(calls, num_returns=len(calls), timeout=0)[0] if calls else ())

    def stop(self, workers: Sequence[RayWorker]) -> None:
        if closing := [call for worker in workers for call in worker.ask_to_end()]:
            ray.wait(closing, num_returns=len(closing), timeout=SECONDS_TO_CLOSE)
        for worker in workers:
            self._workers.remove(worker)
            ray.kill(worker.actor)

    def close(self) -> None:
        self.stop(list(self._workers))


def _cpus(resources: dict[str, float]) -> float:
    return resources.get("CPU", 0.0)


def _describe_loss(error: Exception, node: str | None) -> WorkerFailure:
    text = str(error)
    if "ModuleNotFoundError" in text:
        missing = text.rpartition("ModuleNotFoundError: ")[2].splitlines()[0]
        cause = f"cannot start: {missing}. Install keras-a3c on every node"
        return WorkerFailure(cause, text, fatal=True)
    return WorkerFailure(f"was lost ({type(error).__name__})", text, node=node)
