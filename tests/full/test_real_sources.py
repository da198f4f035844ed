"""Other projects' CUDA, from the wheels in sources.txt. `make test-full` installs them."""

import re
import shutil
import sys
from pathlib import Path

import pytest

import aotc
from aotc.binary.mangling import source_name
from tests.nvcc import kernels_in, nvcc_ptx
from tests.project import HEADER, KERNEL

SOURCES = Path(sys.prefix) / "sources"
CUTLASS = 'include_dirs = ["python:cutlass_library/source/include"]'


@pytest.fixture(autouse=True)
def _installed(monkeypatch):
    monkeypatch.syspath_prepend(SOURCES)


@pytest.mark.parametrize(
    ("package", "at_least"),
    [("httomolibgpu", 5), ("nabu", 10), ("numba_cuda", 5), ("tike", 2), ("tomobar", 2)],
)
def test_what_nvcc_builds_builds_unchanged_with_the_same_kernels(project, package, at_least):
    project.write("k.cu", KERNEL)
    tables, expected = [], {}
    for index, path in enumerate(sorted((SOURCES / package).rglob("*.cu"))):
        try:
            kernels = kernels_in(nvcc_ptx(path, "-rdc=true"))
        except AssertionError:  # it needs its project's macros or headers
            continue
        source = f"python:{path.relative_to(SOURCES)}"
        expected[f"t{index}"] = sorted(map(source_name, kernels)) or ["k"]
        if kernels:
            tables.append(f'[modules.t{index}]\nsource = "{source}"\nrelocatable = true\n')
        else:
            tables.append(f'[modules.t{index}]\nsource = "k.cu"\nlink = ["{source}"]\n')
    assert len(tables) >= at_least
    project.write("kernels.toml", HEADER + "".join(tables))
    project.build("--keep-going")
    found = {}
    for row in aotc.inspect().functions:
        found.setdefault(row.kernel.partition(".")[0], []).append(source_name(row.symbol))
    assert {name: sorted(kernels) for name, kernels in found.items()} == expected


def test_init_on_a_whole_project(project):
    shutil.copytree(SOURCES / "nabu/cuda/src", project.root / "src")
    project.run("init", *sorted(project.root.glob("src/*.cu")))
    assert project.build("--target", "80")["variants"] >= 20


def test_a_cute_kernel_for_hopper(project):
    source = (Path(__file__).parent / "wgmma.cu").read_text()
    project.kernel(source, f'entry = "wgmma"\n{CUTLASS}', targets=["sm_90a", "compute_90a"])
    assert "warning" not in project.run("build").stderr
    assert "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16" in project.code()
    include = f"-I{SOURCES}/cutlass_library/source/include"
    assert kernels_in(project.code()) == kernels_in(nvcc_ptx("k.cu", include, "-arch=sm_90a"))
    assert project.compiles() == []


def test_a_cutlass_gemm(project):
    source = """
        #include <cub/block/block_reduce.cuh>
        #include <cutlass/cutlass.h>
        #include <cutlass/device_kernel.h>
        #include <cutlass/epilogue/thread/linear_combination.h>
        #include <cutlass/gemm/kernel/default_gemm_universal.h>

        using namespace cutlass;
        using Gemm = gemm::kernel::DefaultGemmUniversal<
            half_t, layout::RowMajor, ComplexTransform::kNone, 8,
            half_t, layout::ColumnMajor, ComplexTransform::kNone, 8,
            float, layout::RowMajor, float, arch::OpClassTensorOp, arch::Sm80,
            gemm::GemmShape<64, 64, 32>, gemm::GemmShape<32, 32, 32>, gemm::GemmShape<16, 8, 16>,
            epilogue::thread::LinearCombination<float, 4>,
            gemm::threadblock::GemmIdentityThreadblockSwizzle<>, 3,
            arch::OpMultiplyAdd>::GemmKernel;
    """
    project.kernel(source, f'entry = "cutlass::Kernel2<Gemm>"\n{CUTLASS}', targets=["compute_80"])
    project.build()
    assert re.search(r"mma\.sync\.aligned\.m16n8k16", project.code())
