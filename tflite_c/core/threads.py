"""How many threads a model should get."""

from __future__ import annotations

import math
import os
from contextlib import suppress

import numpy as np

from ..errors import ArgumentError

# Below this many multiply-adds each, waking threads costs more than they save.
_COST_PER_THREAD = 2_000_000
_MOST_BY_DEFAULT = 8
_MOST_THREADS = 256


def default_threads(cost: int) -> int:
    """For a model that takes about `cost` multiply-adds."""
    worthwhile = min(cost // _COST_PER_THREAD, _MOST_BY_DEFAULT)
    return min(worthwhile, usable_cores()) if worthwhile > 1 else 1


def thread_count(value: object, name: str = "threads") -> int:
    """A user's count of threads, checked."""
    if isinstance(value, (int, np.integer)) and 1 <= value <= _MOST_THREADS:
        return int(value)
    raise ArgumentError(
        f"{name} must be an integer from 1 to {_MOST_THREADS}, or None to have it chosen, "
        f"not {value!r}."
    )


def usable_cores() -> int:
    """The cores that this process may use, by its affinity and its cgroups' CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, int(min(cores or 1, cgroup_quota())))


def cgroup_quota(memberships: str = "/proc/self/cgroup", root: str = "/sys/fs/cgroup") -> float:
    """The tightest quota, in cores, on this process's cgroup and those above it."""
    quota = math.inf
    for line in _read(memberships).splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:
            files = ["{root}{group}/cpu.max"]
        elif "cpu" in controllers.split(","):
            files = ["{root}/cpu{group}/cpu.cfs_quota_us", "{root}/cpu{group}/cpu.cfs_period_us"]
        else:
            continue
        parts = group.rstrip("/").split("/")
        for depth in range(len(parts)):
            above = "/".join(parts[: depth + 1])
            text = " ".join(_read(file.format(root=root, group=above)) for file in files)
            limit = text.split()
            if limit and limit[0].isdigit():  # no limit reads "max" or "-1"
                quota = min(quota, int(limit[0]) / int(limit[1]))
    return quota


def _read(path: str) -> str:
    with suppress(OSError), open(path, "rb") as file:
        return os.fsdecode(file.read())
    return ""
