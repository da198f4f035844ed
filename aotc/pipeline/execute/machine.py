"""How much of this machine a build may use. A container's limits count."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from pathlib import Path

import psutil

from aotc.runtime.platforms import core_count

_ROOT = Path("/")


def default_memory_limit() -> int:
    """A job's limit: high enough for any viable compile, but below what gets the build killed."""
    return usable_memory(_ROOT) * 3 // 4


def usable_cores(root: Path = _ROOT) -> int:
    limits = [core_count()]
    for group in _control_groups(root, "cpu"):
        match _numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                limits.append(-(-quota // period))
    return min(limits)


def usable_memory(root: Path) -> int:
    limits = (limit for _, limit in _memory_limits(root))
    return min(limits, default=int(psutil.virtual_memory().total))


def free_memory(root: Path = _ROOT) -> int:
    """How much more can be taken now, before something is killed or swapped out."""
    amounts = [int(psutil.virtual_memory().available)]
    for group, limit in _memory_limits(root):
        used = sum(_numbers(group, "memory.current", "memory.usage_in_bytes"))
        counts = dict(line.split()[:2] for line in _read(group / "memory.stat").splitlines())
        prefix = "total_" if "total_active_file" in counts else ""  # as cgroup v1 has it
        # Files' cached pages count as used, but are given up when memory is needed.
        cached = sum(int(counts.get(f"{prefix}{kind}active_file", 0)) for kind in ("", "in"))
        amounts.append(limit - used + cached)
    return min(amounts)


@functools.cache
def _memory_limits(root: Path) -> list[tuple[Path, int]]:
    total = psutil.virtual_memory().total
    return [
        (group, limit)
        for group in _control_groups(root, "memory")
        for limit in _numbers(group, "memory.max", "memory.limit_in_bytes")
        if limit < total
    ]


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
