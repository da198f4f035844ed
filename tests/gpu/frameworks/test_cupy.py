"""CuPy's arrays, streams and graphs."""

import pytest

cupy = pytest.importorskip("cupy")

N = 1 << 24  # large enough that CuPy's work is still pending at the launch


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_each_type(mykernels, dtype):
    x, y = cupy.ones(N, dtype), cupy.ones(N, dtype)
    for start in (0, 8, 16):
        mykernels.axpy(2.0, x[start:], y[start:], N - start)
    assert y.get()[[0, 8, N - 1]].tolist() == [3, 5, 7]


def test_a_launch_goes_to_the_current_stream(mykernels):
    for _ in range(3):
        with cupy.cuda.Stream(non_blocking=True):
            x, y = cupy.ones(N, "float32"), cupy.ones(N, "float32")
            for _ in range(500):
                x += 1
            mykernels.axpy(2.0, x, y, N)
            assert float(y.min()) == 1003


def test_another_stream_is_ordered_both_ways(mykernels):
    other = cupy.cuda.Stream(non_blocking=True)
    with cupy.cuda.Stream(non_blocking=True):
        x, y = cupy.zeros(N, "float32"), cupy.zeros(N, "float32")
        for _ in range(20):
            x += 1
            mykernels.axpy(1.0, x, y, N, stream=other)
        assert float(y.min()) == float(y.max()) == 210


def test_graph_capture(mykernels):
    mykernels.runtime.preload()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x, y = cupy.ones(N, "float32"), cupy.zeros(N, "float32")
        stream.begin_capture()
        for _ in range(3):
            mykernels.axpy(2.0, x, y, N)
        graph = stream.end_capture()
        graph.launch(stream), graph.launch(stream)
        assert float(y.min()) == float(y.max()) == 12


def test_outputs_on_the_current_stream_and_on_another(mykernels):
    other = cupy.cuda.Stream(non_blocking=True)
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.ones(1000, "float32")
        totals = [mykernels.sum(x, stream=stream) for stream in (None, None, other, other)]
        assert cupy.concatenate(totals).tolist() == [1000] * 4


def test_cupy_reads_a_buffer(mykernels):
    y = mykernels.runtime.to_device(cupy.zeros(8, "float32").get())
    mykernels.axpy(2.0, cupy.ones(8, "float32"), y, 8)
    assert cupy.asarray(y).tolist() == [2] * 8
