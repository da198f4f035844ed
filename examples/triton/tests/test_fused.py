"""With no GPU: `aotc build --target cpu`, and then `PYTHONPATH=src aotc sanitize -- pytest`."""

import pytest
import torch
from fused import linear, softmax

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("cols", [64, 301])
def test_softmax(dtype, cols):
    x = torch.randn(2, 3, cols, device=DEVICE).to(dtype)
    torch.testing.assert_close(softmax(x), x.float().softmax(-1).to(dtype))


def test_linear():
    x, w = (torch.randint(-3, 4, (rows, 136), device=DEVICE).half() for rows in (70, 72))
    assert torch.equal(linear(x, w), (x.float() @ w.float().T).half())


def test_as_an_op():
    torch.library.opcheck(softmax.torch_op(), (torch.randn(3, 48, device=DEVICE),))
