"""Grids, blocks, shared memory, clusters and the other launch features."""

import itertools
import struct

import numpy as np
import pytest

from aotc.runtime import fast_path
from tests.arrays import InterfaceArray
from tests.toolkit import needs_cuda_13


@pytest.fixture(params=["first launch", "repeated launch"])
def warmed(request, driver):
    """A repeated launch takes a shorter way, which must refuse all the same things."""

    def warm(launch, *arguments, **options):
        for _ in range(3 if request.param == "repeated launch" else 0):
            launch(*arguments, **options)
        driver.events()

    with driver.primary():
        yield warm


def test_dimensions_may_be_given_in_any_usual_form(k, driver, warmed):
    warmed(k.bare, grid=1, block=1)
    for given, expected in [
        (5, (5, 1, 1)),
        ((5, 6), (5, 6, 1)),
        ([2, 3, 4], (2, 3, 4)),
        (np.int64(7), (7, 1, 1)),
    ]:
        k.bare(grid=given, block=1)
        assert driver.launch().grid == expected
        k.bare(grid=1, block=given)
        assert driver.launch().block == expected
    k.bare(grid=(2**31 - 1, 65535, 65535), block=(4, 4, 64))
    assert driver.launch().grid == (2**31 - 1, 65535, 65535)


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"grid": 2**31}, ValueError, "grid: x is 2147483648"),
        ({"grid": 2**32 + 1}, ValueError, "grid: x is"),
        ({"grid": (1, 65536)}, ValueError, "grid: y is 65536"),
        ({"grid": (1, 1, 65536)}, ValueError, "grid: z is 65536"),
        ({"grid": -1}, ValueError, "grid: x is -1"),
        ({"grid": 1.5}, TypeError, "grid: expected a whole number"),
        ({"grid": (2, 1.5)}, TypeError, "grid: expected a whole number"),
        ({"grid": (1, 1, 1, 1)}, ValueError, "grid: expected one to three"),
        ({"grid": None}, TypeError, "grid: kernels.toml gives none"),
        ({"block": None}, TypeError, "block: kernels.toml gives none"),
        ({"block": 0}, ValueError, "block: x is 0"),
        ({"block": (1, 1, 65)}, ValueError, "block: z is 65"),
        ({"block": (64, 32)}, ValueError, "block: 64 x 32 x 1 is more than 1024"),
        ({"shared": -1}, ValueError, "shared: -1 bytes"),
        ({"shared": 2**32}, ValueError, "shared: 4294967296 dynamic"),
        ({"cluster": 2, "grid": 3}, ValueError, "grid: .* not a multiple of the cluster"),
        ({"cluster": (4, 8)}, ValueError, "cluster: .* more than 16"),
        ({"cluster": 2, "grid": 2, "device": 1}, ValueError, "cluster: .*needs sm_90.*sm_80"),
        ({"dependent": True, "device": 1}, ValueError, "dependent: .*needs sm_90"),
        ({"cooperative": "no"}, TypeError, "cooperative: expected True or False"),
        ({"device": 3}, ValueError, "device: there is no GPU 3"),
        ({"device": "cpu"}, ValueError, "device: it has no cpu target"),
        ({"device": "mps"}, ValueError, "device: expected an ordinal"),
        ({"stream": "default"}, TypeError, "stream: expected a handle"),
        ({"stream": -1}, ValueError, "stream: -1 is not"),
        ({"backend": "cpu"}, ValueError, "backend: "),
        ({"options": {"priority": 1}}, ValueError, "options: "),
        ({"gird": 1}, TypeError, "unexpected keyword 'gird'"),
    ],
)
def test_an_illegal_launch_is_refused_by_name(k, driver, warmed, options, error, text):
    warmed(k.bare, grid=1, block=1)
    with pytest.raises(error, match=f"^bare: {text}"):
        k.bare(**{"grid": 1, "block": 1} | options)
    k.bare(grid=1, block=1)
    assert driver.launch().grid == (1, 1, 1)


