"""Scaled sums of GPU arrays."""

import math

from saxpy import _kernels


def add_scaled(y, a, x):
    """y += a * x, in place."""
    if tuple(x.shape) != tuple(y.shape):
        raise ValueError(f"x has the shape {tuple(x.shape)}, and y {tuple(y.shape)}")
    _kernels.axpy(a, x, y, math.prod(x.shape))
