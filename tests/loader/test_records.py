"""Arrays of records are held to the layout of the struct that a kernel reads them as."""

import collections
import struct

import ml_dtypes
import numpy as np
import pytest

import aotc
from tests.arrays import InterfaceArray
from tests.project import Project

SOURCE = """
#include <cuda/std/complex>
#include <cuda_bf16.h>
#include <cuda_fp8.h>
#include <thrust/complex.h>

struct Sample { float w; cuda::std::complex<float> v; double t; };
struct Pair { int key; float value; };
enum Kind : int { Leaf, Branch };
struct Node { Pair pairs[2]; float2 at; Node* next; Kind kind; __nv_bfloat16 weight; };
struct Vec { union { float x, r; }; union { float y, g; }; };
union Point { struct { float x, y; }; struct { float u, v; }; float all[2]; };
union Either { int i; float f; };
struct Signal { thrust::complex<float> z; };

#define BOTH(name, T) \\
  __global__ void name##s(const T* items) {} \\
  __global__ void name(T item) {}
BOTH(sample, Sample) BOTH(pair, Pair) BOTH(node, Node) BOTH(vec, Vec) BOTH(point, Point)
BOTH(signal, Signal) BOTH(number, thrust::complex<float>)
__global__ void precise(thrust::complex<double> z, cuda::std::complex<__half> h) {}
__global__ void quads(const float4* items) {}
__global__ void eithers(const Either* items) {}
__global__ void fp8s(const __nv_fp8_e4m3* items) {}
"""


def record(size, **fields):
    formats, offsets = zip(*fields.values(), strict=True)
    return np.dtype({"names": [*fields], "formats": formats, "offsets": offsets, "itemsize": size})


PAIR = np.dtype([("key", "i4"), ("value", "f4")])
SAMPLE = record(24, w=("f4", 0), v=("c8", 8), t=("f8", 16))


def node(**changes):
    fields = {"pairs": ((PAIR, 2), 0), "at": (("f4", 2), 16), "next": ("i8", 24)}
    fields |= {"kind": ("u4", 32), "weight": (ml_dtypes.bfloat16, 36)}
    return record(40, **fields | {name: (kind, fields[name][1]) for name, kind in changes.items()})


RIGHT = [
    ("sample", SAMPLE),
    ("pair", PAIR),
    ("pair", np.dtype("i4,f4")),
    ("pair", np.dtype("V8")),
    ("node", node()),
    ("node", node(at=[("x", "f4"), ("y", "f4")], next="u8", weight="u2")),
    ("node", node(at="c8")),
    ("sample", record(24, w=("f4", 0), re=("f4", 8), im=("f4", 12), t=("f8", 16))),
    ("vec", np.dtype([("r", "f4"), ("g", "f4")])),
    ("point", np.dtype([("u", "f4"), ("v", "f4")])),
    ("signal", np.dtype([("z", "c8")])),
    ("number", np.dtype([("re", "f4"), ("im", "f4")])),
]
WRONG = [
    ("sample", record(24, w=("f4", 0), im=("f4", 8), re=("f4", 12), t=("f8", 16)), "no field v"),
    ("sample", np.dtype("f4,c8,f8", align=True), "field v is 8 bytes at 8, .* has 8 bytes at 4"),
    ("pair", np.dtype([("value", "f4"), ("key", "i4")]), "field key is 4 bytes at 0, .* at 4"),
    ("pair", np.dtype("f4,i4"), "field key is not of the type float32"),
    ("pair", np.dtype([("key", "i4"), ("other", "f4")]), "the record has no field value"),
    ("pair", PAIR.newbyteorder(), "field key is not of the type big-endian int32"),
    ("node", node(pairs=(PAIR.newbyteorder(), 2)), "field pairs is not"),
    ("node", node(pairs=([("value", "f4"), ("key", "i4")], 2)), "field pairs is not"),
    ("node", node(pairs=("f4", 4)), "field pairs is not"),
    ("node", node(at=[("y", "f4"), ("x", "f4")]), "field at is not"),
    ("node", node(at=[("x", "i4"), ("y", "i4")]), "field at is not"),
    ("node", node(at=(">f4", 2)), "field at is not"),
    ("node", node(next="f8"), "field next is not"),
    ("node", node(weight="f2"), "field weight is not"),
    ("vec", np.dtype([("g", "f4"), ("r", "f4")]), "field x is 4 bytes at 0, .* at 4"),
    ("signal", np.dtype([("z", "f8")]), "field z is not"),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("records")).module(SOURCE, "block = 1\ngrid = 1")
    return aotc.build(project.root).package.parent


