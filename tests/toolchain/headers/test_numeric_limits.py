"""`numeric_limits` of CUDA's narrow floats, which nvcc's own library gives as 0."""

import numpy as np
import pytest

# The bits of min, max, lowest, epsilon, round_error, denorm_min, infinity and quiet_NaN; then
# digits, min_exponent and max_exponent.
LIMITS = {
    "__half": (0x400, 0x7BFF, 0xFBFF, 0x1400, 0x3800, 1, 0x7C00, 0x7E00, 11, -13, 16),
    "__nv_bfloat16": (0x80, 0x7F7F, 0xFF7F, 0x3C00, 0x3F00, 1, 0x7F80, 0x7FC0, 8, -125, 128),
    "__nv_fp8_e5m2": (4, 0x7B, 0xFB, 0x34, 0x38, 1, 0x7C, 0x7E, 3, -13, 16),
    "__nv_fp8_e4m3": (8, 0x7E, 0xFE, 0x20, 0x30, 1, 0, 0x7F, 4, -5, 9),
    "__nv_fp8_e8m0": (0, 0xFE, 0, 0x7F, 0x7F, 0, 0, 0xFF, 1, -126, 128),
    "__nv_fp6_e3m2": (4, 0x1F, 0x3F, 4, 8, 1, 0, 0, 3, -1, 5),
    "__nv_fp6_e2m3": (8, 0x1F, 0x3F, 1, 4, 1, 0, 0, 4, 1, 3),
    "__nv_fp4_e2m1": (2, 7, 0xF, 1, 1, 1, 0, 0, 2, 1, 3),
}
VALUES = "min max lowest epsilon round_error denorm_min infinity quiet_NaN"
NVIDIAS = "".join(f"#include <cuda_{name}.h>\n" for name in ("fp16", "bf16", "fp8", "fp6", "fp4"))
BITS = """
template <class T> constexpr int bits(T x) {
  return __builtin_bit_cast(std::conditional_t<sizeof(T) == 2, unsigned short, unsigned char>, x);
}
__global__ void k() {}
"""


def assertions(limits, counts=("digits", "min_exponent", "max_exponent")):
    lines = [BITS]
    for type, expected in LIMITS.items():
        facts = [f"bits({limits}::{name}())" for name in VALUES.split()]
        facts += [f"{limits}::{name}" for name in counts]
        pairs = zip(facts, expected, strict=False)
        lines += [f"static_assert({fact.format(type)} == {value});" for fact, value in pairs]
    return "\n".join(lines)


@pytest.mark.parametrize(
    ("includes", "settings"),
    [
        (NVIDIAS, ""),
        (f"#include <limits>\n{NVIDIAS}", ""),
        (NVIDIAS, 'compiler = "nvcc"'),
    ],
    ids=["implicit", "limits first", "nvcc"],
)
def test_the_true_limits(project, includes, settings):
    plain, qualified = "std::numeric_limits<{}>", "std::numeric_limits<const volatile {}>"
    source = includes + assertions(plain) + assertions(qualified).removeprefix(BITS)
    assert "warning" not in project.kernel(source, settings).run("build").stderr


def test_libcuxx_agrees_and_its_gaps_are_filled(project):
    """That of CUDA 13 knows all of these by itself, but counts some exponents from another base."""
    source = f"#include <cuda/std/limits>\n#include <type_traits>\n{NVIDIAS}"
    source += assertions("cuda::std::numeric_limits<const {}>", ["digits"])
    source += """
        #if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1305
        static_assert(bits(cuda::std::numeric_limits<__nv_fp8_ue5m3>::max()) == 0xFE);
        #endif"""
    assert "warning" not in project.kernel(source).run("build").stderr


MAXIMUM = """
    __global__ void k(const __half* x, float* out) {
      __half best = std::numeric_limits<__half>::lowest();
      for (int i = 0; i < 2; ++i) best = __hmax(best, x[i]);
      *out = best;
    }"""
OWN = """
    namespace std {
    template <> struct numeric_limits<half> { static __device__ half lowest() { return -1.f; } };
    }"""


@pytest.mark.parametrize(("own", "expected"), [("", -2), (OWN, -1)], ids=["ours", "its own"])
def test_the_maximum_of_negative_halves(project, driver, fresh_import, own, expected):
    source = f"#include <cuda_fp16.h>\n#include <limits>\n{own}{MAXIMUM}"
    project.kernel(source, "grid = 1\nblock = 1", targets=["cpu"]).build()
    out = np.zeros(1, np.float32)
    fresh_import("build", "pkg").k(np.array([-3, -2], np.float16), out)
    assert out[0] == expected


def test_a_source_may_have_a_half_of_its_own(project):
    source = """
        typedef unsigned short __half;
        #include <limits>
        static_assert(std::numeric_limits<__half>::max() == 0xFFFF);
        __global__ void k() {}"""
    assert project.kernel(source).build()["variants"] == 1
