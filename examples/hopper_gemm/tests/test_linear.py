"""With no GPU: `aotc build --target cpu`, and then `PYTHONPATH=src aotc sanitize -- pytest`."""

import pytest
import torch
from hopper_gemm.torch import linear

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def halves(*shape):
    """Small whole numbers, so that every sum is exact in any order."""
    return torch.randint(-2, 3, shape, device=DEVICE).half()


@pytest.mark.parametrize(
    ("batch", "n", "k"), [((64,), 64, 64), ((3, 37), 136, 328), ((1,), 8, 8), ((0,), 8, 8)]
)
def test_values_and_gradients(batch, n, k):
    x, w, dy = halves(*batch, k).requires_grad_(), halves(n, k).requires_grad_(), halves(*batch, n)
    found, expected = linear(x, w), (x.float() @ w.float().T).half()
    assert torch.equal(found, expected)
    gradients = [torch.autograd.grad(y, (x, w), dy) for y in (found, expected)]
    torch.testing.assert_close(*gradients, rtol=0, atol=0)


def test_rows_that_tma_cannot_reach():
    with pytest.raises(ValueError, match="a multiple of 8 elements"):
        linear(halves(8, 12), halves(8, 12))


def test_it_is_a_proper_op():
    torch.library.opcheck(linear, (halves(8, 16).requires_grad_(), halves(24, 16).requires_grad_()))
