"""Launches that host code makes, and tensor maps that no caller does."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal


def test_a_setup_makes_the_parameters(setups):
    for n in (1000, 100_000, 7):
        values = np.arange(n, dtype="f4")
        y = setups.scale(x=setups.runtime.to_device(values), shift=3)
        assert_array_equal(y.to_numpy(), 1 + 2 * values + 3)


@pytest.mark.parametrize("name", ["doubled", "mapped"])
def test_tensor_maps(setups, name):
    for shape in ((20, 100), (3, 7, 36), (9, 64)):
        values = np.arange(1, np.prod(shape) + 1, dtype="f4").reshape(shape)
        y = getattr(setups, name)(setups.runtime.to_device(values))
        assert_array_equal(y.to_numpy(), 2 * values)
