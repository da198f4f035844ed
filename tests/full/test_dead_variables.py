"""Libraries' unused constants are dropped, and nothing else changes."""

import subprocess

import pytest

from aotc.binary.cubin import read_cubin
from aotc.binary.fatbin import read_images
from aotc.manifest.model import Options
from aotc.ptx.fingerprints import Fingerprints
from aotc.toolchain.invoke import invoke
from aotc.toolchain.job import Unit
from aotc.toolchain.nvidia import dead_variables
from aotc.toolchain.nvidia.installation import find_toolkit
from aotc.toolchain.nvidia.nvcc_installation import find_nvcc

CUB = """
#include <cub/block/block_reduce.cuh>
extern "C" __global__ void k(float* x) {
  __shared__ cub::BlockReduce<float, 128>::TempStorage scratch;
  *x = cub::BlockReduce<float, 128>(scratch).Sum(x[threadIdx.x]);
}
"""
VARIABLES = """
#include <cuda/std/type_traits>
namespace mine { __device__ int only_for_the_host; }
namespace cutlass { __device__ int also_the_users; }
namespace cub { __device__ int dead, in_code, in_an_initializer; }
__device__ int* table[] = {&cub::in_an_initializer};
extern "C" __global__ void k(int* x) { *x = cub::in_code + cuda::std::is_same_v<int, int>; }
extern "C" __global__ void plain(float* x) { *x = expf(*x) * x[1] + x[2] / x[3]; }
"""


def compiled(text, target="sm_90", **options):
    output = invoke(Unit("k.cu", text, Options(**options), ("k",)), target)
    assert output.succeeded, output.log
    return output


def test_a_cub_fatbin_is_no_larger_than_nvccs(project):
    project.kernel(CUB, targets=["sm_90", "compute_90"]).build()
    (ours,) = project.package.rglob("*.fatbin")
    mode = find_toolkit().default_compression
    command = [find_nvcc(), "--fatbin", "-arch=sm_90", "-Xfatbin=-compress-all", "k.cu"]
    subprocess.run([*command, f"--compress-mode={mode}"], check=True)
    theirs = (project.root / "k.fatbin").read_bytes()
    assert [image.target for image in read_images(theirs)] == ["sm_90", "compute_90"]
    assert ours.stat().st_size <= len(theirs)


def test_what_is_used_or_is_the_users_stays(project):
    assert set(read_cubin(compiled(VARIABLES).cubin).variables) >= {
        "_ZN4mine17only_for_the_hostE",
        "_ZN7cutlass14also_the_usersE",
        "_ZN3cub7in_codeE",
        "_ZN3cub17in_an_initializerE",
        "table",
    }
    assert "_ZN3cub4deadE" not in compiled(VARIABLES).ptx


@pytest.mark.parametrize("target", ["sm_80", "sm_90a", "sm_120"])
@pytest.mark.parametrize(
    "options", [{}, {"fast_math": True, "max_registers": 24}, {"flags": ("--fmad=false",)}]
)
def test_the_second_run_assembles_as_the_first_would_have(project, monkeypatch, target, options):
    dropped = compiled(VARIABLES, target, **options)
    monkeypatch.setattr(dead_variables, "without_dead_variables", lambda p: p.modules[0].text)
    in_two_runs = compiled(VARIABLES, target, **options)
    monkeypatch.setattr(dead_variables, "is_worth_dropping", lambda unit: False)
    in_one_run = compiled(VARIABLES, target, **options)
    assert in_two_runs.cubin == in_one_run.cubin != dropped.cubin
    codes = (Fingerprints(each.program, each.cubin) for each in (dropped, in_one_run))
    assert len({code.of_machine_code("plain", is_linked=False) for code in codes}) == 1


@pytest.mark.parametrize("comment", [r"\r", r")__aotc\"", r"%%r1 $x {a|b} \\"])
def test_any_bytes_in_inline_assembly(project, comment):
    text = f'{VARIABLES}__global__ void odd() {{ asm volatile("// a {comment} b" ::); }}'
    assert "_Z3oddv" in read_cubin(compiled(text).cubin).functions


@pytest.mark.parametrize("flag", ["-g", "-c"])
def test_the_wrapper_never_reaches_the_cubin(project, flag):
    assert b"__aotc_before" not in compiled(VARIABLES, flags=(f"--ptxas-options={flag}",)).cubin
