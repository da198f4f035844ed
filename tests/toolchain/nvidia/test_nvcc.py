"""Host code, `compiler = "nvcc"`, and flags from nvcc's command line."""

import shutil
import struct

import pytest

from aotc.toolchain.nvidia.nvcc_installation import find_nvcc
from tests.project import KERNEL
from tests.toolkit import needs_cuda_13

NVCC = 'compiler = "nvcc"\n'
PROGRAM = """
    #include <vector>
    #include "scale.h"
    struct Ray { int id; float4 dir; };
    static __constant__ int bias;
    template <class T> __global__ void fill(T* x, T value) { assert(x); *x = value * SCALE + bias; }
    namespace { __global__ void trace(Ray ray) {} }

    int main() {
      std::vector<float> host(4);
      float* x;
      cudaMalloc(&x, 16);
      fill<<<1, 1>>>(x, 1.0f);
      trace<<<1, 1>>>(Ray{});
    }
"""


@pytest.mark.parametrize(
    ("host", "line"),
    [
        ("void launch(float* x) { k<<<1, 1>>>(x, 1); }", 2),
        ("void* grab() { void* p; cudaMalloc(&p, 4); cudaFree(p); return p; }", 2),
        ("#include <vector>\nstd::vector<int> items;", 3),
        ('#include <cstdio>\nvoid die() { fprintf(stderr, "no"); exit(1); }', 3),
        ("__host__ int f() { return 1; }", 2),
        ("#include <pybind11/pybind11.h>", 2),
        ("#include <strings.h>", 2),
        ("#include <sys/mman.h>", 2),
        ("#include <immintrin.h>", 2),
    ],
)
def test_host_code_is_one_error_with_both_remedies(project, host, line):
    message = project.kernel(KERNEL + host).failure()
    assert message.startswith(f"k.cu:{line}: error: this file holds host code")
    assert message.count("error:") == 1
    assert 'compiler = "nvcc"' in message
    assert "#ifndef __CUDACC_RTC__" in message
    project.kernel(f"{KERNEL}#ifndef __CUDACC_RTC__\n{host}\n#endif\n").build()


def test_pytorchs_headers_without_their_folder(project):
    message = project.kernel(f"#include <c10/util/Half.h>\n{KERNEL}").failure()
    assert 'Add include_dirs = ["python:torch/include"]' in message
    message = project.kernel(f"#include <torch/extension.h>\n{KERNEL}").failure()
    assert message.startswith("k.cu:1: error: <torch/extension.h> is not one of PyTorch's headers")


def test_a_missing_header_in_quotes_may_be_the_users_whatever_its_name(project):
    assert "`include_dirs`" in project.kernel(f'#include "search.h"\n{KERNEL}').failure()


def test_a_header_that_needs_nvcc_is_named(project):
    header = "cuda_gl_interop.h"
    project.write("own.h", f"// first\n#include <{header}>\n")
    message = project.kernel(f'#include "own.h"\n{KERNEL}').failure()
    assert message.startswith(f"own.h:2: error: <{header}> needs nvcc")
    assert message.count("error: ") == 1
    assert 'compiler = "nvcc"' in message


def test_a_header_that_the_users_macro_breaks_does_not_need_nvcc(project):
    message = project.kernel("#define x 1 +\n#include <cuda_fp16.h>\n").failure()
    assert "k.cu:2: error: " in message
    assert "needs nvcc" not in message


def test_a_module_with_host_code(project, driver, fresh_import):
    project.write("a dir, $(x)/scale.h", "#include <cassert>\n#define SCALE 2\n")
    project.module(PROGRAM, NVCC, file="a dir, $(x)/é.cu")
    assert project.build()["variants"] == 2
    m = fresh_import("build", "pkg").m
    m.globals["bias"] = 3
    m.trace({"id": 1, "dir": (2, 3, 4, 5)}, grid=1, block=1)
    assert driver.launch().arguments == [struct.pack("i12x4f", 1, 2, 3, 4, 5)]
    assert str(m.fill.variant().signature) == "(float* x, float value)"
    assert m.fill.variant().metadata["compiler"].startswith("nvcc 1")


