"""Launches, on whichever platform runs this, of a package that any platform built.

AOTC_TEST_PACKAGES may name a folder that has a folder for each platform's build of kernels/.
"""

import ctypes
import os
import struct
import weakref
from pathlib import Path

import numpy as np
import pytest

import aotc
from aotc.runtime.driver import graphs
from aotc.runtime.platforms import host_platform

GIVEN = os.environ.get("AOTC_TEST_PACKAGES")
BUILDERS = sorted(os.listdir(GIVEN)) if GIVEN else [host_platform()]

SEED, KEY = 0x123456789, -(2**40)
RECORD = {"tag": -5, "count": -6, "size": 2**33, "letter": 0x3A9, "key": KEY}


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    if GIVEN:
        return Path(GIVEN)
    folder = tmp_path_factory.mktemp("sites")
    aotc.build(Path(__file__).with_name("kernels"), out=folder / host_platform())
    return folder


@pytest.fixture
def own(sites, fresh_import):
    return fresh_import(sites / host_platform(), "crossing")


@pytest.mark.parametrize("builder", BUILDERS)
def test_the_driver_gets_the_bytes_that_the_builders_compiler_expects(
    sites, builder, driver, fresh_import
):
    package = fresh_import(sites / builder, "crossing")
    # The test driver holds each size to the cubin's.
    long, record = ("i", "<b3xiQH6xq") if builder.startswith("win") else ("q", "<b7xqQi4xq")
    expected = [
        struct.pack("<b", -3),
        struct.pack(f"<{long}", -4),
        struct.pack("<Q", SEED),
        struct.pack(record, *RECORD.values()),
        bytes(8),
    ]
    with driver.primary():
        for _ in range(3):
            package.m.widens(-3, -4, SEED, RECORD, None)
            assert driver.launch().arguments == expected
        package.m.takes_much({"values": range(2000)}, 7)
        assert driver.launch().arguments == [struct.pack("2000i", *range(2000)), b"\7\0\0\0"]
    assert package.runtime.fast_path_info(package.m.widens)["hits"] > 0
    if builder != host_platform():
        with pytest.raises(package.runtime.NoImageError, match=f"built for {builder}, and this"):
            package.m.widens(-3, -4, SEED, RECORD, np.zeros(8, "i8"))


def test_a_thread_of_the_driver_tells_that_a_graph_is_gone(driver):
    stream, address, arrays = driver.stream(), driver.allocate(8), []
    for _ in range(2):
        with driver.primary(), driver.capturing(stream) as graph:
            array = np.zeros(1)
            graphs.keep_alive(stream, array, address)
            arrays.append(weakref.ref(array))
            del array
        driver.call("cuGraphDestroy", graph)
        driver.run_destructors()
    assert [array() is None for array in arrays] == [True, False]


def test_the_cpu_reads_those_bytes_alike(own):
    own.m.widens(-3, -4, SEED, RECORD, out := np.zeros(8, "i8"))
    product = ctypes.c_int64(SEED * 0x9E3779B9).value
    assert out.tolist() == [-3, -4, product, *RECORD.values()]


def test_printf(own, capfd):
    own.m.prints(0.125, device="cpu")
    assert capfd.readouterr().out == f"-2 -1 0.12 {1 << 40} text\n"


@pytest.mark.parametrize("beyond", [1, 4_000_000])  # the second is in a page that was never used
def test_the_heap(own, beyond):
    own.m.allocates(0, out := np.zeros(1, "i4"))
    assert out == 7
    with pytest.raises(own.runtime.KernelError, match="kernels.cu:23: a write"):
        own.m.allocates(beyond, out)


def test_an_address_from_a_table_is_checked_against_the_process(own):
    x, out = np.array([5], "i4"), np.zeros(1, "i4")
    own.m.follows(np.array([x.ctypes.data], "u8"), out)
    assert out == 5
    with pytest.raises(own.runtime.KernelError, match="kernels.cu:28: a read"):
        own.m.follows(np.array([1 << 60], "u8"), out)


def test_directed_rounding(own):
    own.m.rounds(1.0, 2.0**-80, out := np.zeros(4))
    assert out.tolist() == [1 + 2.0**-52, 1, 1 + 2.0**-52, -2]


def test_recursion_ends_in_a_fault_before_the_hosts_stack_does(own):
    own.m.recurses(100, out := np.zeros(1, "i4"))
    assert out == 100
    with pytest.raises(own.runtime.KernelError, match="stack"):
        own.m.recurses(10**8, out, grid=4)


def test_the_sanitizer(own):
    with own.runtime.sanitize(), pytest.raises(own.runtime.KernelError) as caught:
        own.m.races(np.zeros(1, "i4"), block=64)
    assert 'add "race:kernels.cu:46" to `suppress`' in str(caught.value)
