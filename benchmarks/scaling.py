"""How a cold build's time and memory grow with the number of variants."""

import contextlib
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from aotc.pipeline.execute.machine import default_worker_count
from benchmarks.harness import aotc_build, print_setting

MANIFEST = """
[package]
name = "many"
targets = ["sm_80", "sm_90"]

[kernels.sum]
source = "{source}"
entry = "{entry}"
params = {{ N = {values} }}
"""
BODY = "(float* x) { for (int i = 0; i < 8; ++i) *x += x[i * N + threadIdx.x]; }\n"
KINDS = {
    "sources": ("sum.cu.j2", "sum", "enum { N = {{ N }} };\n__global__ void sum" + BODY),
    "instantiations": ("sum.cu", "sum<{{ N }}>", "template <int N> __global__ void sum" + BODY),
}


def processor_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure(count, source, entry, text):
    """Seconds, the peak memory of all the processes together, and the cores that were busy."""
    with tempfile.TemporaryDirectory() as name:
        project = Path(name)
        values = list(range(1, count + 1))
        (project / source).write_text(text)
        (project / "kernels.toml").write_text(
            MANIFEST.format(source=source, entry=entry, values=values)
        )
        start, used, peak = time.perf_counter(), processor_seconds(), 0
        build = psutil.Popen(aotc_build(project, default_worker_count()), stderr=subprocess.DEVNULL)
        while build.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(p.memory_info().rss for p in [build, *build.children()]))
            time.sleep(0.05)
        assert build.returncode == 0
        seconds = time.perf_counter() - start
        return seconds, peak / 2**20, (processor_seconds() - used) / seconds


def main():
    print_setting()
    print(f"{'':22}{'s':>8}{'ratio':>8}{'MiB':>8}{'ratio':>8}{'cores':>8}")
    for kind, files in KINDS.items():
        rows = {count: measure(count, *files) for count in (100, 1000)}
        for count, (seconds, memory, cores) in rows.items():
            print(
                f"{f'{count:,} {kind}':22}{seconds:8.1f}{seconds / rows[100][0]:8.1f}"
                f"{memory:8.0f}{memory / rows[100][1]:8.1f}{cores:8.1f}"
            )


if __name__ == "__main__":
    main()
