"""Time to build the workload, beside nvcc and bare NVRTC. All get the same job count."""

import compileall
import itertools
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import aotc
from aotc.toolchain.nvidia.installation import find_toolkit
from benchmarks.harness import aotc_build, print_setting, print_table, seconds_to_run, take_turns
from benchmarks.rivals import JOBS, Workload, cold, has_nvcc

WORKLOAD = Path(__file__).parent / "workload"
ROUNDS = 5
EDITS = itertools.count(1)


def print_cub_sizes(workload, project, source):
    """nvcc is told to compress as aotc does. By default it leaves machine code as it is."""
    compress = ["-Xfatbin=-compress-all", f"--compress-mode={find_toolkit().default_compression}"]
    workload.with_nvcc([source], *compress)
    (ours,) = project.glob("build/*/*/sum_*.fatbin")
    sizes = [path.stat().st_size for path in (ours, source.with_suffix(".fatbin"))]
    print("The CUB kernel's fatbin has {:,} bytes, and nvcc's has {:,}.\n".format(*sizes))


def after_an_edit(project):
    """Changes a constant, so that the code is new too. Returns all but the time of its compiles."""
    source = project / "templates/softmax.cu"
    source.write_text(re.sub(r"-[\d.]+e38f", f"-2.{next(EDITS):05}e38f", source.read_text()))
    time.sleep(0.05)  # a file that is newer than a timer tick is not trusted
    start = time.perf_counter()
    lines = subprocess.run(aotc_build(project, JOBS), check=True, capture_output=True).stderr
    seconds = time.perf_counter() - start
    workers = [0.0] * JOBS
    for job in sorted(map(float, re.findall(rb"(?m)^\[.*: ([\d.]+)s$", lines)), reverse=True):
        workers[workers.index(min(workers))] += job
    return seconds - max(workers)


def without_its_package(project):
    shutil.rmtree(project / "build")
    return seconds_to_run(aotc_build(project, JOBS))


def main():
    compileall.compile_dir(Path(aotc.__file__).parent, quiet=1)  # as pip does
    workload = Workload(WORKLOAD)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        project = shutil.copytree(WORKLOAD, folder / "workload")
        rivals = {
            "aotc": partial(cold, project),
            "bare NVRTC": partial(workload.with_nvrtc, workload.each_source),
        }
        if has_nvcc():
            apart = workload.write(folder / "apart", workload.each_variant)
            together = workload.write(folder / "together", workload.each_source)
            rivals["nvcc, a file per source"] = partial(workload.with_nvcc, together)
            rivals["nvcc, a file per variant"] = partial(workload.with_nvcc, apart)
        rivals["NVRTC, a program per variant"] = partial(workload.with_nvrtc, workload.each_variant)
        print_setting()
        print_table(f"Cold, {JOBS} jobs on {os.cpu_count()} cores", take_turns(rivals, ROUNDS))
        if shutil.which("nvcc"):
            print_cub_sizes(workload, project, together[0])
        warm = {
            "starting Python": partial(seconds_to_run, [sys.executable, "-c", ""]),
            "nothing to do": partial(seconds_to_run, aotc_build(project, JOBS)),
            "every job cached, no package": partial(without_its_package, project),
            "one source edited, less its compiles": partial(after_an_edit, project),
        }
        print_table("Warm", take_turns(warm, 3 * ROUNDS))


if __name__ == "__main__":
    main()