@pytest.fixture
def pkg(folder, driver, fresh_import):
    return fresh_import(folder, "pkg")


def like_numba(driver, dtype):
    array = InterfaceArray(driver, (2,), dtype)
    array.dtype = dtype
    return array


def arrays_of(pkg, driver, dtype):
    yield like_numba(driver, dtype)
    yield InterfaceArray(driver, (2,), dtype, descr=dtype.descr)
    if dtype.names:
        buffer = pkg.runtime.to_device(np.zeros(2, dtype))
        yield buffer
        yield InterfaceArray(driver, (2,), dtype, descr=buffer.__cuda_array_interface__["descr"])


@pytest.mark.parametrize(("name", "dtype"), RIGHT)
def test_records_of_the_structs_layout_are_taken(pkg, driver, name, dtype):
    for array in arrays_of(pkg, driver, dtype):
        getattr(pkg.m, f"{name}s")(array)
        assert driver.launch().arguments == [struct.pack("Q", array.address)]
    data = bytes(range(dtype.itemsize))
    getattr(pkg.m, name)(np.frombuffer(data, dtype)[0])
    assert driver.launch().arguments == [data]


@pytest.mark.parametrize(("name", "dtype", "text"), WRONG)
def test_others_are_refused_as_they_are_by_value(pkg, driver, name, dtype, text):
    kernel = getattr(pkg.m, f"{name}s")
    right = next(own for other, own in RIGHT if other == name)
    for array in arrays_of(pkg, driver, right):  # so that the fast path knows arrays of this size
        kernel(array)
    assert driver.events("launch")
    for array in arrays_of(pkg, driver, dtype):
        with pytest.raises(ValueError, match=f"items .*{text}.* view of them as uint8"):
            kernel(array)
    with pytest.raises(ValueError, match=text):
        getattr(pkg.m, name)(np.zeros(1, dtype)[0])
    with pkg.runtime.dry_run(), pytest.raises(ValueError, match=text):
        kernel(pkg.runtime.Placeholder((2,), dtype))
    assert driver.events("launch") == []


def test_records_stay_on_the_fast_path(pkg, driver):
    for _ in range(3):
        for array in arrays_of(pkg, driver, SAMPLE):
            pkg.m.samples(array)
    assert pkg.runtime.fast_path_info(pkg.m.samples) == {"hits": 9, "misses": 3, "reason": ""}


def test_vectors_unions_and_narrow_floats_check_their_records_too(pkg, driver):
    pkg.m.quads(like_numba(driver, np.dtype([(name, "f4") for name in "xyzw"])))
    pkg.m.eithers(like_numba(driver, np.dtype([("i", "i4")])))
    for kernel, dtype in [
        (pkg.m.quads, [(name, "f4") for name in "wxyz"]),
        (pkg.m.quads, "f8,f8"),
        (pkg.m.quads, ">f4,>f4,>f4,>f4"),
        (pkg.m.numbers, [("im", "f4"), ("re", "f4")]),
        (pkg.m.eithers, [("i", ">i4")]),
    ]:
        with pytest.raises(ValueError, match="expected records of"):
            kernel(like_numba(driver, np.dtype(dtype)))
    with pytest.raises(TypeError, match="not int4"):
        pkg.m.fp8s(like_numba(driver, np.dtype(ml_dtypes.int4)))


