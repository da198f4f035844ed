"""The example kernels' results, against NumPy's."""

import numpy as np
import pytest

TOLERANCE = {"float16": 2e-3, "float32": 1e-5, "float64": 1e-12}
MATRICES = [(1, 1), (3, 33), (65, 1000)]


def random(shape, dtype):
    return np.random.default_rng(np.prod(shape)).uniform(-2, 2, shape).astype(dtype)


def assert_close(buffer, expected, scale=1):
    tolerance = TOLERANCE[buffer.dtype] * scale
    floor = tolerance * np.abs(expected).max()
    np.testing.assert_allclose(buffer.to_numpy(), expected, rtol=tolerance, atol=floor)


@pytest.mark.parametrize("block", [128, 256])
@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("n", [1, 100_003])
def test_axpy(mykernels, dtype, block, n):
    x, y = random(n, dtype), random(n + 1, dtype)
    result = mykernels.runtime.to_device(y)
    mykernels.axpy(1.5, mykernels.runtime.to_device(x), result, n, BLOCK=block)
    assert_close(result, np.append(1.5 * x.astype("f8") + y[:n], y[n]))


@pytest.mark.parametrize("block", [128, 256])
def test_axpy_in_bfloat16(mykernels, block):
    """NumPy has no such type, so the values travel as their bits."""

    def bits(values):  # exact for small integers
        return (values.astype("f4").view("u4") >> 16).astype("u2")

    class Bfloat16:
        dtype, shape, __array_interface__ = "bfloat16", (301,), None

        def tobytes(self):
            return bits(values).tobytes()

    values = np.arange(301) % 50
    x, y = (mykernels.runtime.to_device(Bfloat16()) for _ in "xy")
    mykernels.axpy(2.0, x, y, 301, BLOCK=block)
    assert y.tobytes() == bits(3 * values).tobytes()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("n", [1, 257, 300_001])
def test_sum(mykernels, dtype, n):
    x, total = np.abs(random(n, dtype)), mykernels.runtime.to_device(np.ones(1, dtype))
    mykernels.sum(mykernels.runtime.to_device(x), total, n)
    assert_close(total, 1 + x.sum(dtype="f8"), scale=10)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("shape", MATRICES)
def test_softmax(mykernels, dtype, shape):
    x, y = random(shape, dtype) + 200, mykernels.runtime.Buffer(shape, dtype)
    mykernels.softmax(mykernels.runtime.to_device(x), y, *shape)
    powers = np.exp(x.astype("f8"))
    assert_close(y, powers / powers.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("shape", MATRICES)
def test_rms_norm(mykernels, dtype, shape):
    x, weight = random(shape, dtype), random(shape[1], dtype)
    y = mykernels.runtime.Buffer(shape, dtype)
    mykernels.rms_norm(*map(mykernels.runtime.to_device, (x, weight)), y, *shape, epsilon=0.01)
    x = x.astype("f8")
    assert_close(y, x / np.sqrt((x * x).mean(axis=1, keepdims=True) + 0.01) * weight)


@pytest.mark.parametrize("tile", [2, 4])
@pytest.mark.parametrize(("m", "n", "k"), [(1, 1, 1), (64, 64, 16), (70, 131, 45)])
def test_matmul(mykernels, tile, m, n, k):
    a, b, c = (
        random((m, k), "f4"),
        random((k, n), "f4"),
        mykernels.runtime.Buffer((m, n), "float32"),
    )
    mykernels.matmul(*map(mykernels.runtime.to_device, (a, b)), c, m, n, k, TILE=tile)
    assert_close(c, a.astype("f8") @ b)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("shape", MATRICES)
def test_transpose(mykernels, dtype, shape):
    x, y = random(shape, dtype), mykernels.runtime.Buffer(shape[::-1], dtype)
    mykernels.transpose(mykernels.runtime.to_device(x), y, *shape)
    np.testing.assert_array_equal(y.to_numpy(), x.T)


def test_sizes_follow_and_outputs_are_allocated(mykernels):
    x = random((2, 3, 40), "f4")
    a, weight = map(mykernels.runtime.to_device, (x[0], x[1, 0]))
    assert_close(mykernels.matmul(a, mykernels.transpose(a)), x[0].astype("f8") @ x[0].T)
    assert_close(
        mykernels.rms_norm(a, weight), x[0] / np.sqrt((x[0] ** 2).mean(1))[:, None] * x[1, 0]
    )
    rows = mykernels.softmax(mykernels.runtime.to_device(x))
    assert_close(rows, np.exp(x) / np.exp(x).sum(axis=2, keepdims=True))
    assert_close(mykernels.sum(rows), np.array([6]))


def test_a_tuned_call_takes_effect_once(mykernels):
    x, y = (mykernels.runtime.to_device(np.ones(70_001, "f4")) for _ in "xy")
    with mykernels.runtime.autotune() as tuner:
        mykernels.axpy(2.0, x, y, 70_001)
    mykernels.axpy(2.0, x, y, 70_001)
    assert [result.get("fault") for result in tuner.results] == [None, None]
    assert_close(y, np.full(70_001, 5.0))
