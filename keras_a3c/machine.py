"""The cores, memory and threads of this process, taking a container's limits into account."""

import ctypes
import math
import os
import platform
import sys
from pathlib import Path

from keras_a3c.errors import ConfigError

_CGROUP = Path("/sys/fs/cgroup")


def check_platform() -> None:
    """Refuses Windows, which lacks the signals and the file locks that every command uses."""
    if sys.platform == "win32":
        raise ConfigError(
            "keras-a3c does not run on Windows itself. Run it in WSL, and to serve a policy on "
            "Windows, export an ONNX file there with `keras-a3c export RUN --output=policy.onnx`."
        )


def available_cores(cgroup: Path = _CGROUP) -> int:
    """Returns the number of cores that this process may use, within its container's CPU quota."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    quota = _limits(cgroup / "cpu.max") or _limits(
        cgroup / "cpu/cpu.cfs_quota_us", cgroup / "cpu/cpu.cfs_period_us"
    )
    return min(cores, math.ceil(quota[0] / quota[1])) if quota else cores


def available_memory(cgroup: Path = _CGROUP) -> int:
    """Returns the machine's memory in bytes, or the container's limit if that is lower."""
    limits = _limits(cgroup / "memory.max") + _limits(cgroup / "memory/memory.limit_in_bytes")
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *limits])


def processor_features() -> str:
    """Returns a text that differs between processors that run different machine code."""
    if sys.platform != "linux":
        return f"{platform.machine()} {platform.node()}"
    with open("/proc/cpuinfo") as file:
        return next((line for line in file if line.startswith(("flags", "Features"))), "")


def release_free_memory() -> None:
    """Makes glibc return freed memory to the system. After tracing, that can be 200 MB."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _limits(*files: Path) -> list[int]:
    """Returns the numbers in cgroup files, or [] if there is no limit: no file, "max" or -1."""
    words = [word for file in files if file.exists() for word in file.read_text().split()]
    return [int(word) for word in words] if all(word.isdigit() for word in words) else []


def has_one_thread() -> bool:
    """Returns whether this process has a single thread, and so is safe to fork. Linux only.

    A fork copies only the calling thread, so a lock that another thread holds is never released in
    the child.
    """
    return len(os.listdir("/proc/self/task")) == 1