def test_entries_go_through_the_cache_and_are_reproducible(project, tmp_path_factory, monkeypatch):
    project.write("include/scale.h", "#include <cassert>\n#define SCALE 2\n")
    settings = (
        'entry = "fill<{{ T }}>"\nparams = { T = ["int", "double"] }\ninclude_dirs = ["include"]'
    )
    project.kernel(PROGRAM, NVCC + settings).build()
    symbols = [row["symbol"] for row in project.inspect()["functions"]]
    assert symbols == ["_Z4fillIiEvPT_S0_", "_Z4fillIdEvPT_S0_"]
    assert project.compiles() == []

    copy = shutil.copytree(project.root, tmp_path_factory.mktemp("copy") / "deeper")
    project.build("-m", copy, "--no-cache")
    assert project.files(copy / "build" / "pkg") == project.files()

    for name, text, reason in [
        ("include/scale.h", "#define SCALE 3\n", "include/scale.h changed"),
        ("scale.h", "", "scale.h appeared"),
        ("include/vector", "", "include/vector appeared"),
    ]:
        project.write(name, text)
        assert reason in project.compiles("--plan")[0]
    monkeypatch.setenv("NVCC_APPEND_FLAGS", "-DX")
    assert (
        "nvcc, its host compiler or their environment" in project.compiles("--plan", "-m", copy)[0]
    )


@pytest.mark.parametrize(
    ("source", "settings", "expected"),
    [
        (KERNEL + "int x = y;", "", ['k.cu:2: error: identifier "y" is undefined']),
        (KERNEL + '#include "no.h"', "", ["k.cu:2: error: no.h: No such file", "`include_dirs`"]),
        (KERNEL, 'entry = "kk"', ["k.cu: error: there is no kernel `kk`"]),
        ("template <class T> __global__ void k(T) {}", "", ['entry = "k<{{ T }}>"']),
        (KERNEL + '__global__ void j() { asm("oops;"); }', "", ["k.cu:2: error: ", "oops"]),
        (KERNEL, 'flags = ["-ccbin", "/no/such/g++"]', ["nvcc needs a host compiler"]),
    ],
)
def test_its_errors_have_their_places(project, source, settings, expected):
    message = project.kernel(source, NVCC + settings).failure()
    assert [part for part in expected if part not in message] == [], message


@needs_cuda_13("CUDA 12's wheels have no nvcc")
def test_the_extras_nvcc_comes_before_the_systems_and_cudacxx_before_both(project, monkeypatch):
    assert "site-packages" in find_nvcc()
    monkeypatch.setenv("CUDACXX", "/no/such/nvcc")
    message = project.kernel(KERNEL, NVCC).failure(status=2)
    assert "kernels.toml:6: error: kernels.k.compiler: there is no nvcc" in message
    assert "aotc[nvcc]" in message


@pytest.mark.parametrize("compiler", ["nvrtc", "nvcc"])
def test_a_pasted_command_line(project, compiler):
    project.write("third party/v.h", "#define V 5\n")
    source = """
        #include <v.h>
        static_assert(__cplusplus >= 202002L);
        __global__ void k(float* x) { *x = x[1] / x[2] + (V * A * B * NV_ONE); }"""
    flags = [
        *("-O3 -g -c -std=c++20 --expt-relaxed-constexpr --extended-lambda", "--threads", "4"),
        *("-isystem", "third party", "-D", "A=7", "-Xcompiler", "-fPIC,-DB=11,-Wall", "-lcudart"),
        *("-Xptxas", "-v,-O2", "--use_fast_math", "-lineinfo", "-maxrregcount", "64"),
    ]
    settings = f'compiler = "{compiler}"\nflags = {flags}\ndefines = {{ NV_ONE = "max(0,1)" }}'
    assert (
        "warning"
        not in project.kernel(source, settings, targets=["compute_90"]).run("build").stderr
    )
    assert [
        part for part in ("div.approx", "0f43C08000", ".loc") if part not in project.code()
    ] == []
