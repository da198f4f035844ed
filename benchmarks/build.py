"""Time to build the workload, beside nvcc and bare NVRTC. All get the same job count.

The rivals get their sources ready-rendered, and make neither signatures nor a package.
"""

import compileall
import itertools
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import aotc
from aotc.manifest.load import load_manifest
from aotc.manifest.render import Renderer
from aotc.manifest.variants import expand
from aotc.pipeline.execute.machine import default_worker_count
from aotc.toolchain.nvidia.installation import OWN_HEADERS, find_toolkit
from aotc.toolchain.nvidia.nvrtc import compile_program
from benchmarks.harness import aotc_build, print_setting, print_table, seconds_to_run, take_turns

WORKLOAD = Path(__file__).parent / "workload"
JOBS = default_worker_count()
ROUNDS = 5
EDITS = itertools.count(1)
ARCHITECTURES = ("80", "90", "120")
GENCODES = [
    "-gencode=arch=compute_80,code=sm_80",
    "-gencode=arch=compute_90,code=sm_90",
    "-gencode=arch=compute_120,code=[sm_120,compute_120]",
]


def rendered_variants():
    """The text and the entry of each."""
    manifest = load_manifest(WORKLOAD)
    renderer = Renderer(manifest)
    variants = [variant for kernel in manifest.kernels.values() for variant in expand(kernel)]
    return [(rendered.text, rendered.entry) for rendered in map(renderer.render, variants)]


def write_sources(folder, groups):
    """A file for each text, which instantiates that text's entries."""
    folder.mkdir()
    for number, (text, entries) in enumerate(groups):
        uses = "".join(f"(void*){entry}, " for entry in entries)
        (folder / f"{number}.cu").write_text(f"{text}\nvoid* instantiations[] = {{{uses}}};\n")
    # Largest first, as a kindness to nvcc.
    return sorted(folder.glob("*.cu"), key=lambda path: "cub/" not in path.read_text())


def with_nvcc(sources, *flags):
    def compile_one(source):
        command = ["nvcc", "-std=c++17", "--fatbin", f"-I{WORKLOAD}/include", *GENCODES, source]
        subprocess.run([*command, *flags], cwd=source.parent, check=True, capture_output=True)

    start = time.perf_counter()
    with ThreadPoolExecutor(JOBS) as pool:
        list(pool.map(compile_one, sources))
    return time.perf_counter() - start


def compile_with_nvrtc(text, entries, architecture):
    folders = [WORKLOAD / "include", *find_toolkit().include_dirs[len(OWN_HEADERS) :]]
    flags = ["-std=c++17", "--no-cache", f"-arch=sm_{architecture}", *(f"-I{f}" for f in folders)]
    output = compile_program("variant.cu", text, flags, entries, {})
    assert output.cubin, output.log


def with_nvrtc(groups):
    """A program for each text and architecture, the largest first."""
    groups = sorted(groups, key=lambda group: "cub/" not in group[0])
    jobs = [(*group, architecture) for group in groups for architecture in ARCHITECTURES]
    start = time.perf_counter()
    with ProcessPoolExecutor(JOBS) as pool:
        list(pool.map(compile_with_nvrtc, *zip(*jobs, strict=True)))
    return time.perf_counter() - start


def print_cub_sizes(project, source):
    """nvcc is told to compress as aotc does. By default it leaves machine code as it is."""
    compress = ["-Xfatbin=-compress-all", f"--compress-mode={find_toolkit().default_compression}"]
    with_nvcc([source], *compress)
    (ours,) = project.glob("build/*/*/sum_*.fatbin")
    sizes = [path.stat().st_size for path in (ours, source.with_suffix(".fatbin"))]
    print("The CUB kernel's fatbin has {:,} bytes, and nvcc's has {:,}.\n".format(*sizes))


def cold(project):
    for name in ("build", "cache"):
        shutil.rmtree(project / name, ignore_errors=True)
    return seconds_to_run(aotc_build(project, JOBS))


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
    variants = rendered_variants()
    by_text = {text: [e for t, e in variants if t == text] for text, _ in variants}
    each_alone = [(text, [entry]) for text, entry in variants]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        project = shutil.copytree(WORKLOAD, folder / "workload")
        rivals = {
            "aotc": partial(cold, project),
            "bare NVRTC": partial(with_nvrtc, by_text.items()),
        }
        if shutil.which("nvcc"):
            print(subprocess.check_output(["nvcc", "--version"], text=True).splitlines()[-2])
            apart = write_sources(folder / "apart", each_alone)
            together = write_sources(folder / "together", by_text.items())
            rivals["nvcc, a file per source"] = partial(with_nvcc, together)
            rivals["nvcc, a file per variant"] = partial(with_nvcc, apart)
        else:
            print("There is no nvcc on PATH, so it is left out.")
        rivals["NVRTC, a program per variant"] = partial(with_nvrtc, each_alone)
        print_setting()
        print_table(f"Cold, {JOBS} jobs on {os.cpu_count()} cores", take_turns(rivals, ROUNDS))
        if shutil.which("nvcc"):
            print_cub_sizes(project, together[0])
        warm = {
            "starting Python": partial(seconds_to_run, [sys.executable, "-c", ""]),
            "nothing to do": partial(seconds_to_run, aotc_build(project, JOBS)),
            "every job cached, no package": partial(without_its_package, project),
            "one source edited, less its compiles": partial(after_an_edit, project),
        }
        print_table("Warm", take_turns(warm, 3 * ROUNDS))


if __name__ == "__main__":
    main()