def test_a_block_beyond_the_kernels_own_limit(k, warmed):
    axpy = k.axpy.variant(T="float", BLOCK=128)
    warmed(axpy, 1.0, 256, 256, 1)
    with pytest.raises(ValueError, match="block: 256 threads is more than the 128"):
        axpy(1.0, 256, 256, 1, block=256)
    with pytest.raises(ValueError, match=r"block: \(32, 1, 1\) differs from the \(64, 1, 1\)"):
        k.exact(block=32)


def test_an_empty_grid_launches_nothing(k, driver, warmed):
    warmed(k.axpy, 1.0, 256, 256, 1, T="float")
    k.axpy(1.0, 256, 256, 0, T="float")
    k.axpy.bind(1.0, 256, 256, 0, T="float")()
    k.bare(grid=(4, 0), block=1)
    k.rows(InterfaceArray(driver, (0, 0)), 1)  # whose block comes to 0 too
    assert driver.events("launch") == []
    with pytest.raises(OverflowError, match="x "):
        k.axpy(1.0, -1, 256, 0, T="float")


def test_each_launch_has_its_own_values_and_shape(k, driver):
    axpy, stream, block = k.axpy.variant(T="float", BLOCK=128), driver.stream(), [64]
    calls = [
        (n, options)
        for options in ({}, {"stream": stream}, {"grid": 9}, {"block": block}, {})
        for n in (1, 1, 1, 500, 500, 1)
    ]
    with driver.primary():
        for a, (n, options) in enumerate(calls):
            block[0] += 1
            axpy(float(a), 256, 512, n, **options)
            launch = driver.launch()
            assert launch.arguments[::3] == [struct.pack("f", a), struct.pack("i", n)]
            assert launch.grid == (options.get("grid", -(-n // 128)), 1, 1)
            assert launch.block == (options.get("block", [128])[0], 1, 1)
            assert launch.stream == options.get("stream", 0)


def test_shared_memory_opts_in_by_itself_and_counts_the_static_part(k, driver, warmed):
    warmed(k.staged, 256, 1)
    default = (48 * 1024 - 4096) // 4
    for count, opts_in in [(default, False), (default + 1, True), (20_000, True), (15_000, False)]:
        k.staged(256, count)
        *attributes, launch = driver.events("set_attribute", "launch")
        assert launch.shared == 4 * count
        assert [(a.attribute, a.value) for a in attributes] == [(8, 4 * count)] * opts_in
    most = (163 * 1024 - 4096) // 4
    k.staged(256, most, device=1)
    assert driver.launch().shared == 4 * most
    with pytest.raises(ValueError, match=r"shared: 162820 dynamic and 4096 static.*166912.*GPU 1"):
        k.staged(256, most + 1, device=1)


def test_clusters(k, driver, warmed):
    warmed(k.clustered, 8)
    k.clustered(8)
    assert driver.launch().cluster == (4, 1, 1)
    k.clustered(16, cluster=16)  # beyond the portable size
    assert driver.launch().cluster == (16, 1, 1)
    with pytest.raises(ValueError, match="not a multiple"):
        k.clustered(6)


def test_a_cluster_beyond_the_kernels_own_limit(k, driver, warmed):
    warmed(k.bounded, cluster=2)
    with pytest.raises(ValueError, match="cluster: 4 blocks is more than .* __launch_bounds__"):
        k.bounded(cluster=4)
    assert {each.function for each in driver.take_refusals()} == {
        "cuOccupancyMaxPotentialClusterSize"
    }


def test_a_dimension_that_is_changed_in_place(k, driver):
    block = (np.array(1),)
    with driver.primary():
        for threads in range(1, 5):
            block[0][...] = threads
            k.bare(grid=1, block=block, device="cuda")
            assert driver.launch().block == (threads, 1, 1)


def test_a_cluster_that_is_compiled_in(k, driver, warmed):
    warmed(k.paired, 4)
    k.paired(4)
    assert driver.launch().cluster == (0, 0, 0)
    with pytest.raises(ValueError, match=r"grid: \(3, 1, 1\) is not a multiple"):
        k.paired(3)
    with pytest.raises(ValueError, match=r"differs from the kernel's __cluster_dims__\(2, 1, 1\)"):
        k.paired(4, cluster=4)
    with pytest.raises(ValueError, match="so pass cluster="):
        k.undecided()
    k.undecided(cluster=2)
    assert driver.launch().cluster == (2, 1, 1)


def test_a_cooperative_launch_must_be_resident(k, driver, warmed):
    warmed(k.resident, 20)
    k.resident(20)
    assert driver.launch().cooperative
    with pytest.raises(ValueError, match=r"grid: the 21 blocks .* only 20 fit"):
        k.resident(21)
    k.resident(21, cooperative=False)
    assert not driver.launch().cooperative


def test_attributes_combine_and_do_not_linger(k, driver, warmed):
    warmed(k.bare, grid=2, block=1, dependent=True)
    k.bare(grid=2, block=1, dependent=True, cooperative=True, cluster=2)
    launch = driver.launch()
    assert (launch.dependent, launch.cooperative, launch.cluster) == (1, 1, (2, 1, 1))
    k.bare(grid=2, block=1)
    launch = driver.launch()
    assert (launch.dependent, launch.cooperative, launch.cluster) == (0, 0, (0, 0, 0))


@needs_cuda_13("12.9 never counts the grid in clusters, and refuses the two attributes together")
def test_the_grid_counts_blocks_however_its_clusters_are_declared(project, driver, fresh_import):
    source = """
        #if __CUDA_ARCH__ < 900
        #define __block_size__(...)
        #define __cluster_dims__(...)
        #endif
        __global__ void __block_size__((64, 1, 1), (2, 1, 1)) in_one(int n) {}
        __global__ void __block_size__((64, 1, 1)) __cluster_dims__(2, 1, 1) in_two(int n) {}
        __global__ void __cluster_dims__(2, 1, 1) plain(int n) {}
    """
    targets = ["sm_80", "sm_90", "compute_90"]
    project.module(source, 'block = 64\ngrid = ["n", 3]', targets=targets).build()
    for kernel in fresh_import("build", "pkg").m:
        for device, n in itertools.product((0, 1, 2), (2, 8, 10)):
            kernel(n, device=device), kernel.bind(n, device=device)()
            assert [launch.grid for launch in driver.events("launch")] == [(n, 3, 1)] * 2
        with pytest.raises(ValueError, match="not a multiple of the cluster"):
            kernel(7)
        assert kernel._hits or not fast_path.extension


def test_dynamic_shared_memory_needs_a_size(project, driver, fresh_import):
    project.write(
        "far.cu", "__device__ float far(int i) { extern __shared__ float s[]; return s[i]; }"
    )
    source = """
        __device__ float far(int);
        extern __shared__ int words[];
        __global__ void direct(int* x) { *x = words[*x]; }
        __global__ void linked(float* x) { *x = far(*x); }
        __global__ void fixed(float* x) { __shared__ float s[9]; s[(int)*x] = 1; *x = s[0]; }
    """
    project.module(source, 'link = ["far.cu"]\nblock = 1\ngrid = 1').build()
    pkg = fresh_import("build", "pkg")
    for kernel in (pkg.m.direct, pkg.m.linked):
        for size in (0, 64, 128):
            kernel(None, shared=size)
            assert driver.launch().shared == size
        for named in ({}, {"shared": None}):
            with pytest.raises(TypeError, match="uses extern __shared__ memory.* pass shared="):
                kernel(None, **named)
        assert "extern __shared__" in pkg.runtime.validate(kernel, None)[0]
        assert kernel.variant().metadata["dynamic_shared"] is None
    pkg.m.fixed(None)
    assert driver.launch().shared == 0
