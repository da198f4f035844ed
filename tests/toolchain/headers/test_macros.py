"""The macros that nvcc predefines and NVRTC does not."""

import re
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aotc.toolchain.headers.nvcc_macros import PREFIX, VALUES, renamed
from tests.nvcc import kernels_in, nvcc, nvcc_ptx
from tests.project import KERNEL

PTX = ["compute_90"]
WHICH = "#ifdef __NVCC__\n#define WHICH 1111\n#else\n#define WHICH 2222\n#endif\n"
STORE = "__global__ void k(int* x) { *x = WHICH; }\n"

# Of types that a GPU lacks, of the host's code generator and its runtime, or that vary with how
# its compiler was configured. NVRTC has its own __cpp_ macros.
OF_THE_HOST = re.compile(
    r"__(L?DBL|FLT)_IS_|__(FLT\d|DEC|LDBL|BFLT|GCC_|SEG_|cpp_|STDC_I|STDCPP_|SIZEOF_FLOAT\d|ATOMIC_HLE)"
    r"|__(pi[ce]|PI[CE]|CET|SSP\w*|NO_INLINE|code_model\w*|\w+_PREFIX|FLT_EVAL_METHOD_TS\w*)__"
    r"|__HAVE_|_STDC_PREDEF_H|\w+_CHARSET_NAME|_FORTIFY_SOURCE|__NV_LEGACY_LAUNCH|__BITINT"
    r"|_GNU_SOURCE"
)


def predefined(folder):
    """By name, without what the headers that nvcc includes add."""
    (folder / "cuda_runtime.h").write_text("")
    (folder / "empty.cu").write_text("")
    flags = "-E -Xcompiler=-dM -std=c++17 -arch=sm_90 --expt-relaxed-constexpr --extended-lambda"
    listed = nvcc(*flags.split(), f"-I{folder}", folder / "empty.cu")
    return dict(re.findall(r"#define (\w+)\S* ?(.*)", listed))


def test_each_is_defined_with_nvccs_type_and_value(project, tmp_path_factory):
    macros = predefined(tmp_path_factory.mktemp("empty"))
    names = [name for name in macros if not OF_THE_HOST.match(name)]
    assert len(names) > 200
    lines = ["template <class T, bool = true, long = 0> struct is {};"]
    for at, name in enumerate([*names, "BYTE_ORDER", "__BIG_ENDIAN", "__WORDSIZE"]):
        lines.append(f"#ifndef {name}\n#error {name}\n#endif")
        if name.endswith("_TYPE__"):
            lines.append(f"__global__ void k{at}(is<{name}>) {{}}")
        elif name.endswith("_C"):
            lines.append(f"__global__ void k{at}(is<decltype({name}(1))>) {{}}")
        elif re.match(r"__(FLT|DBL).*(MAX|MIN|EPSILON)__", name):
            lines.append(f"static_assert({name} == {macros[name]});")
        elif name not in VALUES and not re.search("_VER_|_RTTI", name):
            lines.append(f"__global__ void k{at}(is<decltype({name}), true, long({name})>) {{}}")
    lines.append("#if defined(__USE_FAST_MATH__) || defined(__CUDA_FTZ)\n#error\n#endif")
    project.module("\n".join(lines), targets=PTX).build()
    assert kernels_in(project.code()) == kernels_in(
        nvcc_ptx("m.cu", "--extended-lambda", "-std=c++17")
    )


def test_a_module_has_the_kernels_that_nvcc_sees(project):
    project.module(KERNEL + "#ifdef __NVCC__\n__global__ void j() {}\n#endif\n")
    assert "warning" not in project.run("build").stderr
    assert project.build()["variants"] == 2


def test_a_header_takes_nvccs_branch_wherever_it_lies(project, tmp_path_factory, monkeypatch):
    outside = tmp_path_factory.mktemp("site")
    monkeypatch.setattr(sys, "path", [str(outside), *sys.path])
    project.write(outside / "vendored/__init__.py", "")
    headers = ["beside.h", "inc/relative.h", outside / "inc/absolute.h", outside / "first.h"]
    headers += [outside / "vendored/packaged.h", outside / "vendored/nested.h"]
    for digit, header in enumerate(headers):
        text = WHICH.replace("WHICH", f"W{digit}").replace("1111", str(10**digit))
        project.write(header, text)
    project.write(outside / "vendored/outer.h", '#if __GNUC__ >= 5\n#include "nested.h"\n#endif\n')
    source = "".join(
        f'#include "{n}.h"\n' for n in "beside relative absolute packaged outer".split()
    )
    source += f"#define WHICH (W0 + W1 + W2 + W3 + W4 + W5)\n{STORE}"
    settings = f"""
        include_dirs = ["inc", "{outside}/inc", "python:vendored"]
        flags = "-include {outside}/first.h\""""
    before = project.files(outside)
    project.kernel(source, settings, targets=PTX).build()
    assert ", 111111;" in project.code()
    assert project.files(outside) == before
    assert project.compiles() == []

    project.write(outside / "inc/absolute.h", "#ifdef __NVCC__\nint __NVCC__ = ;\n#endif\n")
    message = project.failure()
    assert f"{outside}/inc/absolute.h:2: error: " in message
    assert "int __NVCC__ = ;" in message


