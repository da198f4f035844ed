"""A struct's fields serve wherever arguments do."""

import struct

import numpy as np
import pytest

from tests.arrays import InterfaceArray

PARAMS = struct.Struct("<QQqiiff2iQ")
REST = {"bias": 1.0, "lambda": (5, 6), "mask": None}


@pytest.mark.parametrize(("dtype", "T"), [("f4", "float"), ("f2", "__half")])
def test_the_manifest_supplies_fields_and_arrays_give_the_type(c, driver, dtype, T):
    size = int(dtype[1])
    x = InterfaceArray(driver, (3, 64), dtype, strides=(100 * size, size))
    fields = {"x": x, **REST}
    cls = getattr(c.attend, f"Params_{T}")
    for p in (fields, cls(x, bias=1.0, lambda_=(5, 6), mask=None)) * 2:
        y = c.attend(p)
        launch = driver.launch()
        assert (launch.symbol, launch.grid) == (c.attend.variant(T=T).symbol, (3, 2, 1))
        expected = x.address, y.address, 100, 3, 64, 1 + 1 / 64, 1.0, 5, 6, 0
        assert PARAMS.unpack(launch.arguments[0]) == expected
        assert y.shape == (3, 64)
    assert fields == {"x": x, **REST}
    assert c.attend._hits == 2


def test_zeroed_leaves_the_others_zero_but_for_what_the_manifest_supplies(c, k, driver):
    x = InterfaceArray(driver, (3, 4))
    p = c.attend.Params_float.zeroed(x=x)
    assert (p.bias, p.lambda_, p.mask) == (0.0, (0, 0), None)
    y = c.attend(p)
    expected = x.address, y.address, 4, 3, 4, 0.25, 0.0, 0, 0, 0
    assert PARAMS.unpack(driver.launch().arguments[0]) == expected

    k.trace(k.trace.Ray.zeroed(id=3))
    assert driver.launch().arguments[0].rstrip(b"\0") == b"\3"
    with pytest.raises(TypeError, match="unexpected keyword argument 'di'"):
        k.trace.Ray.zeroed(di=3)


def test_a_struct_that_is_supplied_whole_may_be_left_out(c, driver):
    x = InterfaceArray(driver, (3, 4))
    packed = struct.pack("ii", 3, 4)
    for extent in ([], [{}], [{"size": 4}], [(3, 4)], [c.fill.Extent(rows=3)], [packed]):
        c.fill(x, *extent)
        launch = driver.launch()
        assert (launch.arguments[1], launch.grid[0]) == (packed, 3)
    for wrong in ({"size": 5}, struct.pack("ii", 3, 5)):
        with pytest.raises(ValueError, match="x: dimension 1 is 4, but extent.size is 5 in this"):
            c.fill(x, wrong)


def test_an_array_goes_by_its_fields_name_after_it_is_packed(c, driver):
    x, elsewhere = (InterfaceArray(driver, (3, 4), device=device) for device in (0, 1))
    with pytest.raises(ValueError, match="p.mask: the array is on GPU 1, but p.x is on GPU 0"):
        c.attend({"x": x, **REST, "mask": elsewhere})
    with pytest.raises(c.runtime.KernelError, match=r"span.in_\[4\]"):
        c.flawed({"in": np.ones(4, "f4"), "out": np.ones(4, "f4")}, block=5)


def test_a_wrong_field_is_named(c, driver):
    x, strided = InterfaceArray(driver, (3, 4)), InterfaceArray(driver, (3, 4), strides=(32, 4))
    for fields, error, message in [
        ({"y": strided}, ValueError, 'field y: .* not C-contiguous.* a field as in "p.x"'),
        ({"y": InterfaceArray(driver, (3, 5))}, ValueError, "p.y: dimension 1 is 5, but p.extent"),
        (
            {"y": InterfaceArray(driver, (3, 4), "f2")},
            TypeError,
            "p.y: expected an array of float32",
        ),
        ({"y": "text"}, TypeError, "field y: expected a device array"),
        ({"bias": ...}, TypeError, "needs a value for 'bias'"),
        ({"extent": {"row": 3}}, TypeError, "field extent: Extent has no field 'row'"),
    ]:
        with pytest.raises(error, match=message):
            c.attend({"x": x, **REST, **fields})
