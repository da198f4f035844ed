"""How much of this machine a build may use. A container's limits count."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

import psutil

# Room for a compile over CUB, with some to spare.
_MEMORY_PER_WORKER = 1 << 30

_ROOT = Path("/")


def default_worker_count(root: Path = _ROOT) -> int:
    return max(1, min(usable_cores(root), usable_memory(root) // _MEMORY_PER_WORKER))


def default_memory_limit() -> int:
    """A job's limit: high enough for any viable compile, but below what gets the build killed."""
    return usable_memory(_ROOT) * 3 // 4


def usable_cores(root: Path) -> int:
    has_affinity = hasattr(os, "sched_getaffinity")
    limits = [len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1]
    for group in _control_groups(root, "cpu"):
        match _numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                limits.append(-(-quota // period))
    return min(limits)


def usable_memory(root: Path) -> int:
    limits = [int(psutil.virtual_memory().total)]
    for group in _control_groups(root, "memory"):
        limits += _numbers(group, "memory.max", "memory.limit_in_bytes")
    return min(limits)


def _control_groups(root: Path, controller: str) -> Iterator[Path]:
    """The folders of this process's cgroups and of their ancestors, for cgroup v2 and v1."""
    for line in _read(root / "proc/self/cgroup").splitlines() or ["0::/"]:
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            top = root / "sys/fs/cgroup" / (controllers and controller)
            group = Path(name.lstrip("/"))
            yield from (top / level for level in (group, *group.parents))


def _numbers(group: Path, *files: str) -> list[int]:
    """The numbers in a cgroup's files. `max` and `-1`, which mean no limit, are skipped."""
    return [int(word) for file in files for word in _read(group / file).split() if word.isdecimal()]


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
