"""Signatures from a declaration or a twin are those that -G gives for the whole source."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aotc.manifest.model import Options
from aotc.toolchain.job import Job, Unit
from aotc.toolchain.nvidia import capture
from aotc.toolchain.reflect.plain import PlainKernels
from aotc.toolchain.reflect.preprocessed import Preprocessed
from tests.signatures import checked, passes_of, spellings

PRELUDE = """
#include <cstdint>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
typedef float* Floats;
namespace n { using Index = long; }
template <class T> struct Traits { typedef T value_type; };
"""
BIG = "struct Big { int n; char bytes[600]; };\n"


def job(text, *entries, constants=(), **options):
    unit = Unit("k.cu", text, Options(**options), entries, not entries, constants=constants)
    return Job(unit, "80", wants_interface=True)


@pytest.mark.parametrize(
    ("text", "entry", "expected"),
    [
        ("__global__ void k(void) {}", "k", []),
        (
            "__global__ void k(const float* __restrict__ x, unsigned, long int n, Floats y) {}",
            "k",
            ["const float* x", "unsigned int", "long n", "Floats y"],
        ),
        (
            "#define ARGS(T) T* in, /* two */ T* \\\n out\n"
            'extern "C" __global__ void k(ARGS(half)) {}',
            "k",
            ["half* in", "half* out"],
        ),
        (
            "__global__ void k(int declared);\n#if __CUDA_ARCH__ < 800\n"
            "__global__ void k(int old) {}\n#else\n__global__ void k(int defined) {}\n#endif",
            "k",
            ["int defined"],
        ),
        (
            "template <int N, class T, class U>\n__global__ void __launch_bounds__(N)\n"
            "k(const T* x, typename U::value_type y, const __grid_constant__ float4 v) {}",
            "k<(2 > 1) * 64, std::uint32_t, Traits<short>>",
            ["const uint32_t* x", "value_type y", "float4 v"],
        ),
    ],
)
def test_plain_arguments_take_one_compile(project, text, entry, expected):
    result, passes = checked(job(PRELUDE + text, entry))
    assert (spellings(result), passes) == ([expected], [])


def test_a_kernel_in_a_header_takes_one_compile(project):
    project.write("k.cuh", "namespace a { static __global__ void k(char* text, bool on) {} }")
    result, passes = checked(job('#include "k.cuh"', "a::k"))
    assert (spellings(result), passes) == ([["char* text", "bool on"]], [])


@pytest.mark.parametrize(
    ("text", "entry", "expected"),
    [
        (
            "namespace a { __global__ void k(int one) {} }\n__global__ void k(int two) {}",
            "k",
            ["int two"],
        ),
        (
            "template <class T> __global__ void k(T any) {}\n"
            "template <> __global__ void k<int>(int special) {}",
            "k<int>",
            ["int special"],
        ),
        (
            "__global__ auto k(int late) -> void {}\n__global__ void k(float early) {}",
            "(void (*)(int))k",
            ["int late"],
        ),
        (
            "namespace a { __global__ void k(int one) {} }\n__global__ void (k)(int two) {}",
            "k",
            ["int two"],
        ),
        ("template <class T, int> __global__ void k(T* x, int n) {}", "k<float, 3>", None),
        ("template <class... T> __global__ void k(T... all) {}", "k<int>", ["int all"]),
        ("template <class T = int> __global__ void k(T x) {}", "k<>", ["int x"]),
        ("#define U size_t\ntemplate <class T> __global__ void k(T x) {}", "k<U>", ["size_t x"]),
        ("__global__ void k(int x[4], int (*f)(int), int y = 2) {}", "k", None),
        ("struct __half2 { int x; };\n__global__ void k(__half2* x, float** y) {}", "k", None),
        ("enum class E : char { a, b };\n__global__ void k(E e) {}", "k", ["E e"]),
        (f"{BIG}__global__ void k(Big big, const __grid_constant__ Big other) {{}}", "k", None),
        ("__constant__ float table[4];\n__global__ void k(float* x) { *x = table[1]; }", "k", None),
        (
            "#pragma pack(push, 1)\nstruct S { char a; int b; };\n#pragma pack(pop)\n"
            '__global__ void k(S s, char* x) { *x = \'}\' + "}"[1\'0 - 10] + R"(})"[s.b]; }',
            "k",
            ["S s", "char* x"],
        ),
    ],
)
def test_anything_else_takes_a_twin(project, text, entry, expected):
    result, passes = checked(job(text, entry))
    assert passes == ["twin"]
    assert expected is None or spellings(result) == [expected]


@pytest.mark.parametrize("compiler", ["nvrtc", "nvcc"])
@pytest.mark.parametrize("entries", [["k<Big>"], []])
def test_tables_and_modules_take_a_twin_under_either_compiler(project, compiler, entries):
    text = f"""{BIG}
    #define SIZE sizeof(Big)
    template <class T> __global__ void k(T t, T unused, int* x) {{
      *x = t.n;
    }}
    template __global__ void k<Big>(Big, Big, int*);
    """
    result, passes = checked(job(text, *entries, constants=("SIZE",), compiler=compiler))
    assert (spellings(result), passes) == ([["Big t", "Big unused", "int* x"]], ["twin"])
    assert result.constants == {"SIZE": 604}


def test_nvcc_describes_a_grid_constant_that_only_the_body_uses(project):
    text = f"{BIG}__global__ void k(const __grid_constant__ Big big, int* x) {{ *x = big.n; }}"
    assert checked(job(text, "k", compiler="nvcc"))[1] == ["twin"]


@pytest.mark.parametrize(
    "text",
    [
        "template <class T> struct Node { T value; };\nstruct P { Node<int>* node; };\n"
        "__global__ void k(P p) { p.node->value = 1; }",
        "__global__ void k(int* x) { static const int t[] = {1, 5, 3}; *x = t[*x]; }",
        "template <class T> struct G { enum class Mode : char { plain, relu } mode; };\n"
        "__global__ void k(G<int> g, int* y) { *y = g.mode == G<int>::Mode::relu; }",
        "template <class T> struct G { enum class Mode { plain, relu }; };\n"
        "__global__ void k(G<int>::Mode mode, int* y) { *y = int(mode); }",
    ],
)
def test_what_only_a_body_makes_takes_the_whole_source(project, text):
    assert checked(job(text, "k"))[1] == ["twin", "whole"]


def test_an_enum_that_is_defined_outside_its_template(project):
    text = """
    template <class T> struct G { enum class Mode; };
    template <class T> enum class G<T>::Mode { plain, relu };
    __global__ void k(G<int>::Mode mode, int* y) { *y = mode == G<int>::Mode::relu; }
    """
    assert checked(job(text, "k"))[1] == ["whole"]


@pytest.mark.parametrize("compiler", ["nvrtc", "nvcc"])
def test_a_macro_of_the_flags_that_the_source_undefines(project, compiler):
    text = "#undef NV\nstruct P { int NV; };\n__global__ void k(P p) {}"
    flags = ("--define-macro=NV=Q",)
    assert checked(job(text, "k", flags=flags, compiler=compiler))[1] == ["twin"]


def test_a_later_target_reads_only_what_may_differ(project):
    def later(text):
        return replace(job(BIG + text, "k"), wants_interface=False)

    assert passes_of(later("__global__ void k(Big* big) {}"))[0].interface is None
    assert checked(later("__global__ void k(Big big) {}"))[1] == ["twin"]
    assert checked(later("__global__ void k(float4 v) {}"))[1] == []


def test_a_system_without_proc_gets_the_text_through_a_file(project, monkeypatch):
    monkeypatch.setattr(capture, "HAS_PROC", False)
    result, passes = checked(job("__global__ void k(int n) {}", "k"))
    assert (spellings(result), passes) == ([["int n"]], [])


BASES = st.sampled_from(
    [
        *[
            "bool",
            "char",
            "signed char",
            "char unsigned",
            "short int",
            "unsigned",
            "signed",
            "long",
        ],
        *["long long int", "unsigned long long", "float", "double", "size_t", "std::int8_t", "T"],
        *["::n::Index", "__half", "half", "__nv_bfloat16", "float2", "uchar3", "struct longlong2"],
    ]
)
PARAMETERS = st.builds(
    lambda base, before, after, pointer: f"{before} {base} {after} {pointer}",
    BASES,
    st.sampled_from(["", "const"]),
    st.sampled_from(["", "", "volatile"]),
    st.sampled_from(["", "*", "* const", "*__restrict__"]),
)


@settings(max_examples=15)
@given(st.lists(st.tuples(PARAMETERS, st.booleans()), min_size=8, max_size=16))
def test_any_plain_parameters(parameters):
    listed = ", ".join(
        f"{text} p{index}" if is_named else text
        for index, (text, is_named) in enumerate(parameters)
        if "*" in text or "volatile" not in text
    )
    text = f"{PRELUDE}template <class T> __global__ void k({listed}) {{}}"
    assert checked(job(text, "k<n::Index>"))[1] == []


GLOBAL = "__attribute__((global))"
SOUP = [GLOBAL, "void k", "template <", "int x", 'R"(', '"', "'", "\n#", *"(){}<>;,*\n"]


@given(st.lists(st.sampled_from(SOUP), max_size=30))
def test_any_text_is_read_without_an_exception(tokens):
    text = " ".join(tokens)
    preprocessed = Preprocessed(
        f'{text}\n#line 1 "__nv_name_map"\n#pragma nv_mangled_name k<int>'.encode()
    )
    assert len(preprocessed.without_bodies()) <= len(text) + 1
    assert PlainKernels(preprocessed).arguments("k<int>", "_Z1kIiEvT_", "", [4]) is None


def test_bodies_are_left_out_and_nothing_else():
    kept = f"int f() {{ return 1; }}\n{GLOBAL} void declared(int);\n{GLOBAL} void k(int x) {{"
    body = "\n#pragma unroll {\nif (x) { g('{', \"}\", [] { return 1'0; }); }\n"
    assert Preprocessed(f"{kept}{body}}} int y;".encode()).without_bodies() == f"{kept}}} int y;"
