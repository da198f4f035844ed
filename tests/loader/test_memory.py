"""`Buffer`, `to_device`, and kernels' variables."""

import array
import copy
import gc
import struct
import weakref

import ml_dtypes
import numpy as np
import pytest

from tests.arrays import InterfaceArray


@pytest.mark.parametrize(
    "host",
    [
        np.arange(12, dtype="f4").reshape(3, 4),
        np.arange(12.0).reshape(3, 4).T,
        np.array([True, False]),
        np.array(3 + 4j),
        np.zeros((0, 2), "i2"),
        np.arange(4).astype(ml_dtypes.bfloat16),
        np.arange(4).astype(ml_dtypes.float8_e5m2),
        np.array([(1, 2.5)], [("a", "i4"), ("b", "f8")]),
    ],
    ids=lambda host: str(host.dtype),
)
def test_an_array_comes_back_as_it_went(k, host):
    back = k.runtime.to_device(host).to_numpy()
    assert (back.dtype, back.shape, back.tobytes()) == (host.dtype, host.shape, host.tobytes())
    assert back.flags.writeable


def test_buffers_need_no_numpy(k, driver):
    x = k.runtime.to_device(array.array("d", [1, 2]), device=1)
    assert (x.dtype, x.shape, x.tobytes()) == ("float64", (2,), struct.pack("2d", 1, 2))
    k.axpy(1.0, x, x, 2)
    launch = driver.launch()
    assert (launch.device, launch.symbol) == (1, k.axpy.variant(T="double").symbol)


@pytest.mark.usefixtures("no_garbage")
def test_copies_wait_for_every_stream(k, driver):
    k.runtime.to_device(b"abc").tobytes()
    calls = [event.call for event in driver.events()]
    assert calls == ["synchronize", "upload", "synchronize", "synchronize", "download", "free"]


def test_write_takes_only_the_same_shape_and_type(k):
    buffer = k.runtime.Buffer((2, 2), np.int32)
    buffer.write(np.eye(2, dtype="i4"))
    assert buffer.to_numpy().tolist() == [[1, 0], [0, 1]]
    for wrong in (np.eye(2, dtype="f4"), np.zeros(4, "i4")):
        with pytest.raises(ValueError, match=r"expected int32 of shape \(2, 2\)"):
            buffer.write(wrong)


@pytest.mark.usefixtures("no_garbage")
def test_a_buffer_is_freed_once(k, driver):
    with k.runtime.Buffer(4, "float32") as buffer:
        address = buffer.address
        with pytest.raises(TypeError, match="cannot be copied"):
            copy.copy(buffer)
    with pytest.raises(ValueError, match="x: the buffer is closed"):
        k.gain(buffer, 1.0, 0, 0)
    del buffer
    assert [event.address for event in driver.events("free")] == [address]


@pytest.mark.usefixtures("no_garbage")
def test_a_buffer_that_outlives_its_context_leaves_the_driver_alone(k, driver):
    with driver.own_context():
        buffer = k.runtime.Buffer(4)
    buffer.close()
    assert driver.events("free") == []


@pytest.mark.usefixtures("no_garbage")
def test_a_buffer_is_freed_when_its_context_is_no_longer_current(k, driver):
    with driver.primary(1):
        buffer = k.runtime.Buffer(4)
    buffer.close()
    assert len(driver.events("free")) == 1


def test_what_a_buffer_cannot_be(k, driver):
    for call, error, text in [
        (lambda: k.runtime.Buffer(-1), ValueError, "shape"),
        (lambda: k.runtime.Buffer(2**64 + 1), OverflowError, "shape"),
        (lambda: k.runtime.Buffer(1, "float"), TypeError, "dtype"),
        (lambda: k.runtime.to_device([1, 2]), TypeError, "not list"),
        (lambda: k.runtime.to_device(np.array([None])), TypeError, "dtype"),
        (lambda: k.runtime.to_device(np.zeros(2, ">f4")), TypeError, "dtype"),
        (lambda: k.runtime.Buffer(2**40), k.runtime.DriverError, "OUT_OF_MEMORY"),
    ]:
        with pytest.raises(error, match=text):
            call()
    assert len(driver.take_refusals()) == 1


