"""What a failed compile says."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aotc.toolchain.nvidia.log import read_diagnostics
from tests.project import KERNEL

TYPES = 'params = { T = ["int", "float", "double"] }\n'
TEMPLATE = TYPES + 'entry = "k<{{ T }}>"'
WGMMA = 'extern "C" __global__ void k() {\n  asm volatile("wgmma.fence.sync.aligned;");\n}'


def test_an_error_points_at_the_templates_line_and_appears_once(project):
    source = """
        {% for i in range(3) %}
        __device__ int f{{ i }}() { return {{ i }}; }
        {% endfor %}
        {# a
           comment #}
        #if 0
        {% for i in range(3) %}
        skipped
        {% endfor %}
        #endif
        extern "C" __global__ void k({{ T }}* x) { x[0] = missing; }
    """
    project.kernel(source, TYPES, file="k.cu.j2", targets=["sm_80", "sm_90"])
    message = project.failure("-j6")
    assert message.startswith('k.cu.j2:11: error: identifier "missing" is undefined\n')
    assert message.count("error:") == 1
    assert "in k[T=int], k[T=float], k[T=double]\n  for sm_80, sm_90\n" in message
    assert not project.package.exists()


def test_an_error_in_a_macro_of_another_template(project):
    project.write("t/macros.j2", "{% macro body() %}\nint ok;\nok = wrong;\n{% endmacro %}")
    source = '{% import "macros.j2" as m %}\n__global__ void k() {\n{{ m.body() }}\n}'
    assert "t/macros.j2:3: error: " in project.kernel(source, file="t/k.cu.j2").failure()


def test_paths_are_shown_from_where_the_user_stands(project, monkeypatch):
    project.write("include/h.cuh", b"\n\n\n#if __CUDA_ARCH__ >= 900\nbad\n#endif\n")
    source = '#include "h.cuh"\n;' + KERNEL
    project.kernel(source, 'include_dirs = ["include"]', targets=["sm_80", "compute_90"])
    monkeypatch.chdir(project.root.parent)
    message = project.failure("-m", project.root)
    assert message.startswith(f"{project.root.name}/include/h.cuh:5: error: ")
    assert "\n  in k\n  for compute_90\n" in message


def test_an_error_names_only_the_instantiations_that_have_it(project):
    project.kernel("template <class T> __global__ void k(T* x) {\n  x[0] %= 2;\n}", TEMPLATE)
    message = project.failure()
    assert message.startswith("k.cu:2: error: ")
    assert message.count("error:") == 1
    assert "\n  in k[T=float], k[T=double]\n" in message
    assert "__aotc" not in message


def test_an_error_inside_nvidias_headers_points_at_the_use(project):
    source = """
        #include <cuda/std/limits>
        #include <cuda/std/__algorithm/max.h>
        struct Unordered {};
        __global__ void k(Unordered* x) { x[0] = cuda::std::max(x[0], x[1]); }
    """
    assert project.kernel(source).failure().startswith("k.cu:4: error: ")


@pytest.mark.parametrize("target", ["sm_90", "compute_90"])
def test_ptx_is_assembled_and_its_errors_get_a_source_line(project, target):
    message = project.kernel(WGMMA, targets=[target]).failure()
    assert message.startswith("k.cu:2: error: Instruction 'wgmma.fence' not supported")
    assert f"for {target}\n  Give the kernel its own `targets`" in message
    project.kernel(WGMMA, 'targets = ["sm_90a"]', targets=[target]).build()


def test_an_assembler_error_is_traced_through_inlining_to_its_variant(project):
    project.write("h.cuh", '__device__ inline void fence() {\n  asm volatile("nonsense;");\n}')
    source = (
        '#include "h.cuh"\ntemplate <class T> __global__ void k() { if (sizeof(T) == 8) fence(); }'
    )
    message = project.kernel(source, TEMPLATE).failure()
    assert message.startswith("h.cuh:2: error: ")
    assert "\n  in k[T=double]\n" in message


def test_an_assembler_error_in_a_function_goes_to_the_variants_that_call_it(project):
    source = """
        __device__ __noinline__ void fence() { asm volatile("nonsense;"); }
        template <class T> __global__ void k() { if (sizeof(T) == 8) fence(); }
    """
    assert "\n  in k[T=double]\n" in project.kernel(source, TEMPLATE).failure()


def test_variants_are_not_said_to_be_exact_where_the_compiler_does_not_tell(project):
    source = """
        template <int N> __device__ void check() { static_assert(N == 8); }
        template <class T> __global__ void k() { check<sizeof(T)>(); }
    """
    assert "\n  while compiling k[T=int]\n" in project.kernel(source, TEMPLATE).failure()


def test_a_failure_says_what_was_left_untried(project):
    project.kernel("bad", targets=["sm_80", "sm_90", "sm_120"])
    assert "stopped with 2 jobs untried; --keep-going" in project.failure("-j1")
    message = project.failure("-j1", "--keep-going")
    assert "for sm_80, sm_90, sm_120" in message
    assert "untried" not in message


@pytest.mark.parametrize(
    ("source", "settings", "expected"),
    [
        ("", "", ["there is no kernel `k`", "There are no kernels"]),
        ("__global__ void axpy() {}", 'entry = "axpi"', ["Did you mean `axpy`?"]),
        ("namespace ops { __global__ void k() {} }", "", ["Did you mean `ops::k`?"]),
        ("template <class T> __global__ void k(T*) {}", "", ['entry = "k<{{ T }}>"', "params ="]),
        (
            "template <class T> __global__ void k(T*) {}",
            'entry = "k<flot>"',
            ['"flot" is undefined'],
        ),
        ("__global__ void k(int) {}\n__global__ void k(float) {}", "", ["overloaded", "(void(*)("]),
        ("__device__ void k() {}", "", ["`k` is not a kernel", "__global__"]),
        ("__global__ void k();", "", ["declared, but never defined"]),
        ("#if __CUDA_ARCH__ < 900\n__global__ void k() {}\n#endif", "", ["no #if leaves it out"]),
        (
            "__device__ int f();\n__global__ void k(int* x) { *x = f(); }",
            "",
            ["Unresolved", "Define"],
        ),
        ('#include "gone.cuh"', "", ["k.cu:1: error: cannot open", "include_dirs"]),
        ("__host__ int f() { return 1; }\n" + KERNEL, "", ["k.cu:1: error: ", "__CUDACC_RTC__"]),
        ("__global__ void k() {", "", ['expected a "}" before the end of the source']),
        (KERNEL, 'flags = ["--oops"]', ["--oops", "Check `flags`"]),
        (
            "__global__ void __launch_bounds__(64) k() {}",
            "block = 128",
            ["toml:6", "allow 64 on sm_90"],
        ),
        ("__global__ void k(long double x) {}", "", ["long double", "Use double"]),
        ("template <class T> __global__ void k() {}", 'entry = "k<half2>"', ["<cuda_fp16.h>"]),
        ("\n\n#include <cuda_gl_interop.h>", "", ["k.cu:2: error: ", "cuda_gl_interop.h:"]),
        (KERNEL, "debug = true\nopt_level = 3", ["Leave `opt_level` out"]),
        (KERNEL, "defines = { 'F(a, a)' = 1 }", ["Check `defines`"]),
        (KERNEL, "targets = ['sm_80']\ncluster = 2", ["toml:7", "sm_80 has no clusters"]),
        ("__global__ void __cluster_dims__(2) k() {}", "cluster = 4", ["dims__ are (2, 1, 1)"]),
        (KERNEL + WGMMA.replace("void k", "void other"), "", ["It is in `other`"]),
        ("struct S { char c[40000]; };\n__global__ void k(S s) {}", "", ["32764"]),
    ],
)
def test_what_cannot_be_built(project, source, settings, expected):
    message = project.kernel(source, settings).failure()
    assert [part for part in expected if part not in message] == [], message
    assert "__aotc" not in message


@pytest.mark.parametrize(
    ("older", "newer", "expected"),
    [
        ("using P = int;", "using P = float;", "p is P"),
        ("using P = float*;", "using P = const float*;", "p is P"),
        ("struct P { int a; float b; };", "struct P { float b; int a; };", "{a: int32 at 0, b: "),
        ("enum P { A = 1 };", "enum P { A = 2 };", "{A = 1} on sm_80, but P {A = 2} here"),
        ("struct P { int a : 3, b : 4; };", "struct P { int a : 4, b : 3; };", "p is P"),
        ("struct S { int a; }; using P = S*;", "struct S { int a, b; }; using P = S*;", "p is P"),
        (
            "using P = int; __constant__ int c;",
            "using P = int; __constant__ long c;",
            "variable `c`",
        ),
    ],
)
def test_types_that_differ_between_targets(project, older, newer, expected):
    source = f"#if __CUDA_ARCH__ < 900\n{older}\n#else\n{newer}\n#endif\n"
    source += 'extern "C" __global__ void k(P p) {}'
    message = project.kernel(source, targets=["sm_80", "sm_90"]).failure()
    assert "on sm_80" in message
    assert expected in message
    assert "for sm_90" in message


def test_a_tuned_param_may_not_change_the_signature(project):
    project.kernel("template <class T> __global__ void k(T* x) {}", TEMPLATE + '\ntune = ["T"]')
    assert "k[T=int] takes (int* x), but k[T=float] takes (float* x)" in project.failure(status=2)


def test_a_warning_appears_once_and_does_not_fail(project):
    source = "template <class T> __global__ void k() {\n  int unused;\n}"
    project.kernel(source, TEMPLATE, targets=["sm_80", "sm_90"])
    message = project.run("build").stderr
    assert message.count("warning:") == 1
    assert "while compiling k[T=int]" in message
    assert 'k.cu:2: warning: variable "unused" was declared but never referenced' in message


def test_dead_code_that_only_a_debug_build_would_reject(project):
    source = """
        __device__ void undefined();
        __device__ inline bool never() { return false; }
        __global__ void k(int* x) {
          __shared__ int big[20000];
          if (never()) { undefined(); big[*x] = 1; *x = big[0]; }
        }
        #ifdef __CUDACC_DEBUG__
        #error the signature must come from the same source as the code
        #endif
    """
    assert project.kernel(source).build()["variants"] == 1


@given(
    st.lists(
        st.sampled_from(["k.cu(1): error: a", "ptxas fatal   : b", "  ^", "", "(", "f(2): note: c"])
        | st.text(max_size=9)
    )
)
def test_no_error_in_a_log_is_lost(lines):
    errors = [d.message for d in read_diagnostics("\n".join(lines)) if d.severity == "error"]
    assert errors == [line[-1] for line in lines if line.endswith((": a", ": b"))]
