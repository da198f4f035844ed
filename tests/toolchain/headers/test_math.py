"""Math functions over mixed argument types, with nvcc as the oracle.

tests/full/test_math_code.py compares the instructions too, and includes <cmath> and <math.h>.
"""

import re

import pytest

from tests.math_calls import NUMBER, functions, overloaded
from tests.nvcc import kernels_in, nvcc_ptx
from tests.toolkit import MAJOR

PTX = ["compute_90"]
# By the number of parameters. `Real` converts to float.
ARITHMETIC = ["float", "double", "int", "unsigned", "long", "short", "bool"]
TYPES = {
    1: [*ARITHMETIC, "long double", "Enum", "Real", "__half"],
    2: [*ARITHMETIC, "long double", "Real", "__half"],
    3: ["float", "double", "int", "long", "Real"],
    4: ["float", "int"],
}
RESULTS = [
    *("refused", "void", *ARITHMETIC, "unsigned long", "long long", "unsigned long long"),
    *("Enum", "Real", "__half"),
]
PREAMBLE = """
#include <algorithm>
#include <cuda_fp16.h>
enum Enum {};
struct Real { __device__ operator float() const; };
struct Never {};
struct refused;
template <class T> __device__ T value();
template <class T> struct code;
template <class T> struct code<const T&> : code<T> {};
template <> struct code<long double>;
__global__ void k(double* x, float f) { *x = pow(f, 39); }
"""


def calls():
    with_overloads = overloaded()
    for function in functions():
        types = TYPES[len(function.parameters)] if function in with_overloads else ["double"]
        lists = function.argument_lists(types)
        yield from ((scope + function.name, lists) for scope in ("", "std::"))


def table_of_results():
    """A source with an array for each function, which holds each call's result type."""
    lines = [PREAMBLE]
    for number, result in enumerate(RESULTS):
        lines.append(f"template <> struct code<{result}> {{ enum {{ n = {number} }}; }};")
    lines.append("template <> struct code<long double> : code<double> {};  // as on a GPU")
    for at, (name, lists) in enumerate(calls()):
        scope, _, bare = name.rpartition("::")
        lines += [
            f"namespace std {{ void {bare}(Never); }}" if scope else "",
            f"template <class... T> auto f{at}(int) -> code<decltype({name}(value<T>()...))>;",
            f"template <class... T> code<refused> f{at}(long);",
            f"__device__ char results{at}[] = {{",
            *(f"decltype(f{at}<{', '.join(types)}>(0))::n," for types in lists),
            "1};",
        ]
    return "\n".join(lines)


def results_in(ptx):
    tables = dict(re.findall(r"results(\d+)\[\d+\] = \{(.*?)\}", ptx))
    return {
        f"{name}({', '.join(types)})": RESULTS[int(code)]
        for at, (name, lists) in enumerate(calls())
        for types, code in zip(lists, tables[str(at)].split(",")[:-1], strict=True)
    }


def test_every_call_that_nvcc_takes_has_nvccs_type(project):
    project.kernel(table_of_results(), targets=PTX).build()
    theirs = results_in(nvcc_ptx("k.cu", "-std=c++17"))
    taken = {call: result for call, result in theirs.items() if result != "refused"}
    if MAJOR == 12:  # whose NVRTC has more overloads of it, which make such a call ambiguous
        taken = {c: r for c, r in taken.items() if not re.match(r"std::copysign.*(Real|half)", c)}
    ours = results_in(project.code())
    differing = {call: ours[call] for call, result in taken.items() if ours[call] != result}
    assert len(taken) > 4000
    # NVRTC's own return an int, which is 0 or 1.
    assert differing == {
        f"{name}({argument})": "int"
        for name in ("isfinite", "isinf", "isnan", "signbit")
        for argument in ("float", "double", "long double", "Real")
    }


@pytest.mark.parametrize(
    "before",
    [
        "",
        "using namespace std;",
        "#ifdef __CUDACC_RTC__\ntypedef long long int64_t;\n#endif",
        "#ifdef __CUDACC_RTC__\n#include <cuda/std/cstdint>\ntypedef long long int64_t;\n#endif",
        "namespace n { struct pow { int pow_; }; }\n__device__ int pow(int2 v) { return v.x; }",
    ],
)
def test_mixed_arguments_are_computed_in_double(project, before):
    source = f"""{before}
        __global__ void k(double* x, float f, int n) {{
          static_assert(sizeof(fma(f, 3, f)) == 8);
          x[0] = pow(f, 39), x[1] = fma(f, n, f);
        }}"""
    project.kernel(source, targets=PTX).build()
    assert "fma.rn.f64" in project.code()
    assert "fma.rn.f32" not in project.code()