def test_variables_are_read_by_their_cpp_names(k):
    assert sorted(k.filter.globals) == ["stats::calls", "taps", "window"]
    assert k.filter.globals["taps"] == (1, 2, 3)
    assert k.filter.globals["window"] == k.filter.Window(size=0, weights=0)
    with pytest.raises(KeyError, match=r"no variable 'tap'; it has .*taps"):
        k.filter.globals["tap"]


def test_a_write_reaches_variants_loaded_before_and_after_it(k, driver):
    k.filter(0, T="float")
    k.filter.globals["taps"] = np.array([4, 5, 6])
    driver.events()
    k.filter(0, T="float")
    k.filter(0, T="double")
    k.filter(0, T="float", device=1)
    assert [launch.variables["taps"] for launch in driver.events("launch")] == [
        struct.pack("3f", 4, 5, 6),
        struct.pack("3d", 4, 5, 6),
        struct.pack("3f", 1, 2, 3),
    ]
    k.filter.globals.on(1)["taps"] = 7, 8, 9
    assert (k.filter.globals["taps"], k.filter.globals.on(1)["taps"]) == ((4, 5, 6), (7, 8, 9))


def test_a_write_reaches_other_contexts_on_the_gpu(k, driver):
    variant = k.filter.variant(T="float")
    with driver.own_context():
        step = variant.bind(0)
        for value in (1, 2):
            for launch in (step, lambda: variant(0), lambda: variant(0)):
                launch()
            with driver.primary():
                k.filter.globals["stats::calls"] = value
            driver.events()
            step() if value == 1 else variant(0)
            assert driver.launch().variables["_ZN5stats5callsE"] == struct.pack("I", value)


def test_a_refused_write_changes_nothing(k):
    with pytest.raises(OverflowError, match="filter: taps: item 0"):
        k.filter.globals["taps"] = 1e300, 0, 0  # fits the double variant only
    assert k.filter.variant(T="double").globals["taps"] == (1, 2, 3)


def test_variants_that_disagree_must_be_read_one_by_one(k):
    k.filter.preload()
    k.filter.variant(T="double").globals["stats::calls"] = 5
    with pytest.raises(ValueError, match=r"different values.*variant\(...\).globals"):
        k.filter.globals["stats::calls"]
    assert [variant.globals["stats::calls"] for variant in k.filter.variants] == [0, 5]


def test_a_variable_keeps_the_array_that_it_points_to(k, driver):
    weights = InterfaceArray(driver)
    alive, address = weakref.ref(weights), weights.address
    k.filter.globals["window"] = {"size": 3, "weights": weights}
    del weights
    gc.collect()
    assert k.filter.globals["window"].weights == alive().address == address
    with pytest.raises(ValueError, match="on GPU 1"):
        k.filter.globals["window"] = {"size": 3, "weights": InterfaceArray(driver, device=1)}


def test_an_array_whose_bytes_belie_its_shape_is_refused(p):
    class Longer:
        dtype, shape, __array_interface__ = "uint8", (4,), None

        def tobytes(self):
            return bytes(4096)

    for device in ("cpu", 0):
        with pytest.raises(ValueError, match="expected 4 bytes, not 4096"):
            p.runtime.to_device(Longer(), device=device)


def test_reading_a_variable_does_not_spoil_the_next_read(project, driver, fresh_import):
    source = "__device__ int total; __global__ void k() { total += {{ BY }}; }"
    settings = "params = { BY = [1, 2] }\nblock = 1\ngrid = 1"
    project.kernel(source, settings, file="k.cu.j2", targets=["cpu"]).build()
    kernel = fresh_import("build", "pkg").k
    assert kernel.globals["total"] == 0
    kernel(BY=2)
    assert kernel.globals["total"] == 2


def test_a_shape_may_be_an_iterator(k):
    assert k.runtime.Buffer(map(int, "23")).shape == (2, 3)
