"""Joins a Ray cluster that the user started, or says why it cannot. It never starts one."""

import atexit
import contextlib
import logging
import os
import socket
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future

from keras_a3c.console import say
from keras_a3c.errors import ConfigError
from keras_a3c.extras import require
from keras_a3c.settings.config import Config
from keras_a3c.settings.resolved import ResolvedConfig

_SECONDS_TO_CONNECT = 5.0
_SECONDS_TO_JOIN = 20.0
_SECONDS_FOR_NODES_TO_JOIN = 15.0
_SECONDS_TO_SCALE_UP = 900.0
# Ray ends a client from native code, so no handler of ours runs.
ENDED_BY_RAY = (
    "The trainer was killed. Ray does that when its head, or this machine's node, is lost. The "
    "same --run_dir resumes from the last checkpoint."
)


@contextlib.contextmanager
def joined_cluster(config: ResolvedConfig) -> Iterator[None]:
    """Connects to a cluster, unless the caller already has, and waits for a CPU per runner."""
    require("ray", "--runtime=ray")
    import ray

    with contextlib.ExitStack() as cleanup:
        if not ray.is_initialized():
            _join(_address(config))
            cleanup.callback(ray.shutdown)
        _wait_for_cpus(config.num_runners)
        yield


def _address(config: ResolvedConfig) -> str:
    if config.ray_address not in (None, "auto"):
        return str(config.ray_address)
    # Check the variable here, because Ray would start a cluster if its value were "local".
    try:
        return str(Config(ray_address=os.environ.get("RAY_ADDRESS") or "auto").ray_address)
    except ConfigError as error:
        raise ConfigError(f"The variable RAY_ADDRESS stands for {error}") from None


def _join(address: str) -> None:
    import ray

    refusal = f"Cannot join a Ray cluster at --ray_address={address}"
    if address != "auto":
        host, _, port = address.rpartition(":")
        try:  # Ray itself would try again for minutes
            socket.create_connection((host.strip("[]"), int(port)), _SECONDS_TO_CONNECT).close()
        except OSError as error:
            raise ConfigError(f"{refusal}: {error.strerror or error}.") from None
    joined: Future[object] = Future()

    def join() -> None:
        try:
            joined.set_result(ray.init(address, logging_level=logging.ERROR))
        except Exception as error:
            joined.set_exception(error)

    # Join on a thread, because `ray.init` has no time limit.
    threading.Thread(target=join, daemon=True).start()
    try:
        joined.result(_SECONDS_TO_JOIN)
    except TimeoutError:
        raise ConfigError(
            f"{refusal} within {_SECONDS_TO_JOIN:g} s. The port has to be the head's, and this "
            f"machine one of the nodes: run `ray start --address={address}` here first."
        ) from None
    except Exception as error:
        raise ConfigError(f"{refusal}: {' '.join(str(error).split())}") from error
    finally:
        if not joined.done():
            atexit.unregister(ray.shutdown)  # at exit, it would wait for the stuck thread


def _wait_for_cpus(runners: int) -> None:
    import ray

    def free_cpus() -> int:
        return int(ray.available_resources().get("CPU", 0))

    def shortage() -> str:
        return (
            f"--num_runners={runners} needs a CPU each, and the Ray cluster has {free_cpus()} "
            f"free of {ray.cluster_resources().get('CPU', 0):g}."
        )

    if free_cpus() >= runners:
        return
    seconds = _SECONDS_TO_SCALE_UP if _can_scale_up() else _SECONDS_FOR_NODES_TO_JOIN
    say(f"{shortage()} Waiting up to {seconds:g} s for more.")
    # An autoscaler adds nodes only for pending work, so a placement group asks for the CPUs.
    demand = ray.util.placement_group([{"CPU": 1}] * runners)
    try:
        ready, deadline = demand.ready(), time.monotonic() + seconds
        while not ray.wait([ready], timeout=0.5)[0]:
            if time.monotonic() > deadline:
                raise ConfigError(f"{shortage()} Add nodes, or use fewer runners.")
    finally:
        ray.util.remove_placement_group(demand)
    # `RayRuntime` takes every busy CPU for another program's, so wait until the group's are free.
    deadline = time.monotonic() + _SECONDS_TO_JOIN
    while free_cpus() < runners and time.monotonic() < deadline:
        time.sleep(0.1)


def _can_scale_up() -> bool:
    """Whether the cluster has an autoscaler that may add CPUs. Ray has no public way to ask."""
    import ray
    from ray._private.state import state

    max_cpus = (state.get_max_resources_from_cluster_config() or {}).get("CPU", 0)
    return bool(max_cpus > ray.cluster_resources().get("CPU", 0))
