"""The cores and memory that this process may use: the machine's, or its container's if those are fewer."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil


def _cgroup_values(root: Path, controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in the named files, for this process's control group and each one above it."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, path = line.split(":", 2)
        # Version 2 has one tree, with no name; version 1 has one for each controller.
        if controllers and controller not in controllers.split(","):
            continue
        group = Path(path.lstrip("/"))
        for folder in (root / "sys/fs/cgroup" / controllers / part for part in (group, *group.parents)):
            with contextlib.suppress(OSError, ValueError):  # No such file, or the word `max`.
                yield [int(word) for name in names for word in (folder / name).read_text().split()]


def usable_memory(root: Path = Path("/")) -> int:
    files = ("memory.max", "memory.limit_in_bytes")
    limits = [limit for name in files for (limit,) in _cgroup_values(root, "memory", name)]
    return min([int(psutil.virtual_memory().total), *limits])


def usable_cores(root: Path = Path("/")) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = (
        *_cgroup_values(root, "cpu", "cpu.max"),
        *_cgroup_values(root, "cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    )
    return min([cores, *(math.ceil(quota / period) for quota, period in quotas if quota > 0)])
