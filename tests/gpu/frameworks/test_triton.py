"""examples/triton, as aotc built it and as Triton itself launches the same source."""

import importlib

import pytest

torch, triton = pytest.importorskip("torch"), pytest.importorskip("triton")
if not torch.cuda.is_available() or torch.cuda.get_device_capability() < (8, 0):
    pytest.skip("PyTorch sees no GPU from sm_80", allow_module_level=True)

from triton.tools.tensor_descriptor import TensorDescriptor  # noqa: E402


@pytest.fixture(scope="module")
def built():
    return importlib.import_module("fused._kernels")


@pytest.fixture(scope="module")
def sources():
    return importlib.import_module("fused.sources")


def whole_numbers(*shape, dtype):
    """Made on the host, since the test driver runs no kernel."""
    return torch.randint(-3, 4, shape).to(dtype).cuda()


def assert_alike(gpu, name, ours, theirs, parameters):
    """Three calls of ours, of which the last two hit, and then Triton's."""
    if gpu.computes:
        torch.testing.assert_close(ours, theirs)
        return
    *launches, expected = [event for event in gpu.events("launch") if event.symbol == name]
    assert len(launches) == 3
    for launch in launches:
        assert (launch.grid, launch.block) == (expected.grid, expected.block)
        assert launch.arguments[parameters] == expected.arguments[parameters]


@pytest.mark.parametrize("cols", [208, 1001])
def test_softmax(built, sources, gpu, cols):
    x = whole_numbers(5, cols, dtype=torch.float32)
    ours, theirs = torch.empty_like(x), torch.empty_like(x)
    for _ in range(3):
        built.softmax(x, ours)
    sources.softmax[5,](x, theirs, cols, BLOCK=256 if cols <= 256 else 1024)
    assert_alike(gpu, "softmax", ours, theirs, slice(0, None, 2))


def test_descriptors(built, sources, gpu):
    x, w = (whole_numbers(rows, 136, dtype=torch.float16) for rows in (70, 72))
    ours, theirs = x.new_empty(70, 72), x.new_empty(70, 72)
    for _ in range(3):
        built.linear(x, w, ours)
    descriptors = map(TensorDescriptor.from_tensor, (x, w, theirs), ([64, 32], [64, 32], [64, 64]))
    sources.linear.fn[2, 2](*descriptors, 70, 72, 136, BM=64, BN=64, BK=32)
    assert_alike(gpu, "linear", ours, theirs, slice(10))  # up to the output's map, which differs
