"""How a build's time and memory grow with the number of variants, and of tables."""

import contextlib
import resource
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from aotc.pipeline.execute.machine import usable_cores
from benchmarks.harness import aotc_build, print_setting, seconds_to_run

PACKAGE = '[package]\nname = "many"\ntargets = ["sm_80", "sm_90"]\n'
BODY = "(float* x) { for (int i = 0; i < 8; ++i) *x += x[i * N + threadIdx.x]; }\n"


def table(name, source, entry, values=()):
    params = f"params = {{ N = {list(values)} }}\n" if values else ""
    return f'[kernels.{name}]\nsource = "{source}"\nentry = "{entry}"\n{params}'


def sources(values):
    text = "enum { N = {{ N }} };\n__global__ void sum" + BODY
    return {"sum.cu.j2": text, "kernels.toml": PACKAGE + table("sum", "sum.cu.j2", "sum", values)}


def instantiations(values):
    manifest = PACKAGE + table("sum", "sum.cu", "sum<{{ N }}>", values)
    return {"sum.cu": "template <int N> __global__ void sum" + BODY, "kernels.toml": manifest}


def tables(values):
    text = "".join(f"__global__ void sum{n}" + BODY.replace("N", str(n)) for n in values)
    manifest = PACKAGE + "".join(table(f"sum{n}", "sum.cu", f"sum{n}") for n in values)
    return {"sum.cu": text, "kernels.toml": manifest}


def processor_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure(files):
    """A cold build's seconds, peak memory and busy cores, and then a cached build's seconds."""
    with tempfile.TemporaryDirectory() as name:
        project = Path(name)
        for file, text in files.items():
            (project / file).write_text(text)
        command = aotc_build(project, usable_cores())
        start, used, peak = time.perf_counter(), processor_seconds(), 0
        build = psutil.Popen(command, stderr=subprocess.DEVNULL)
        while build.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(p.memory_info().rss for p in [build, *build.children()]))
            time.sleep(0.05)
        assert build.returncode == 0
        seconds = time.perf_counter() - start
        cores = (processor_seconds() - used) / seconds
        shutil.rmtree(project / "build")
        return seconds, peak / 2**20, cores, seconds_to_run(command)


def main():
    print_setting()
    print(f"{'':22}{'cold s':>8}{'ratio':>8}{'MiB':>8}{'cores':>8}{'cached s':>10}{'ratio':>8}")
    for kind in (sources, instantiations, tables):
        rows = {count: measure(kind(range(1, count + 1))) for count in (100, 1000)}
        for count, (cold, memory, cores, cached) in rows.items():
            print(
                f"{f'{count:,} {kind.__name__}':22}{cold:8.1f}{cold / rows[100][0]:8.1f}"
                f"{memory:8.0f}{cores:8.1f}{cached:10.2f}{cached / rows[100][3]:8.1f}"
            )


if __name__ == "__main__":
    main()
