"""Time to build the manifests of heavy/, beside nvcc and bare NVRTC. It needs nvidia-cutlass."""

import compileall
import os
import shutil
import tempfile
from functools import partial
from pathlib import Path

import aotc
from benchmarks.harness import print_setting, print_table, take_turns
from benchmarks.rivals import JOBS, Workload, cold, has_nvcc

HEAVY = Path(__file__).parent / "heavy"
ROUNDS = 3


def for_cub(folder, with_nvcc):
    workload = Workload(HEAVY / "cub")
    rivals = {
        "bare NVRTC": partial(workload.with_nvrtc, workload.each_source),
        "aotc": partial(cold, shutil.copytree(HEAVY / "cub", folder / "cub")),
    }
    if with_nvcc:
        files = workload.write(folder / "cub files", workload.each_source)
        rivals["nvcc"] = partial(workload.with_nvcc, files)
    return rivals


def for_cutlass(folder, with_nvcc):
    workload, rivals = Workload(HEAVY / "cutlass"), {}
    if with_nvcc:
        files = workload.write(folder / "cutlass files", workload.each_source)
        rivals["nvcc"] = partial(workload.with_nvcc, files, "--expt-relaxed-constexpr")
        project = shutil.copytree(HEAVY / "cutlass", folder / "under nvcc")
        with open(project / "kernels.toml", "a") as manifest:
            manifest.write('compiler = "nvcc"\n')
        same_nvcc = {**os.environ, "CUDACXX": shutil.which("nvcc")}
        rivals['aotc, compiler = "nvcc"'] = partial(cold, project, env=same_nvcc)
    rivals["aotc"] = partial(cold, shutil.copytree(HEAVY / "cutlass", folder / "cutlass"))
    # CUTLASS does not compile under NVRTC without a standard library.
    rivals["bare NVRTC, with aotc's headers"] = partial(
        workload.with_nvrtc, workload.each_source, stand_ins=True
    )
    return rivals


def main():
    compileall.compile_dir(Path(aotc.__file__).parent, quiet=1)  # as pip does
    with_nvcc = has_nvcc()
    print_setting()
    for name, rivals_for in {"cub": for_cub, "cutlass": for_cutlass}.items():
        with tempfile.TemporaryDirectory() as folder:
            seconds = take_turns(rivals_for(Path(folder), with_nvcc), ROUNDS)
        print_table(f"heavy/{name}, cold, {JOBS} jobs on {os.cpu_count()} cores", seconds)


if __name__ == "__main__":
    main()
