"""`softmax(x)` over the last dimension, and `linear(x, w)`, which is x @ w.T in float16."""

from fused._kernels import linear, softmax

__all__ = ["linear", "softmax"]
