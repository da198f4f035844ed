"""NVIDIA's libraries and other projects' kernels on the cpu target, all under the sanitizer."""

from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

from tests.full.test_real_sources import CUTLASS, SOURCES


@pytest.fixture
def built(project, fresh_import, monkeypatch):
    monkeypatch.syspath_prepend(SOURCES)
    monkeypatch.setenv("AOTC_SANITIZE", "1")

    def built(source, settings=""):
        project.kernel(source, settings, targets=["cpu"]).build()
        return fresh_import("build", "pkg")

    return built


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_a_cutlass_gemm(built, random):
    gemm = built((Path(__file__).parent / "gemm.cu").read_text(), CUTLASS).k
    for m, n, k in [(128, 128, 256), (70, 100, 40)]:
        a, b = random.integers(-9, 9, (m, k)), random.integers(-9, 9, (n, k))
        d = np.zeros((m, n), "f4")
        gemm(a.astype("f2"), b.astype("f2"), d, m, n, k, grid=(2, 2), block=128)
        assert_array_equal(d, a @ b.T)


def test_each_of_cutes_layouts_for_wgmma(built, random):
    source = (Path(__file__).parent / "wgmma_layouts.cu").read_text()
    (a, b), d = random.integers(-9, 9, (2, 64, 64)), np.zeros((8, 64 * 64), "f4")
    multiply = built(source, f'emulate = "sm_90a"\n{CUTLASS}').k
    multiply(*(x.astype("f2").view("u2") for x in (a, b)), d, grid=1, block=128)
    assert_array_equal(d.reshape(8, 64, 64), [a @ b.T] * 8)


def test_libcudacxx_on_hopper(built):
    """There `memcpy_async` is a bulk copy, and a barrier counts its bytes."""
    source = """
        #include <cooperative_groups.h>
        #include <cuda/barrier>
        __global__ void __cluster_dims__(2) k(const int* x, int* y) {
          __shared__ alignas(16) int tile[256];
          #pragma nv_diag_suppress static_var_with_dynamic_init
          __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
          auto block = cooperative_groups::this_thread_block();
          auto cluster = cooperative_groups::this_cluster();
          if (threadIdx.x == 0) init(&barrier, blockDim.x);
          block.sync();
          for (int at = 256 * blockIdx.x; at < 2048; at += 512) {
            cuda::memcpy_async(block, tile, x + at, cuda::aligned_size_t<16>(1024), barrier);
            barrier.arrive_and_wait();
            cluster.sync();
            y[at + threadIdx.x] = cluster.map_shared_rank(tile, blockIdx.x ^ 1)[threadIdx.x];
            cluster.sync();
          }
        }
    """
    x, y = np.arange(2048, dtype="i4"), np.zeros(2048, "i4")
    built(source, 'emulate = "sm_90"').k(x, y, grid=2, block=256)
    assert_array_equal(y, x ^ 256)


def philox(counter, key):
    """Philox4x32-10, of Salmon et al., "Parallel random numbers: as easy as 1, 2, 3"."""
    (a, b, c, d), (first, second), low = counter, key, 2**32 - 1
    for _ in range(10):
        left, right = 0xD2511F53 * a, 0xCD9E8D57 * c
        a, b, c, d = right >> 32 ^ b ^ first, right & low, left >> 32 ^ d ^ second, left & low
        first, second = (first + 0x9E3779B9) & low, (second + 0xBB67AE85) & low
    return a, b, c, d


def test_curand(built):
    source = """
        #include <curand_kernel.h>
        __global__ void k(unsigned (*bits)[4], float* normals, unsigned* skipped, unsigned* drawn) {
          int t = threadIdx.x;
          curandStatePhilox4_32_10_t philox;
          curand_init(7, t, 0, &philox);
          auto copy = philox;
          for (int at = 0; at < 4; ++at) bits[t][at] = curand(&philox);
          normals[t] = curand_normal(&copy);

          curandState xorwow;
          curand_init(7, 3, t, &xorwow);
          skipped[t] = curand(&xorwow);
          for (int at = 0; t == 0 && at < 31; ++at) drawn[at] = curand(&xorwow);
        }
    """
    bits, normals = np.zeros((32, 4), "u4"), np.zeros(32, "f4")
    skipped, drawn = np.zeros(32, "u4"), np.zeros(31, "u4")
    built(source).k(bits, normals, skipped, drawn, grid=1, block=32)
    assert_array_equal(bits, [philox((0, 0, t, 0), (7, 0)) for t in range(32)])
    u, v = (bits.T[:2] + 0.5) / 2**32
    assert_allclose(normals, np.sqrt(-2 * np.log(u)) * np.sin(2 * np.pi * v), atol=1e-5)
    assert_array_equal(skipped[1:], drawn)
    assert len(set(drawn)) == 31


def test_a_median_filter(built, random):
    source = (SOURCES / "httomolibgpu/cuda_kernels/median_kernel.cu").read_text()
    median = built(source, 'entry = "median_general_kernel3d<float, 3>"').k
    x, y = random.random((2, 5, 9, 20), "f4")
    median(x, y, 0.0, *x.shape, grid=(2, 2, 5), block=(16, 8))
    assert_array_equal(y[1:-1, 1:-1, 1:-1], np.median(sliding_window_view(x, [3] * 3), (3, 4, 5)))


def test_a_histogram(built, random):
    histogram = built((SOURCES / "nabu/cuda/src/histogram.cu").read_text(), 'entry = "histogram"').k
    x, counts = random.integers(0, 64, (3, 10, 50)), np.zeros(64, "u4")
    histogram(x.astype("f4"), 50, 10, 3, 0.0, 64.0, counts, 64, grid=(2, 2, 3), block=(32, 8))
    assert_array_equal(counts, np.bincount(x.ravel()))


@pytest.mark.parametrize("is_mended", [False, True])
def test_a_reduction_that_lacks_its_last_barrier(built, random, is_mended):
    """The next reduction overwrites the sum while other warps may yet read it."""
    source = (SOURCES / "httomolibgpu/cuda_kernels/calc_metrics.cu").read_text()
    settings = 'entry = "calc_metrics_kernel<false, false>"\nblock = 128\nshared = 1536'
    a, b = random.random((2, 200, 12), "f4")
    metrics = np.zeros(5, "f4")
    arguments = a, 12, b, 12, 8, 200, 1, metrics

    last = "v[i] = smem[i][0];"
    package = built(source.replace(last, last + " __syncthreads();" * is_mended), settings)
    if not is_mended:
        with pytest.raises(package.runtime.KernelError, match=r"smem\[0\] in shared memory races"):
            package.k(*arguments, grid=(1, 5))
        return
    package.k(*arguments, grid=(1, 5))
    expected = [1 - np.corrcoef(a[:, i : i + 8].ravel(), b[:, :8].ravel())[0, 1] for i in range(5)]
    assert_allclose(metrics, expected, rtol=1e-5)
