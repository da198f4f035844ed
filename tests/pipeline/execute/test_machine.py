"""A container's limits, read from made-up cgroup files."""

import os

import psutil
import pytest

from aotc.pipeline.execute import machine

GIB = 1 << 30


@pytest.fixture
def container(project, monkeypatch):
    """In a machine of 64 cores, and of 1,000 GiB with 900 free."""
    plenty = psutil.virtual_memory()._replace(total=1000 * GIB, available=900 * GIB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: plenty)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(64))

    def make(membership, files):
        project.write("proc/self/cgroup", membership)
        for name, value in files.items():
            project.write(f"sys/fs/cgroup/{name}", f"{value}\n")
        return project.root

    return make


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("3:cpu,cpuacct:/a", {"cpu/cpu.cfs_quota_us": 400, "cpu/cpu.cfs_period_us": 100}, 4),
        ("3:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100}, 64),
    ],
)
def test_the_cores(container, membership, files, expected):
    assert machine.usable_cores(container(membership, files)) == expected


@pytest.mark.parametrize(
    ("membership", "files", "usable", "free"),
    [
        ("0::/", {"memory.max": "max", "memory.current": GIB}, 1000, 900),
        (
            "0::/ci/job",
            {
                "ci/job/memory.max": "max",
                "ci/memory.max": 8 * GIB,
                "ci/memory.current": 7 * GIB,
                "ci/memory.stat": f"anon {4 * GIB}\nactive_file {GIB}\ninactive_file {2 * GIB}",
            },
            8,
            4,
        ),
        (
            "4:memory:/a\n2:pids:/",
            {
                "memory/a/memory.limit_in_bytes": 4 * GIB,
                "memory/a/memory.usage_in_bytes": 3 * GIB,
                "memory/a/memory.stat": f"active_file 0\ntotal_active_file {GIB}",
            },
            4,
            2,
        ),
    ],
)
def test_the_memory(container, membership, files, usable, free):
    root = container(membership, files)
    assert (machine.usable_memory(root), machine.free_memory(root)) == (usable * GIB, free * GIB)
