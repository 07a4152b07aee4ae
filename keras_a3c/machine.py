"""What this process may use of the machine, container limits included."""

import ctypes
import math
import os
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")


def available_cores(cgroup: Path = _CGROUP) -> int:
    """The cores that this process may run on, or its container's CPU quota if that is less."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    quota = _numbers(cgroup / "cpu.max") or _numbers(
        cgroup / "cpu/cpu.cfs_quota_us", cgroup / "cpu/cpu.cfs_period_us"
    )
    return min(cores, math.ceil(quota[0] / quota[1])) if quota else cores


def available_memory(cgroup: Path = _CGROUP) -> int:
    """The machine's memory in bytes, or its container's limit if that is less."""
    limits = _numbers(cgroup / "memory.max") + _numbers(cgroup / "memory/memory.limit_in_bytes")
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *limits])


def release_free_memory() -> None:
    """Has glibc give back what tracing and compiling have freed, which can be 200 MB."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _numbers(*files: Path) -> list[int]:
    """The numbers in cgroup files. None if they are absent or say "max" or -1: no limit."""
    words = [word for file in files if file.exists() for word in file.read_text().split()]
    return [int(word) for word in words] if all(word.isdigit() for word in words) else []


def has_one_thread() -> bool:
    """For Linux. A fork copies one thread, and a lock that another holds stays held for good."""
    return len(os.listdir("/proc/self/task")) == 1