def test_a_buffer_keeps_the_layout_of_its_records(pkg):
    buffer = pkg.runtime.Buffer(2, PAIR)
    with pytest.raises(ValueError, match="expected records of"):
        buffer.write(np.ones(2, [("value", "f4"), ("key", "i4")]))
    buffer.write(np.ones(2, PAIR))
    assert buffer.to_numpy().tolist() == [(1, 1.0)] * 2
    assert np.asarray(pkg.runtime.Buffer(2, PAIR, device="cpu")).dtype == PAIR


def test_a_union_that_only_renames_its_scalars_is_a_struct(pkg, driver):
    named = collections.namedtuple("Named", "y x")
    for kernel, kind, other in [(pkg.m.vec, "Vec", "rg"), (pkg.m.point, "Point", "uv")]:
        for value in [
            (1, 2),
            [1, 2],
            named(y=2, x=1),
            {"x": 1, "y": 2},
            dict(zip(other, (1, 2), strict=True)),
            getattr(kernel, kind)(1, 2),
            np.float32([1, 2]),
            struct.pack("2f", 1, 2),
        ] * 2:
            kernel(value)
            assert driver.launch().arguments == [struct.pack("2f", 1, 2)]
    pkg.m.vecs(InterfaceArray(driver, (4, 2), "f4"))
    assert driver.launch()
    with pytest.raises(TypeError, match="given a field under two of its names"):
        pkg.m.vec({"x": 1, "r": 1, "y": 2})
    with pytest.raises(ValueError, match="expected a value for each of x, y, not 3"):
        pkg.m.vec((1, 2, 3))


def test_any_complex_class_takes_a_number(pkg, driver):
    for value in (1 + 2j, np.complex64(1 + 2j), struct.pack("2f", 1, 2)):
        pkg.m.number(value)
        pkg.m.signal({"z": value})
        assert [launch.arguments for launch in driver.events("launch")] == [
            [struct.pack("2f", 1, 2)]
        ] * 2
    pkg.m.precise(3, 1 - 2j)
    assert driver.launch().arguments == [struct.pack("2d", 3, 0), struct.pack("2e", 1, -2)]
    for dtype in ("c8", "f4"):
        pkg.m.numbers(InterfaceArray(driver, (4,), dtype))


def nested(levels, members):
    lines = ["struct S0 { char a; };"]
    lines += [f"struct S{n} {{ S{n - 1} {members}; }};" for n in range(1, levels)]
    return "\n".join([*lines, f"using S = S{levels - 1};\n"])


def test_nesting_has_a_stated_limit(project, driver, fresh_import):
    kernel, settings = 'extern "C" __global__ void k(S s) {}', "block = 1\ngrid = 1"
    project.kernel(nested(64, "a") + kernel, settings).build()
    value = 7
    for _ in range(64):
        value = {"a": value}
    fresh_import("build", "pkg").k(value)
    assert driver.launch().arguments == [b"\7"]
    for levels in (65, 1000):
        failure = project.kernel(nested(levels, "a") + kernel, settings).failure()
        assert "has over 64 levels of structs and arrays" in failure and "Flatten it" in failure


def test_a_package_grows_with_the_levels_and_not_with_their_product(project, driver, fresh_import):
    sizes = []
    for levels in (8, 16, 24):
        source = nested(levels, "a, b") + "struct Wrapper { S* s; S7 inline_; };\n"
        source += 'extern "C" __global__ void k(S* items, Wrapper wrapper) {}'
        project.kernel(source, "block = 1\ngrid = 1").build()
        sizes.append(sum(map(len, project.files(project.package / "_kernels").values())))
    assert sizes[2] - sizes[1] < 1.5 * (sizes[1] - sizes[0])
    fresh_import("build", "pkg").k(None, bytes(136))
    assert driver.launch().arguments == [bytes(8), bytes(136)]
