"""Which arrays a pointer takes: by `elements`, by its shape, and as one of PyTorch's accessors."""

import struct

import numpy as np
import pytest

import aotc
from tests.arrays import InterfaceArray
from tests.project import Project

# The accessors have the names and the layouts of PyTorch's.
SOURCE = """
    struct Half { unsigned short x; };
    template <class T, int N>
    struct GenericPackedTensorAccessor { T* data_; int sizes_[N], strides_[N]; };
    template <class T> struct TensorInfo { T* data; unsigned sizes[3], strides[3]; int dims; };
    struct P { void *x, *y; int n; };
    namespace cutlass {
    struct float8_base { unsigned char storage; };
    struct float_e4m3_t : float8_base {};
    struct half_t { unsigned short storage; };
    }
    __global__ void widen(const cutlass::float_e4m3_t* x, cutlass::half_t* y) {}
    __global__ void untyped(P p) {}
    __global__ void vectors(const float2* pairs, float4* quads, uint4* wide, int n) {}
    template <class T>
    __global__ void views(GenericPackedTensorAccessor<T, 2> a, TensorInfo<const T> b) {
      T value = *b.data;
      *a.data_ = value;
    }
"""
MANIFEST = """
    [package]
    name = "elements"
    targets = ["sm_90"]

    [kernels.untyped]
    source = "k.cu"
    params = { T = ["float", "at::Half"] }
    elements = { p = { x = "const {{ T }}", y = "{{ T }}" } }
    shapes = { p = { x = ["p.n"], y = ["p.n"] } }
    outputs = { p.y = "empty" }
    block = 1
    grid = 1

    [kernels.vectors]
    source = "k.cu"
    elements = { wide = "__half" }
    shapes = { pairs = ["n"], quads = ["n", 4], wide = ["n * 8"] }
    outputs = { quads = "empty", wide = "empty" }
    block = 1
    grid = 1

    [kernels.widen]
    source = "k.cu"
    shapes = { x = ["n"], y = ["n"] }
    outputs = { y = 1.5 }
    block = 1
    grid = 1

    [kernels.views]
    source = "k.cu"
    entry = "views<{{ T }}>"
    params = { T = ["float", "Half"] }
    block = 1
    grid = "a.shape[0]"
"""


@pytest.fixture(scope="module")
def elements_site(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("elements"))
    project.write("k.cu", SOURCE), project.write("kernels.toml", MANIFEST)
    return aotc.build(project.root).package.parent


@pytest.fixture
def e(elements_site, driver, fresh_import):
    return fresh_import(elements_site, "elements")


def test_a_pointer_to_cutlasss_floats_takes_them_or_their_bits(e):
    for dtype in ("float8_e4m3fn", "uint8"):
        y = e.widen(e.runtime.Buffer(2, dtype))
        assert (y.dtype, y.to_numpy().tolist()) == ("float16", [1.5, 1.5])
    e.widen(e.runtime.Buffer(2, "uint8"), e.runtime.Buffer(2, "uint16"))
    with pytest.raises(TypeError, match="x: expected an array of float8_e4m3fn .* not float8_e5m2"):
        e.widen(e.runtime.Buffer(2, "float8_e5m2"))


def test_a_void_pointer_gets_a_type(e, driver):
    for dtype in ("float32", "float16"):
        x = InterfaceArray(driver, (5,), dtype)
        x.interface["data"] = x.address, True  # read-only
        y = e.untyped({"x": x})
        assert (y.shape, y.dtype) == ((5,), dtype)
    with pytest.raises(TypeError, match="p.x: expected an array of float32 or float16, not int32"):
        e.untyped({"x": InterfaceArray(driver, (5,), "i4")})


def test_a_shape_counts_elements_of_one_size(e, driver):
    quads, wide = e.vectors(InterfaceArray(driver, (3,), "c8"))
    assert (quads.shape, quads.nbytes, wide.dtype, wide.nbytes) == ((3, 4), 48, "float16", 48)
    with pytest.raises(TypeError, match="pairs: expected an array of complex64"):
        e.vectors(InterfaceArray(driver, (4,), "f4"))
    with pytest.raises(TypeError, match="quads: expected an array of float32"):
        e.vectors(None, InterfaceArray(driver, (3, 4), np.dtype("f4,f4,f4,f4")), n=3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('shapes = { quads = ["n"] }', "If it counts vectors, end it in 4. If numbers, add elem"),
        ('elements = { quads = "flaot" }', "`flaot` is no type of number that an array can have"),
        ('elements = { n = "float" }', "`n` (int) has no elements"),
        ('elements = { quad = "float" }', "Did you mean `quads`"),
        ("elements = { quads = 4 }", "expected a type"),
    ],
)
def test_mistakes(project, settings, message):
    assert message in project.kernel(SOURCE, f'entry = "vectors"\n{settings}').failure(status=2)


@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_an_accessor_carries_sizes_and_strides(e, driver, dtype):
    size = np.dtype(dtype).itemsize
    for n in range(2, 6):
        a = InterfaceArray(driver, (n, 3), dtype, strides=(size, n * size))
        b = InterfaceArray(driver, (2, n), dtype)
        e.views(a, b)
        assert driver.launch().arguments == [
            struct.pack("Q4i", a.address, n, 3, 1, n),
            struct.pack("Q7I4x", b.address, 2, n, 0, n, 1, 0, 2),
        ]
    assert e.views._hits == 3
    e.views(a, None)
    assert driver.launch().arguments[1] == bytes(40)


def test_an_accessors_rank_and_range(e, driver):
    def array(shape, strides=None):
        made = InterfaceArray(driver, (1,))
        made.interface |= {"shape": shape, "strides": strides}
        return made

    for a, b, error, message in [
        (array((4,)), None, ValueError, r"a .*expected 2 dimensions, but its shape is \(4,\)"),
        (array((2, 2)), array((1, 1, 1, 1)), ValueError, "b .*expected at most 3 dimensions"),
        (array((2, 2**30)), array((2,), (4,)), OverflowError, "its int32 indices cannot cover"),
        (array((3, 2), (2**32, 4)), array((2,), (4,)), OverflowError, "int32 indices cannot"),
        (array((2, 2)), array((2,), (-4,)), OverflowError, "its uint32 indices cannot cover"),
        (array((2, 2)), 4096, TypeError, "an address has no sizes"),
    ]:
        for strides in (None, (16, 4)):  # so that the fast path has learned similar calls
            e.views(array((2, 2), strides), array((2,), (4,)))
        with pytest.raises(error, match=message):
            e.views(a, b)
