"""With no GPU: `aotc build --target cpu`, and then `PYTHONPATH=src aotc sanitize -- pytest`."""

import jax
import numpy as np
import pytest
import torch
from swiglu.jax import swiglu as in_jax
from swiglu.torch import swiglu as in_torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_values(dtype):
    gate, up = torch.randn(2, 5, 70, device=DEVICE).to(dtype)
    expected = torch.nn.functional.silu(gate.float()) * up.float()
    torch.testing.assert_close(in_torch(gate, up), expected.to(dtype))


def test_gradients_in_pytorch():
    inputs = [torch.randn(3, 4, device=DEVICE).double().requires_grad_() for _ in range(2)]
    assert torch.autograd.gradcheck(in_torch, inputs)
    torch.library.opcheck(in_torch, tuple(inputs))


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("bfloat16", 0.05)])
def test_gradients_in_jax(dtype, tolerance):
    def gradients(function):
        loss = jax.grad(lambda gate, up: function(gate, up).sum(), (0, 1))
        inputs = jax.random.normal(jax.random.key(0), (2, 5, 70), dtype)
        return np.array(jax.jit(jax.vmap(loss))(*inputs), "float32")

    expected = gradients(lambda gate, up: jax.nn.silu(gate) * up)
    np.testing.assert_allclose(gradients(in_jax), expected, atol=tolerance)
