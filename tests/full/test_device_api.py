"""The functions that nvcc declares for device code with no include."""

import re

import numpy as np
import pytest

from tests.nvcc import nvcc
from tests.toolkit import needs_cuda_13

DEPENDENT = """
    __global__ void k(long long* x) {
      cudaGridDependencySynchronize();
      x[0] = x[1] + (long long)cudaGetCurrentGraphExec();
      ::cudaTriggerProgrammaticLaunchCompletion();
    }
"""
DEVICE_FUNCTION = re.compile(
    r"__attribute__\(\(device\)\)(?:__attribute__\s*\(\((?:[^()]|\([^()]*\))*\)\)|[^;{(])*?"
    r"(\w+)\s*\((?!\()"
)
# The undocumented parts of other functions, and the host's helpers for choosing a block's size.
LEFT_OUT = re.compile(
    r"__\w+(Atomic\w+|_impl|_helper|_power)|__(cuda|internal)\w+|cudaOccupancyMaxPotential\w+"
)
NOT_NAMES = {"_U", "delete", "new", "operator", "sizeof"}


def test_every_one_is_declared(project):
    project.write("empty.cu", "")
    declared = set(DEVICE_FUNCTION.findall(nvcc("-E", "-arch=sm_90", "empty.cu")))
    names = sorted(name for name in declared - NOT_NAMES if not LEFT_OUT.fullmatch(name))
    source = "".join(f"using ::{name};\n" for name in names)
    assert len(names) > 700
    kernel = "__global__ void k(int* n) { cudaGetDevice(n); }"
    assert project.kernel(f"namespace each {{\n{source}}}\n{kernel}").build()["variants"] == 1


@pytest.mark.parametrize("settings", ["", "std_headers = false", "debug = true", 'std = "c++11"'])
def test_a_dependent_launch_needs_no_link(project, settings):
    project.kernel(DEPENDENT, settings, targets=["compute_90"])
    assert "warning" not in project.run("build").stderr
    found = re.findall(r"griddepcontrol\.(\w+)", project.code())
    assert sorted(found) == ["launch_dependents", "wait"]


def test_it_runs_on_the_cpu(project, fresh_import):
    project.kernel(DEPENDENT, targets=["sm_90", "cpu"]).build()
    x = np.array([0, 7])
    fresh_import("build", "pkg").k(x, grid=1, block=1)
    assert x.tolist() == [7, 7]


def test_an_older_gpu_is_told_to_guard_it(project):
    message = project.kernel(DEPENDENT, targets=["sm_80"]).failure()
    assert "guard the code with __CUDA_ARCH__" in message
    assert "host code" not in message


def test_a_source_may_define_it_for_itself(project):
    source = """
        __device__ void cudaGridDependencySynchronize() { asm volatile("griddepcontrol.wait;"); }
        __global__ void k() { cudaGridDependencySynchronize(); }"""
    project.kernel(source, targets=["compute_90"]).build()
    assert "griddepcontrol.wait" in project.code()


@pytest.mark.parametrize(
    ("call", "symbol"),
    [
        ("cudaGraphSetConditional(*x, 1)", "cudaGraphSetConditional"),
        ("cudaGraphLaunch((cudaGraphExec_t)*x, cudaStreamGraphTailLaunch)", "cudaGraphLaunch"),
        ('__assert_fail("no", "k.cu", 1, "k")', "__assertfail"),
        pytest.param(
            "*x = make_long4_32a(1, 2, 3, 456).w", "456", marks=needs_cuda_13("it has the type")
        ),
    ],
)
def test_others_that_need_no_link(project, call, symbol):
    project.kernel(f"__global__ void k(long* x) {{ {call}; }}", targets=["compute_90"])
    assert "warning" not in project.run("build").stderr
    assert symbol in project.code()


@pytest.mark.parametrize("compiler", ["nvrtc", "nvcc"])
@pytest.mark.parametrize("before", ["", "cudaGridDependencySynchronize();"])
def test_the_device_runtime_is_linked_for_a_kernel_that_calls_it(project, compiler, before):
    source = f"__global__ void k(int* x) {{ {before} cudaMemsetAsync(x, 0, 4, 0); }}"
    project.kernel(source, f'compiler = "{compiler}"', targets=["sm_90", "compute_90"])
    assert "otherwise calls the device runtime" in project.run("build").stderr


CHILD = "__global__ void child(int* y) { *y = 1; }\n"
LAUNCHES = "__global__ void k(int* y) { child<<<1, 1>>>(y); }\n"
CALLS = "__global__ void k(int* y) { helper(y); }\n"
CLEARS = "void helper(int* y) { cudaMemsetAsync(y, 0, 4, 0); }\n"
# More functions with no __device__ than NVRTC reports by default.
UNMARKED = "".join(f"constexpr int f{n}() {{ return {n}; }} " for n in range(120))


@pytest.mark.parametrize("settings", ["", "debug = true"])
@pytest.mark.parametrize(
    "source",
    [
        f"__device__ {CLEARS}{CALLS}",
        f"#define DEVICE __host__ __device__\n{UNMARKED}\nDEVICE\n{CLEARS}{CALLS}",
        f"{CHILD}__device__ void helper(int* y) {{ child<<<1, 1>>>(y); }}\n{CALLS}",
        f"__device__ {CLEARS}{CHILD}{LAUNCHES.replace('(y);', '(y); helper(y);')}",
        f"{CHILD}{LAUNCHES}__device__ {CLEARS}",
        f"{CHILD}{LAUNCHES}{CLEARS}",
        f"{CHILD}{LAUNCHES}__device__ void unused(int* y) {{ child<<<2, 1>>>(y); }}",
    ],
    ids=["call", "macro", "launch", "both", "unused", "unmarked", "unused launch"],
)
def test_a_helper_may_call_the_device_runtime(project, source, settings):
    project.kernel(source, settings, targets=["sm_90", "compute_90"])
    assert "otherwise calls the device runtime" in project.run("build").stderr


@pytest.mark.parametrize("settings", ["", "lineinfo = true"])
@pytest.mark.parametrize(
    "before", ["", UNMARKED, "#include <cub/block/block_reduce.cuh>"], ids=["plain", "many", "cub"]
)
def test_a_host_launcher_beside_such_a_helper_is_host_code(project, before, settings):
    launcher = "void\ngo(int* y)\n{\n  k<<<1, 1>>>(y);\n}"
    project.kernel(f"{before}\n__device__ {CLEARS}{CALLS}{launcher}", settings)
    assert "this file holds host code" in project.failure()


def test_a_call_that_no_kernel_reaches_is_host_code(project):
    source = "__global__ void k() {}\nvoid clear(int* x) { cudaMemsetAsync(x, 0, 4, 0); }"
    assert project.kernel(source).failure().startswith("k.cu:2: error: this file holds host code")


def test_the_error_for_host_code_points_past_the_kernels_calls(project):
    source = f"{DEPENDENT}    void wait() {{ cudaDeviceSynchronize(); }}"
    assert project.kernel(source).failure().startswith("k.cu:6: error: this file holds host code")