def test_a_header_that_cannot_be_given_the_macro_is_an_error_at_its_line(project):
    header = project.write("which.h", f"// first\n{WHICH}")
    message = project.kernel(f'#include "{header}"\n{STORE}').failure()
    assert "which.h:2: error: this macro is nvcc's" in message
    assert "`include_dirs`" in message


def test_the_cpu_target_takes_the_same_branch(project, driver, fresh_import):
    project.write("which.h", WHICH)
    source = f'#include "which.h"\n#ifdef __NVCC__\n{STORE}#endif\n'
    project.kernel(source, "grid = 1\nblock = 1", targets=["cpu"]).build()
    out = np.zeros(1, np.int32)
    fresh_import("build", "pkg").k(out)
    assert out[0] == 1111


def test_gccs_branch_may_use_gccs_extensions(project):
    source = """
        #ifdef __GNUC__
        #pragma GCC diagnostic ignored "-Wall"
        __extension__ typedef long long Wide;
        __global__ void k(Wide* __restrict x) {
          __typeof__(x[0]) copy __attribute__((unused)) = x[0];
          static_assert(__alignof__(copy) == 8);
          copy = 2222;
          if (__builtin_expect(x[1], 1)) __asm__ __volatile__("" ::: "memory");
        }
        #endif"""
    assert "warning" not in project.kernel(source, targets=PTX).run("build").stderr
    assert "2222" not in project.code()  # as it would be, were `copy` a reference


@pytest.mark.parametrize("in_header", [False, True])
def test_a_host_branch_that_needs_nvcc_yields_to_the_portable_one(project, in_header):
    text = f"#ifdef __x86_64__\n#include <immintrin.h>\n#endif\n{WHICH}"
    project.write("host.h", text)
    source = ('#include "host.h"\n' if in_header else text) + STORE
    messages = project.kernel(source, targets=PTX).run("build").stderr
    assert "k.cu: warning: NVRTC cannot compile a branch for __GNUC__" in messages
    assert ", 1111;" in project.code()


def test_a_value_from_the_manifest_comes_first(project):
    source = f"#define WHICH (__GNUC_MINOR__ * 101)\n{STORE}"
    project.kernel(source, "defines = { __GNUC_MINOR__ = 11 }", targets=PTX).build()
    assert ", 1111;" in project.code()


@pytest.mark.parametrize(
    "text",
    [
        "#if defined(__NVCC__) || defined(__CUDACC_RTC__)\n#endif",
        "#if defined(__NVCC__) || \\\n  defined(__CUDACC_RTC__)\n#endif",
        "#ifdef __NVCC__\na\n#elif defined(__CUDACC_RTC__)\nb\n#endif",
        "#ifdef __NVCC__\na\n#else\n# ifdef __CUDACC_RTC__\nb\n# endif\n#endif",
        "#ifdef __NVCC__\na\n#elif !defined(__CUDACC_RTC__)\nb\n#else\nc\n#endif",
        "#if __NVCC__ || __CUDACC_RTC__\na\n#ifdef __NVCC__\n#endif\n#endif",
        "#define CUDA (__NVCC__ || __CUDACC_RTC__)",
        '// __NVCC__\n/* #if __GNUC__\n */ "__linux__" R"(\n__NVCC__)" __NVCC__x',
        "#include <__linux__/x.h>",
    ],
)
def test_what_allows_for_nvrtc_or_is_no_test_stays(text):
    assert renamed(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "#ifndef __NVCC__ // unlike __CUDACC_RTC__\n#endif",
        "#ifdef __CUDACC_RTC__\n#endif\n#ifdef __NVCC__\n#endif",
        "#ifdef __NVCC__\n#ifndef __CUDACC_RTC__\nhost\n#endif\n#endif",
        "#ifdef __NVCC__\n#else\nb\n#ifdef __CUDACC_RTC__\n#endif\n#endif",
        "#ifdef __NVCC__\n#elif defined(__CUDACC__)\n#endif",
        "#define IS_CUDA __NVCC__",
        "#error don't\nint a = 1'000, b = __NVCC__; // it's",
    ],
)
def test_any_other_use_is_renamed(text):
    assert renamed(text) == text.replace("__NVCC__", f"{PREFIX}__NVCC__")


PIECES = [
    *(
        "#if ",
        "#ifndef ",
        "#elif ",
        "#else",
        "#endif",
        "\n",
        "\n",
        "\\\n",
        " ",
        "!",
        "/*",
        "*/",
        "//",
    ),
    *('"', "'", 'R"(', ')"', "__NVCC__", "__GNUC__", "__CUDACC_RTC__"),
]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_renaming_changes_nothing_else_even_in_broken_text(text):
    once = renamed(text)
    assert once.replace(PREFIX, "") == text
    assert renamed(once) == once
