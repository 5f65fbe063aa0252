"""What this process may use of the machine, and what to call it. Imports no torch."""

import ctypes
import math
import os
import platform
import re
from contextlib import suppress
from pathlib import Path

import psutil


def cpu_share(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores that are really ours. A container reports the host's, and spare threads only fight."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    with suppress(KeyError, ValueError, OverflowError):
        limits.append(math.ceil(float(os.environ["CPU_CORES"])))  # set on a Space
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            quota, period = " ".join((cgroup / name).read_text() for name in names).split()
            limits.append(math.ceil(int(quota) / int(period)))
    return min(limit for limit in limits if limit > 0)


def memory(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The memory that we may use, in bytes. A container reports the host's, but is killed at its own limit."""
    limits = [int(psutil.virtual_memory().total)]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int((cgroup / name).read_text()))
    return min(limits)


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
