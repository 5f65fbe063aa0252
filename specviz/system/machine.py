"""What this process may use of the machine, and what to call it. Imports no torch."""

import ctypes
import math
import os
import platform
import re
from contextlib import suppress
from pathlib import Path

import psutil

_CGROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def cpu_share(cgroup: Path = _CGROUPS, membership: Path = _MEMBERSHIP) -> int:
    """The cores that are really ours. A container or a job reports the host's, and spare threads only fight.

    A part of a core gets no thread, since a pass waits for its slowest one.
    """
    limits: list[float] = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    with suppress(KeyError, ValueError):
        limits.append(float(os.environ["CPU_CORES"]))  # set on a Space
    for folder in _own_cgroups("cpu", cgroup, membership):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):
                quota, period = " ".join((folder / name).read_text() for name in names).split()
                limits.append(int(quota) / int(period))
    return max(1, math.floor(min(limit for limit in limits if limit > 0)))


def memory(cgroup: Path = _CGROUPS, membership: Path = _MEMBERSHIP) -> int:
    """The bytes of memory that we may use. A container or a job reports the host's, but stalls or dies at its limit."""
    limits = [int(psutil.virtual_memory().total)]
    for folder in _own_cgroups("memory", cgroup, membership):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):
                limits.append(int((folder / name).read_text()))
    return min(limits)


def _own_cgroups(controller: str, root: Path, membership: Path) -> set[Path]:
    """The folders of this process's cgroup and of all those above it, since a limit on any of them holds for it.

    Version 2 of cgroups has one tree, listed with no controller. Version 1 has a tree for each controller.
    """
    folders = {root, root / controller}
    with suppress(OSError, ValueError):
        for line in membership.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                tree, own = root / controller if controllers else root, Path(path.lstrip("/"))
                folders |= {tree / each for each in (own, *own.parents)}
    return folders


def cpu_name() -> str:
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return " ".join(re.sub(r"\(R\)|\(TM\)|CPU|Processor|@.*|\d+-Core", "", found[1]).split())
    return platform.processor() or platform.machine()


def keep_freed_memory() -> None:
    """glibc hands each large tensor back to the system when freed, and faulting it in again is slow."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(mmap_max, 0)