@pytest.mark.parametrize(
    ("own", "call"),
    [
        ("__device__ float pow(float x, int n) { return 77; }", "pow(*x, 2)"),
        ("template <class T, class U> __device__ float fmax(T, U) { return 77; }", "fmax(*x, 2)"),
        ("__device__ const float isnormal = 77;", "isnormal"),
    ],
)
def test_a_sources_own_overload_is_called(project, own, call):
    project.kernel(f"{own}\n__global__ void k(float* x) {{ *x = {call}; }}", targets=PTX).build()
    assert "1117388800" in project.code()  # the bits of 77


def test_the_name_pow_is_left_alone_or_the_error_says_why(project):
    project.module("namespace n { __global__ void pow(float* x, int pow) { *x = powf(*x, pow); } }")
    project.build()
    assert project.inspect()["functions"][0]["kernel"] == "m.pow"
    project.module("__global__ void k(float* x, int pow) { *x = ::pow(*x, pow); }")
    message = project.failure()
    assert "m.cu: error: NVRTC cannot compute pow(float, int) in double" in message
    assert "Call std::pow" in message


def test_an_entry_may_hold_the_name_pow(project):
    source = """
        namespace ops { struct pow {}; }
        template <class Op> __global__ void k(float* x) { *x = pow(*x, 3); }"""
    assert project.kernel(source, 'entry = "k<ops::pow>"').build()["variants"] == 1


OTHER_BUILTINS = """
    abs(n) labs(n) llabs(n) clz(n) clzll(n) popcount(n) popcountll(n) ffs(n) ffsll(n) powi(f,n)
    powif(f,n) signbit(f) isnan(f) isinf(f) isfinite(f) memcpy(p,p+8,n) memset(p,1,n) malloc(n)
    free(p) printf("") expect(n,1)
"""
CONSTANT_BUILTINS = """
    inf() inff() huge_val() huge_valf() nan("") nanf("") nanf("5") nan("0xaB")
    nansf("017") nans("12")
"""
DECLARATIONS = """
template <class T, unsigned long N = 0> struct is {};
template <int> struct Bits { using type = unsigned long; };
template <> struct Bits<4> { using type = unsigned; };
__device__ float f; __device__ int n; __device__ char* p;
"""
NOT_BUILTINS = re.compile(r"^\w*(min|max)$|^(r[sch]|r?norm|cyl|erf.*inv|erfcx|is|fp)|pif?$")


def test_gccs_builtins_are_as_under_nvcc(project):
    def argument(parameter):
        return "f" if parameter == NUMBER else f"({parameter})p"

    of_math = (f for f in functions() if f.name.startswith("fm") or not NOT_BUILTINS.search(f.name))
    calls = [f"{f.name}({','.join(map(argument, f.parameters))})" for f in of_math]
    calls = [call for call in calls if call != "modf(f,(float*)p)"] + OTHER_BUILTINS.split()
    lines = [DECLARATIONS]
    for at, call in enumerate(calls):
        lines.append(f"__global__ void k{at}(is<decltype(__builtin_{call})>) {{}}")
    for at, call in enumerate(CONSTANT_BUILTINS.split()):
        bits = f"__builtin_bit_cast(Bits<sizeof(__builtin_{call})>::type, __builtin_{call})"
        lines.append(f"__global__ void c{at}(is<decltype(__builtin_{call}), {bits}>) {{}}")
    project.module("\n".join(lines), targets=PTX).build()
    assert len(calls) > 130
    assert kernels_in(project.code()) == kernels_in(nvcc_ptx("m.cu"))


@pytest.mark.parametrize(
    "code",
    [
        "static_assert(sizeof(pow(*x, 2)) == 8);",
        "*x = std::max(pow(*x, 2), 1.0);",
        "*x = __builtin_fabsf(std::integral_constant<int, 2>::value);",
    ],
)
def test_a_call_has_nvccs_type_wherever_it_stands(project, code):
    source = f"#include <algorithm>\n__global__ void k(float* x) {{ {code} }}"
    assert "warning" not in project.kernel(source, targets=PTX).run("build").stderr
